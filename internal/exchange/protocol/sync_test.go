package protocol_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/pip"
)

func TestAResultCountsOnlyForExactlyItsConversation(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.start(order, "request 1")
	buyer.give(ns.Mail("buyer", subject.Hub), []byte(`{"result":"maybe"}`), "refused as invalid")
	buyer.result("other", agreement.Failure, "", "refused as invalid")
	buyer.terms.Mode = protocol.CommunicationOnly
	buyer.result(protocol.Communication, agreement.Failure, "", "refused as invalid")
	newParty(t, "bank").result(protocol.Application, agreement.Failure, "", "refused as invalid")
	same(t, buyer.conversation().End, "")
}

func TestAConversationEndsOnceAndClosesWhenItsEndIsTaken(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.start(order, "request 1")
	buyer.command(protocol.Command{Verb: protocol.EndTaken}, "")
	same(t, []any{buyer.entry().Closed, buyer.State.FeedLength(protocol.FeedEnded)}, "[false 0]")
	buyer.result(protocol.Application, agreement.Failure, "", "")
	same(t, []any{buyer.entry().Closed, buyer.State.FeedLength(protocol.FeedEnded)}, "[false 1]")
	buyer.result(protocol.Application, agreement.Success, "", "")
	same(t, []any{buyer.conversation().End, buyer.entry().Work.Kind}, "[failure end/3A4/]")
	buyer.command(protocol.Command{Verb: protocol.EndTaken}, "")
	same(t, []any{buyer.entry().Closed, buyer.State.FeedLength(protocol.FeedEnded)}, "[true 1]")
}

func TestAMarkerStopsOnlyAConversationInItsOwnMode(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.result(protocol.Application, agreement.Success, "", "")
	same(t, buyer.entry().Value == nil, "true")
	buyer.result(protocol.Application, agreement.Failure, "", "")
	buyer.start(order, "")
	same(t, buyer.conversation().Marker(), "true")
	buyer.terms.Mode = protocol.CommunicationOnly
	buyer.start(order, "request 1")
}

func TestASuccessAboutOtherBytesIsNeverValidated(t *testing.T) {
	for digest, want := range map[string]string{"": "[false handle]", "another": "[true end]"} {
		seller := newParty(t, "seller").singleAction(protocol.CommunicationOnly)
		seller.mail(protocol.Request, order, 1, "")
		seller.baseVerdict(order, protocol.Accepted, "ack 1, communication success")
		seller.result(protocol.Communication, agreement.Success, digest, "")
		same(t, []any{seller.conversation().OtherBytes, seller.conversation().Work()}, want)
	}
}

// rejectAfterSuccess returns the command that starts the notification of failure, if there is one.
func (p *party) rejectAfterSuccess(code pip.Code, want string) []machine.Output {
	p.t.Helper()
	p.ref.PIP = code
	p.mail(protocol.Request, order, 1, "")
	p.baseVerdict(order, protocol.Accepted, "ack 1, communication success")
	p.result(protocol.Communication, agreement.Success, "", "")
	p.command(protocol.Command{Verb: protocol.ContentVerdict, About: order, Decision: protocol.Rejected, Terms: &p.terms}, want)
	return p.outputs
}

func TestEachRejectionAfterASuccessStartsOneNotification(t *testing.T) {
	seller := newParty(t, "seller").singleAction(protocol.CommunicationOnly)
	seller.ref.ID = strings.Repeat("x", agreement.MaxIDLength)
	first, second := seller.rejectAfterSuccess("3C3", "start 0A1")[0], seller.rejectAfterSuccess("3B2", "start 0A1")[0]
	same(t, seller.conversation().Reported, "no reason was given")
	for i, command := range []machine.Output{first, second} {
		seller.give(command.Subject, command.Data, "request 1")
		_, envelope, _ := protocol.Attachment(seller.outputs[0].Data)
		id := must(protocol.ParseMessage(envelope)).ID
		same(t, len(id), fmt.Sprint(agreement.MaxIDLength))
		same(t, id == seller.ref.ID, fmt.Sprint(i == 0)) // only the second needs a suffix
		seller.give(command.Subject, command.Data, "")
	}
	seller.rejectAfterSuccess(protocol.FailurePIP, "")
}

func TestANotificationCountsOnceAndOnlyFromTheReceiverOfTheLastAction(t *testing.T) {
	notify := func(p *party, from agreement.Party, reason string) string {
		t.Helper()
		p.ref = protocol.Ref{ID: reason, PIP: protocol.FailurePIP, Initiator: from, Responder: p.name}
		p.terms.About = &protocol.Report{Ref: po1, Reason: reason}
		p.mail(protocol.Request, other, 1, "")
		p.ref, p.terms.About = po1, nil
		return p.conversation().Reported
	}
	buyer := newParty(t, "buyer").singleAction(protocol.CommunicationOnly)
	buyer.start(order, "request 1")
	buyer.result(protocol.Communication, agreement.Success, "", "")
	same(t, notify(buyer, "stranger", "not mine"), "")
	same(t, notify(buyer, "seller", "wrong sum"), "wrong sum")
	same(t, notify(buyer, "seller", "again"), "wrong sum")
	buyer.ref.ID, buyer.terms.RetryOf = "PO-2", "PO-1"
	buyer.start(order, "request 1") // a success that was reported may be retried

	responder := newParty(t, "seller")
	responder.terms.Mode = protocol.CommunicationOnly
	responder.mail(protocol.Request, order, 1, "")
	same(t, notify(responder, "buyer", "wrong response"), "wrong response")

	full := newParty(t, "buyer").singleAction(protocol.Full)
	full.start(order, "request 1")
	same(t, notify(full, "seller", "wrong mode"), "")
	seller := newParty(t, "seller").singleAction(protocol.CommunicationOnly)
	seller.mail(protocol.Request, order, 1, "")
	same(t, notify(seller, "buyer", "wrong side"), "")
	same(t, notify(newParty(t, "bank"), "seller", "no party"), "")
}

package protocol_test

import (
	"errors"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

func TestAStartNeedsValidTermsADocumentAndTheInitiator(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.command(protocol.Command{Verb: protocol.Start, Digest: order}, "refused as invalid")
	buyer.start("", "refused as invalid")
	newParty(t, "seller").start(order, "refused as invalid")
	buyer.terms.Mode = "half"
	buyer.start(order, "refused as invalid")
	buyer.terms, buyer.ref.Responder = orderTerms(), "Buyer"
	buyer.start(order, "refused as invalid")
	same(t, buyer.State.OpenCount(), "0")
}

func TestACommandFromANewerReleaseStopsTheManager(t *testing.T) {
	buyer := newParty(t, "buyer")
	command := protocol.Command{Version: protocol.Version, Verb: protocol.Start, Digest: order, Terms: &buyer.terms}
	buyer.command(command, "request 1")
	command.Version++
	if _, err := buyer.Append(buyer.now, self, command.Encode(nil)); !errors.Is(err, machine.ErrNewer) {
		t.Errorf("got %v, want ErrNewer", err)
	}
}

func TestOnlyTheFirstReceiptOfTheCurrentAttemptStartsTheAckTimer(t *testing.T) {
	buyer := newParty(t, "buyer")
	dueIn := func() time.Duration { return buyer.entry().Due.Sub(buyer.now) }
	buyer.start(order, "request 1")
	receipt := buyer.outputs[0].Receipt
	same(t, dueIn(), "8h5m0s")
	buyer.give(self, receipt, "")
	buyer.now = buyer.now.Add(time.Hour)
	buyer.give(self, receipt, "")
	same(t, dueIn(), "1h0m0s")
	buyer.mail(protocol.NAck, order, 1, "request 2")
	buyer.give(self, receipt, "")
	same(t, dueIn(), "8h5m0s")
}

func TestASignalCountsOnlyForThisDocumentAndAnAttemptThatWasMade(t *testing.T) {
	buyer := newParty(t, "buyer").singleAction(protocol.Full)
	buyer.start(order, "request 1")
	buyer.mail(protocol.Ack, other, 1, "")
	buyer.mail(protocol.Ack, order, 2, "")
	same(t, buyer.conversation().FinalOutcome(), "")
	buyer.mail(protocol.Ack, order, 1, "communication success, application success")
	buyer.mail(protocol.Refuse, order, 1, "")
	same(t, buyer.conversation().FinalOutcome(), "success")
}

func TestANAckAfterTheResponseChangesNothing(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.start(order, "request 1")
	buyer.mail(protocol.Response, confirmation, 1, "")
	buyer.mail(protocol.NAck, order, 1, "")
	buyer.baseVerdict(confirmation, protocol.Accepted, "ack 1, communication success")
}

func TestACorrectionCanTakeTheLastAttemptAndNoMore(t *testing.T) {
	buyer := newParty(t, "buyer")
	buyer.options.AwaitCorrection, buyer.terms.Retries = true, 1
	buyer.start(order, "request 1")
	buyer.mail(protocol.NAck, order, 1, "")
	buyer.start(other, "request 2")
	buyer.mail(protocol.NAck, other, 2, "communication failure, application failure")
	buyer.start(confirmation, "refused as conflict")
}

func TestOnlyANewListenerRepeatsTheFinalOutcome(t *testing.T) {
	buyer := newParty(t, "buyer").singleAction(protocol.Full)
	buyer.start(order, "request 1")
	buyer.terms.Notify = []agreement.Party{"bank"}
	buyer.start(order, "")
	buyer.mail(protocol.Ack, order, 1, "communication success, application success")
	buyer.start(order, "")
	buyer.terms.Notify = []agreement.Party{"Shipper"}
	buyer.start(order, "application success")
	same(t, buyer.conversation().Terms.Notify, "[bank shipper]")
}

func TestAFailureHasOneRetryAtATime(t *testing.T) {
	buyer := newParty(t, "buyer").singleAction(protocol.CommunicationOnly)
	retry := func(id, of, want string) {
		t.Helper()
		buyer.ref.ID, buyer.terms.RetryOf = id, of
		buyer.start(order, want)
	}
	end := func(id string, verdict agreement.Verdict) {
		t.Helper()
		buyer.ref.ID = id
		buyer.result(protocol.Communication, verdict, "", "")
	}
	retry("2", "1", "refused as invalid")
	retry("1", "", "request 1")
	retry("2", "1", "refused as conflict")
	end("1", agreement.Failure)
	retry("2", "1", "request 1")
	retry("2", "1", "")
	retry("3", "1", "refused as conflict")
	end("2", agreement.Failure)
	retry("3", "1", "request 1")
	retry("4", "2", "refused as conflict")
	end("3", agreement.Success)
	retry("4", "1", "refused as conflict")
	for id, want := range map[string]string{"1": "3", "2": "3", "3": ""} {
		buyer.ref.ID = id
		same(t, buyer.conversation().RetriedAs, want)
	}
}

func TestARetryIsRefusedIfARestoreHasJoinedItsAttemptsInACircle(t *testing.T) {
	history := func(first, second string) *party {
		buyer := newParty(t, "buyer").singleAction(protocol.CommunicationOnly)
		buyer.ref.ID = first
		buyer.start(order, "request 1")
		buyer.result(protocol.Communication, agreement.Failure, "", "")
		buyer.ref.ID, buyer.terms.RetryOf = second, first
		buyer.start(order, "request 1")
		buyer.ref.ID = "1"
		return buyer
	}
	kept, buyer := protocol.Keep(history("1", "2").conversation(), nil), history("2", "1")
	buyer.command(protocol.Command{Verb: protocol.Restore, Kept: &kept}, "communication failure")
	buyer.ref.ID, buyer.terms.RetryOf = "3", "1"
	buyer.start(order, "refused as conflict")
}

func TestAResponderLinksARetryOnlyToAnotherConversationThatItHas(t *testing.T) {
	seller := newParty(t, "seller")
	for _, ids := range [][2]string{{"1", "1"}, {"2", "unknown"}, {"3", "2"}} {
		seller.ref.ID, seller.terms.RetryOf = ids[0], ids[1]
		seller.mail(protocol.Request, order, 1, "")
	}
	for id, want := range map[string]string{"1": "", "2": "3", "unknown": ""} {
		seller.ref.ID = id
		same(t, seller.conversation().RetriedAs, want)
	}
}

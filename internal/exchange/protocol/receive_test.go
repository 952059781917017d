package protocol_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/exchange/protocol"
)

func TestEachMessageIsTakenOnlyFromThePartyWhoseRoleSendsIt(t *testing.T) {
	buyer, seller := newParty(t, "buyer"), newParty(t, "seller")
	buyer.start(order, "request 1")
	buyer.mail(protocol.Request, order, 1, "refused as not-a-party")
	buyer.mailFrom("stranger", protocol.Response, confirmation, 1, "refused as not-a-party")
	buyer.mail(protocol.Response, confirmation, 1, "")
	seller.mailFrom("stranger", protocol.Request, order, 1, "refused as not-a-party")
	seller.mail(protocol.Response, confirmation, 1, "refused as not-a-party")
	seller.mail(protocol.Ack, confirmation, 1, "refused as invalid")
	newParty(t, "bank").mailFrom("buyer", protocol.Request, order, 1, "refused as not-a-party")
	newParty(t, "bank").mailFrom("seller", protocol.Ack, order, 1, "refused as not-a-party")
}

func TestARequestCannotChangeTheModeOrTheLimits(t *testing.T) {
	seller := newParty(t, "seller")
	seller.mail(protocol.Request, order, 1, "")
	seller.terms.Retries++
	seller.mail(protocol.Request, order, 2, "refused as conflict")
	seller.terms = orderTerms()
	seller.terms.Mode = protocol.None
	seller.mail(protocol.Request, order, 2, "refused as conflict")
	same(t, seller.conversation().In.Attempt, "1")
}

func TestThereAreAsManyCorrectionsAsRetries(t *testing.T) {
	seller := newParty(t, "seller")
	for i := range seller.terms.Retries + 1 {
		seller.mail(protocol.Request, sum(fmt.Sprint(i)), 1, "")
		same(t, seller.entry().Work, fmt.Sprintf("{check/3A4/ %d}", i))
		seller.baseVerdict(sum(fmt.Sprint(i)), protocol.Rejected, "nack 1")
	}
	seller.mail(protocol.Request, order, 1, "refused as limit")
	seller.mail(protocol.Request, sum("0"), 2, "nack 2")
}

func TestOnlyALaterAttemptExtendsTheWaitForACorrection(t *testing.T) {
	seller := newParty(t, "seller").singleAction(protocol.Full)
	seller.mail(protocol.Request, order, 2, "")
	seller.baseVerdict(order, protocol.Rejected, "nack 2")
	due := seller.entry().Due
	seller.now = seller.now.Add(time.Hour)
	for attempt, later := range []string{"0s", "0s", "1h0m0s"} {
		seller.mail(protocol.Request, order, attempt+1, fmt.Sprint("nack ", attempt+1))
		same(t, seller.entry().Due.Sub(due), later)
	}
}

func TestWithoutSyncTheReceiverFailsAtTheLastAttemptAndNotBefore(t *testing.T) {
	seller := newParty(t, "seller").singleAction(protocol.None)
	seller.mail(protocol.Request, order, 3, "")
	seller.baseVerdict(order, protocol.Rejected, "nack 3")
	same(t, seller.conversation().FinalOutcome(), "")
	seller.mail(protocol.Request, order, 4, "nack 4")
	same(t, seller.conversation().FinalOutcome(), "failure")
	seller.mail(protocol.Request, other, 4, "")
	same(t, seller.conversation().In.Digest, string(order))
}

func TestAResponseCountsOnlyForARequestThatStands(t *testing.T) {
	single := newParty(t, "buyer").singleAction(protocol.Full)
	single.start(order, "request 1")
	single.mail(protocol.Response, confirmation, 1, "refused as invalid")

	buyer := newParty(t, "buyer")
	buyer.options.AwaitCorrection = true
	buyer.start(order, "request 1")
	buyer.mail(protocol.NAck, order, 1, "")
	buyer.mail(protocol.Response, confirmation, 1, "refused as conflict")
	buyer.start(other, "request 2")
	buyer.mail(protocol.Response, confirmation, 1, "")
	same(t, buyer.conversation().In.Digest, "")
}

func TestABaseVerdictCountsOnceAndOnlyForTheCurrentDocument(t *testing.T) {
	seller := newParty(t, "seller")
	seller.baseVerdict(order, protocol.Accepted, "refused as invalid")
	seller.mail(protocol.Request, order, 1, "")
	seller.baseVerdict(other, protocol.Accepted, "")
	seller.baseVerdict(order, protocol.Accepted, "ack 1")
	seller.baseVerdict(order, protocol.Rejected, "")
}

func TestAContentVerdictCountsOnlyWhileItIsAwaited(t *testing.T) {
	seller := newParty(t, "seller")
	seller.mail(protocol.Request, order, 1, "")
	seller.contentVerdict(order, protocol.Rejected, "refused as conflict")
	seller.contentVerdict(order, protocol.Parked, "")
	seller.baseVerdict(order, protocol.Accepted, "ack 1")
	seller.contentVerdict(order, protocol.Accepted, "refused as invalid") // it has no response
	seller.contentVerdict(order, protocol.Rejected, "nack 1")
	seller.contentVerdict(order, protocol.Rejected, "")
	seller.contentVerdict(order, protocol.Refused, "refused as conflict")

	seller.mail(protocol.Request, other, 2, "")
	seller.baseVerdict(other, protocol.Accepted, "ack 2")
	seller.contentVerdict(order, protocol.Rejected, "")
	seller.contentVerdict(order, protocol.Refused, "refused as conflict")
	seller.contentVerdict(other, protocol.Refused, "refuse 2, communication failure, application failure")
}

func TestATimelineStopsAtItsLimitExceptForDecisionsAndOutcomes(t *testing.T) {
	seller := newParty(t, "seller")
	for range 97 {
		seller.mail(protocol.Request, order, 1, "")
	}
	same(t, len(seller.conversation().Events), "96")
	seller.baseVerdict(order, protocol.Accepted, "ack 1")
	seller.contentVerdict(order, protocol.Refused, "refuse 1, communication failure, application failure")
	same(t, len(seller.conversation().Events), "99")
}

package agreement_test

import (
	"fmt"
	"iter"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestFeedOfManyPagesComesInOrderAndResumesFromAPosition(t *testing.T) {
	slow(t, "it stores hundreds of outcomes")
	t.Parallel()
	hub := hubtest.Start(t)
	var outcomes []string
	for i := range 700 {
		o := notifying("shipper", failure(fmt.Sprint(i+1)))
		o.Reason = strings.Repeat("x", agreement.MaxReasonBytes)
		outcomes = append(outcomes, string(must(o.MarshalJSON())))
	}
	must(hub.Connect().Request("syn.outcome.buyer", []byte("["+strings.Join(outcomes, ",")+"]"), hubtest.Timeout))
	shipper := join(t, hub.Connect(), "shipper")
	for _, after := range []int{0, 699} {
		for i, item := range shipper.feed(agreement.Position(after), 700-after) {
			if want := after + i + 1; int(item.Position) != want || item.Result.ID != fmt.Sprint(want) {
				t.Fatalf("item %d is %s at position %d", want, item.Result.ID, item.Position)
			}
		}
	}
}

func TestWatchOutlastsTheServiceAndMissedAnnouncements(t *testing.T) {
	slow(t, "it waits for look-ups, in place of the live results that are lost")
	t.Parallel()
	hub := hubtest.Broker(t)
	stop, link := hub.StartService(), hub.Link()
	link.Filter(func(m hubtest.Message) hubtest.Fault {
		if m.Subject == "syn.result.seller" {
			return hubtest.Drop
		}
		return hubtest.Pass
	})
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, link.Connect(), "seller")
	next, done := iter.Pull2(seller.Watch(seller.ctx, 0))
	defer done()
	for _, id := range []string{"PO-1", "PO-2"} {
		buyer.agree(failure(id), agreement.Refused)
		if item, err, _ := next(); err != nil || item.Result.ID != id {
			t.Fatalf("got %s, %v; want %s", item.Result.ID, err, id)
		}
		stop()
		stop = hub.StartService()
	}
}

func TestPositionBeyondTheFeedIsAnErrorAndNoSilentWait(t *testing.T) {
	t.Parallel()
	shipper := join(t, hubtest.Start(t).Connect(), "shipper")
	var errs []error
	for _, err := range shipper.Watch(shipper.ctx, 1) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !strings.Contains(fmt.Sprint(errs[0]), "position 1 is beyond the feed of shipper") {
		t.Errorf("got %v", errs)
	}
}

func TestBookmarkIsItsPartysOwnNeverMovesBackAndOutlastsTheService(t *testing.T) {
	t.Parallel()
	hub := hubtest.Broker(t)
	stop := hub.StartService()
	buyer, seller := join(t, hub.Connect(), "buyer"), join(t, hub.Connect(), "seller")
	for _, position := range []agreement.Position{2, 5, 3} {
		if err := buyer.SetBookmark(buyer.ctx, "ERP", position); err != nil {
			t.Fatal(err)
		}
	}
	stop()
	hub.StartService()
	got := fmt.Sprint(must(buyer.Bookmark(buyer.ctx, "erp")), must(buyer.Bookmark(buyer.ctx, "other")), must(seller.Bookmark(buyer.ctx, "erp")))
	if got != "5 0 0" {
		t.Errorf("got %s, want 5 0 0", got)
	}
}

func TestBookmarkIsNotAnsweredFromAStateThatIsBehind(t *testing.T) {
	slow(t, "it waits for a commit to time out")
	t.Parallel()
	hub := hubtest.Broker(t)
	link := hub.Link()
	hub.StartServiceOn(link.Connect())
	buyer := join(t, hub.Connect(), "buyer")
	link.At(hubtest.Drop, hubtest.Publishing(".journal"))
	if err := buyer.SetBookmark(buyer.ctx, "erp", 7); err != nil {
		t.Fatal(err)
	}
	if got, err := buyer.Bookmark(buyer.ctx, "erp"); got != 7 {
		t.Errorf("got %d, %v; want 7", got, err)
	}
}

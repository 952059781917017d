package rehearsal_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/rehearsal"
	"github.com/synservice/synservice/pip"
)

func rehearse() *conversation.Config {
	config := &conversation.Config{Catalogue: pip.Builtin()}
	rehearsal.Behaviour{}.Apply(config)
	return config
}

func order(id, body string) *conversation.Received {
	return &conversation.Received{
		Ref: conversation.Ref{ID: id, PIP: "3A4"}, Body: []byte(body), NeedsResponse: true,
		Limits: pip.Limits{TimeToAck: time.Minute, TimeToPerform: time.Hour, Retries: 3},
	}
}

func TestTheIDDecidesHowManyCopiesOfAnAckArrive(t *testing.T) {
	for id, want := range map[string][2]int{"1": {1, 1}, "DROP-ACK-1": {0, 1}, "drop-acks-1": {0, 0}, "repeat-1": {3, 3}} {
		var got [2]int
		for i := range got {
			var ack conversation.Envelope
			ack.ID, ack.Type, ack.Attempt = id, conversation.EventAck, i+1
			got[i] = rehearse().Disturb(ack)
		}
		if got != want {
			t.Errorf("%s: the first two Acks arrive %v times, want %v", id, got, want)
		}
	}
}

func TestTheIDDecidesWhenAndHowARequestIsAnswered(t *testing.T) {
	for id, want := range map[string]string{
		"1": "0s <nil>", "slow": "30m0s <nil>", "too-late": "1h0m1s <nil>", "drop-ack": "1m30s <nil>",
		"drop-acks": "2h0m0s context deadline exceeded",
		"reject":    "0s " + conversation.Reject("rejected, as the id asks").Error(),
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
			defer cancel()
			start := time.Now()
			_, err := rehearse().Handle(ctx, order(id, "{}"))
			if got := fmt.Sprint(time.Since(start), " ", err); got != want {
				t.Errorf("%s: got %s, want %s", id, got, want)
			}
		})
	}
}

func TestAGeneratedResponseIsValidAndAnswersItsRequest(t *testing.T) {
	const ubl = "urn:oasis:names:specification:ubl:schema:xsd:"
	const xml = `<Order xmlns="` + ubl + `Order-2" xmlns:b="` + ubl + `CommonBasicComponents-2">` +
		`<b:ID>A&amp;B</b:ID><b:IssueDate>2026-01-31</b:IssueDate></Order>`
	p, err := pip.Builtin().Lookup("3A4")
	if err != nil {
		t.Fatal(err)
	}
	for _, body := range []string{xml, "{}"} {
		request, err := p.Check(t.Context(), pip.Request, []byte(body))
		if err != nil {
			t.Fatal(err)
		}
		response, err := rehearse().Handle(t.Context(), order("1", body))
		if err == nil {
			err = p.Review(t.Context(), pip.Response, response, request)
		}
		if err != nil || pip.Extension(response) != pip.Extension([]byte(body)) {
			t.Errorf("%s was answered with %s: %v", body, response, err)
		}
	}
}

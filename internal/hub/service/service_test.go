package service_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func send(nc *nats.Conn, subject, data string) {
	must(nc.Request(subject, []byte(data), hubtest.Timeout))
}

func outcome(id, verdict, extra string) string {
	return fmt.Sprintf(`{"id": %q, "parties": ["buyer", "seller"], "outcome": %q%s}`, id, verdict, extra)
}

func list[Item any](
	t *testing.T, nc *nats.Conn, q rpc.Query[payload.ListRequest, payload.Page], state string,
) (items []Item, pages int) {
	t.Helper()
	err := rpc.Pages(func(after string) (payload.Page, error) {
		pages++
		return q.Ask(hubtest.Context(t), nc, "syn.operator."+string(q), payload.ListRequest{State: state, After: after})
	}, func(item Item) error {
		items = append(items, item)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return items, pages
}

func TestListOfManyPagesLeavesNothingOut(t *testing.T) {
	if testing.Short() {
		t.Skip("stores and lists several pages of agreements")
	}
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	want := map[string][]string{"success": {"agreed"}}
	var outcomes []string
	for i := range 600 {
		id := fmt.Sprintf("9%024d", i) // too long for a number, and yet no position
		state, verdict := "open", "success"
		if i >= 300 {
			state, verdict = "failure", "failure"
		}
		want[state] = append(want[state], id)
		outcomes = append(outcomes, outcome(id, verdict, `, "reason": "`+strings.Repeat("x", 1000)+`"`))
	}
	want[""] = slices.Concat(want["open"], want["failure"], want["success"])
	send(nc, "syn.bookmark.buyer", `{"name": "erp", "position": 1}`)
	send(nc, "syn.outcome.buyer", "["+strings.Join(outcomes, ",")+"]")
	send(nc, "syn.outcome.buyer", outcome("agreed", "success", ""))
	live := must(nc.SubscribeSync("syn.result.shipper"))
	send(nc, "syn.outcome.seller", outcome("agreed", "success", `, "notify": ["shipper"]`))
	must(live.NextMsg(hubtest.Timeout))

	for state, ids := range want {
		items, pages := list[agreement.Status](t, nc, rpc.List, state)
		if !slices.EqualFunc(items, ids, func(s agreement.Status, id string) bool { return s.ID == id }) || len(ids) > 1 && pages < 2 {
			t.Errorf("state %q: got %d agreements on %d pages, want %d on several", state, len(items), pages, len(ids))
		}
	}
}

func TestRefusedInputCanBeReadBackWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("stores and reads back a large message")
	}
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	sent := "<Order>" + strings.Repeat("x", 600<<10)
	live := must(nc.SubscribeSync("syn.refused.buyer"))
	send(nc, "syn.outcome.buyer", sent)
	must(live.NextMsg(hubtest.Timeout))
	refusals, _ := list[agreement.Refusal](t, nc, rpc.Refused, "")
	if len(refusals) != 1 || refusals[0].Party != "buyer" || refusals[0].Position != "1.0" {
		t.Fatalf("got %+v", refusals)
	}
	var kept []byte
	for more := true; more; {
		part := must(rpc.Input.Ask(hubtest.Context(t), nc, "syn.operator.input", payload.InputRequest{At: machine.Position{Sequence: 1}, Offset: len(kept)}))
		kept, more = append(kept, part.Data...), part.More
	}
	if string(kept) != sent {
		t.Errorf("got %d bytes of %d", len(kept), len(sent))
	}
}

func TestBadQuestionGetsAFinalAnswer(t *testing.T) {
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	for _, c := range []struct{ subject, request, want string }{
		{"syn.query.buyer.list", `{}`, "unknown question"},
		{"syn.query.buyer.feed", `{"after": -1}`, "unreadable question"},
		{"syn.query.b%r.feed", `{}`, "is not a name"},
		{"syn.query.buyer.status", `{}`, "id is required"},
		{"syn.operator.list", `{"state": "done"}`, "use open, success or failure"},
		{"syn.operator.input", `{"at": {"sequence": 9}}`, "no input at 9.0"},
	} {
		if reply := string(must(nc.Request(c.subject, []byte(c.request), hubtest.Timeout)).Data); !strings.Contains(reply,
			c.want) || !strings.Contains(reply, `"final":true`) {
			t.Errorf("%s: got %s, want %q", c.subject, reply, c.want)
		}
	}
}

func TestConversationsResultWaitsInTheMailboxOfAPartyThatHasNeverRun(t *testing.T) {
	t.Parallel()
	nc := hubtest.Start(t).Connect()
	send(nc, "syn.outcome.buyer", outcome("PO-1", "failure", `, "scope": "pip/3A4/buyer/full/communication"`))
	js, ctx := must(jetstream.New(nc)), hubtest.Context(t)
	var mail *jetstream.RawStreamMsg
	hubtest.Eventually(t, "the seller has mail", func() bool {
		if mailbox, err := js.Stream(ctx, "syn_party_seller_input"); err == nil {
			mail, _ = mailbox.GetMsg(ctx, 1)
		}
		return mail != nil
	})
	if result := must(agreement.ParseResult(mail.Data)); result.ID != "PO-1" || mail.Subject != "syn.mail.seller.HUB" {
		t.Errorf("got %s on %s", mail.Data, mail.Subject)
	}
}

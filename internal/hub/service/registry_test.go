package service_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// start runs a service that the test can also call directly.
func start(t *testing.T) (*service.Service, *nats.Conn) {
	nc := hubtest.Broker(t).Connect()
	s := must(service.Open(hubtest.Context(t), nc, service.Config{Logger: hubtest.Logger(t)}))
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		must(0, <-stopped)
	})
	return must(s, s.AwaitReady(hubtest.Context(t))), nc
}

func register(t *testing.T, s *service.Service, members ...*trust.Member) {
	records := []trust.Record{{Secret: &trust.Secret{Seed: keys.New().Seed()}}}
	for _, m := range members {
		records = append(records, trust.Record{Member: m})
	}
	must(0, s.Register(hubtest.Context(t), records...))
}

func TestOnlyAValidTokenOfAMemberAuthenticates(t *testing.T) {
	t.Parallel()
	s, _ := start(t)
	if m, err := s.Authenticate("any"); m != nil || err != nil {
		t.Errorf("without credentials: got %v, %v", m, err)
	}
	key := func(token string, until time.Time) trust.Key {
		return trust.Key{Token: keys.HashToken(token), Until: until}
	}
	register(t, s,
		&trust.Member{Name: "buyer", Keys: []trust.Key{{}, key("expired", time.Now()), key("valid", time.Now().Add(time.Hour))}},
		&trust.Member{Name: "gone", Revoked: true, Keys: []trust.Key{key("revoked", time.Time{})}})
	if m := must(s.Authenticate("valid")); m.Name != "buyer" {
		t.Errorf("got %s", m.Name)
	}
	for _, token := range []string{"", "unknown", "expired", "revoked"} {
		if _, err := s.Authenticate(token); !errors.Is(err, service.ErrUnknownToken) {
			t.Errorf("token %q: got %v", token, err)
		}
	}
}

func TestQuestionsAreAnsweredOnlyAsFarAsTheRegistryAllows(t *testing.T) {
	t.Parallel()
	s, nc := start(t)
	register(t, s,
		&trust.Member{Name: "buyer", Kind: keys.Party}, &trust.Member{Name: "gone", Kind: keys.Party, Revoked: true},
		&trust.Member{Name: "choosy", Kind: keys.Party, TradesWith: []agreement.Party{"other"}},
		&trust.Member{Name: "news", Kind: keys.Topic, Readers: []agreement.Party{"buyer"}})
	for _, c := range []struct{ question, request, want string }{
		{"buyer.feed", `{"topic": "news"}`, ""},
		{"choosy.feed", `{"topic": "news"}`, "may not read a topic"},
		{"buyer.feed", `{"topic": "choosy"}`, "may not read a topic"},
		{"buyer.keys", `{"party": "gone"}`, ""},
		{"choosy.keys", `{"party": "gone"}`, "does not know gone"},
		{"buyer.keys", `{"party": "choosy"}`, "may not trade"},
		{"buyer.mailbox", `{"party": "choosy"}`, "may not trade"},
		{"buyer.mailbox", `{"party": "buyer", "notify": ["nobody"]}`, "does not know nobody"},
		{"news.patterns", `{}`, "is not a party"},
	} {
		reply := string(must(nc.Request("syn.query."+c.question, []byte(c.request), hubtest.Timeout)).Data)
		if refused := strings.Contains(reply, `"error"`); refused != (c.want != "") || !strings.Contains(reply, c.want) {
			t.Errorf("%s %s: got %s, want %q", c.question, c.request, reply, c.want)
		}
	}
}

func TestALoweredQuotaNeverFallsBelowWhatAStreamHolds(t *testing.T) {
	if testing.Short() {
		t.Skip("creates and resizes four streams, with a sync each time")
	}
	t.Parallel()
	s, nc := start(t)
	ctx := hubtest.Context(t)
	quota := func(revision, bytes int64) jetstream.StreamInfo {
		register(t, s, &trust.Member{Name: "buyer", Kind: keys.Party, Revision: revision, Limits: trust.Limits{Bytes: bytes}})
		must(rpc.Mailbox.Ask(ctx, nc, "syn.query.buyer.mailbox", payload.MailboxRequest{Party: "buyer"}))
		return *must(must(jetstream.New(nc)).Stream(ctx, "syn_party_buyer_input")).CachedInfo()
	}
	if got := quota(1, 8<<20).Config.MaxBytes; got != 8<<20 {
		t.Errorf("a new mailbox may hold %d bytes", got)
	}
	send(nc, "syn.mail.buyer.seller", "mail")
	if got := quota(2, 1); got.State.Msgs != 1 || got.Config.MaxBytes != int64(got.State.Bytes)+3<<20 {
		t.Errorf("the mailbox holds %d messages, and may hold %d bytes", got.State.Msgs, got.Config.MaxBytes)
	}
	if got := quota(3, 0).Config.MaxBytes; got != -1 {
		t.Errorf("without a quota the mailbox may hold %d bytes", got)
	}
}

func TestAViewShowsAMemberOnlyItsOwnAgreementsPageByPage(t *testing.T) {
	t.Parallel()
	s, nc := start(t)
	begun, notify := time.Now().Add(-time.Second), `, "notify": ["shipper"]`
	send(nc, "syn.outcome.buyer", "["+strings.Join([]string{
		outcome("A", "failure", notify), outcome("B", "failure", ""), outcome("C", "failure", ""),
		outcome("D", "success", notify+`, "timeout": "1h"`), outcome("E", "success", `, "timeout": "2h"`),
	}, ",")+"]")
	o := agreement.Outcome{ID: "F", Parties: []agreement.Party{"buyer", "other"}, Outcome: agreement.Failure}
	if got := must(s.Submit(hubtest.Context(t), "other", must(o.Canonical("other")), 0)); got.Result == nil {
		t.Fatalf("Submit gives %+v", got)
	}
	type lister = func(service.Filter, string, int) (service.Listing[agreement.Status], error)
	ids := func(list lister, f service.Filter) (ids string) {
		for cursor, more := "", true; more; more = cursor != "" {
			page := must(list(f, cursor, 1))
			for _, status := range page.Items {
				ids += status.ID
			}
			cursor = page.Next
		}
		return ids
	}
	for _, c := range []struct {
		member        *trust.Member
		filter        service.Filter
		open, decided string
	}{
		{nil, service.Filter{}, "DE", "FCBA"},
		{&trust.Member{Name: "root", Kind: keys.Operator}, service.Filter{Party: "other"}, "", "F"},
		{&trust.Member{Name: "seller"}, service.Filter{From: begun}, "DE", "CBA"},
		{&trust.Member{Name: "seller"}, service.Filter{Before: begun}, "", ""},
		{&trust.Member{Name: "seller"}, service.Filter{From: begun.Add(90 * time.Minute)}, "E", ""},
		{&trust.Member{Name: "seller"}, service.Filter{Part: "b"}, "", "B"},
		{&trust.Member{Name: "shipper"}, service.Filter{}, "", "A"},
		{&trust.Member{Name: "stranger"}, service.Filter{Party: "buyer"}, "", ""},
	} {
		v := s.View(c.member)
		if open, decided := ids(v.Open, c.filter), ids(v.Decided, c.filter); open != c.open || decided != c.decided {
			t.Errorf("%v with %+v: got %q and %q", c.member, c.filter, open, decided)
		}
	}
	all, own := must(s.View(nil).Since(begun)), must(s.View(&trust.Member{Name: "seller"}).Since(begun))
	if all.Failures != 4 || own.Results != 3 {
		t.Errorf("the counts are %+v and %+v", all, own)
	}
}

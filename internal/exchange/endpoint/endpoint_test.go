package endpoint_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestCredentialsSupplyWhatIsEmptyAndMustBeThePartysOwn(t *testing.T) {
	nc, creds := hubtest.Broker(t).Connect(), &agreement.Credentials{Name: "buyer", Namespace: "eu"}
	for _, c := range []struct {
		party     agreement.Party
		namespace string
		creds     *agreement.Credentials
		want      string
	}{
		{"Buyer", "", nil, "buyer syn_documents_buyer"},
		{"", "", creds, "buyer eu_documents_buyer"},
		{"BUYER", "us", creds, "buyer us_documents_buyer"},
		{"seller", "", creds, "the credentials are those of buyer, not of seller"},
		{"", "", nil, "party: "},
		{"buyer", "a.b", nil, "namespace "},
	} {
		e, err := endpoint.New(nc, c.party, c.namespace, c.creds)
		got := fmt.Sprintf("%s %s", e.Party, e.Store.Bucket)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%q in %q: got %s, want %s", c.party, c.namespace, got, c.want)
		}
	}
}

func TestStreamsAreCreatedOnDemandAndAJournalThatExistsNeedsNoService(t *testing.T) {
	hub, ctx := hubtest.Broker(t), hubtest.Context(t)
	stop := hub.StartService()
	e := must(endpoint.New(hub.Connect(), "buyer", "", nil))
	must(0, e.Provision(ctx, false))
	must(0, e.EnsureMailbox(ctx, payload.MailboxRequest{Party: "seller"}))
	if _, err := e.Store.JS.Stream(ctx, "syn_party_seller_input"); err != nil || e.Store.Replicas != 1 {
		t.Errorf("the seller's mailbox: %v, with %d replicas", err, e.Store.Replicas)
	}

	stop()
	must(e.Store.JS.CreateOrUpdateStream(ctx, runner.Streams(e.Namespace.EngineQueue("buyer", 1))[1]))
	e.Store.Replicas = 0
	if err := e.Provision(ctx, true); err != nil || e.Store.Replicas != 1 {
		t.Errorf("without the service: %v, with %d replicas", err, e.Store.Replicas)
	}
	if err := e.EnsureMailbox(ctx, payload.MailboxRequest{Party: "bank"}); !errors.Is(err, agreement.ErrNoService) {
		t.Errorf("another mailbox without the service: got %v", err)
	}
}

func TestOnlyAnErrorWithACodeIsARefusal(t *testing.T) {
	nc := hubtest.Broker(t).Connect()
	e := must(endpoint.New(nc, "buyer", "", nil))
	for _, code := range []agreement.Code{agreement.CodeForbidden, ""} {
		sub := must(nc.Subscribe("syn.query.buyer.mailbox", func(msg *nats.Msg) {
			_ = msg.Respond(fmt.Appendf(nil, `{"error":{"message":"no","final":true,"code":%q}}`, code))
		}))
		err := e.EnsureMailbox(hubtest.Context(t), payload.MailboxRequest{Party: "seller"})
		r, refused := errors.AsType[*agreement.Refusal](err)
		if err == nil || refused != (code != "") || refused && r.Code != code {
			t.Errorf("code %q: got %#v", code, err)
		}
		if err := e.Provision(hubtest.Context(t), false); err == nil || err.Error() != "no" {
			t.Errorf("code %q: provisioning gave %v", code, err)
		}
		must(0, sub.Unsubscribe())
	}
}

package bridge

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/history"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/pip"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var seller, acme = rnif.Business{DUNS: "123456789"}, rnif.Business{DUNS: "987654321"}

// A pausedBridge is a seller's bridge to acme that reads a stored message only when its test says so.
type pausedBridge struct {
	*run
	ctx  context.Context
	kept []string // the reasons for what has gone to failed/
}

func newPausedBridge(t *testing.T) *pausedBridge {
	nc, dir, b := hubtest.Start(t).Connect(), t.TempDir(), &pausedBridge{ctx: hubtest.Context(t)}
	b.ctx = memory.WithLease(b.ctx, memory.NewBudget(workBytes).Lease("acme", workBytes))
	gateway := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(gateway.Close)
	config := conversation.Config{Party: "seller", Catalogue: pip.Builtin(), Logger: hubtest.Logger(t)}
	firm := Counterpart{RNIF: &rnif.Partner{Business: acme, URL: gateway.URL, Usage: rnif.Production}}
	setup := Setup{
		Config:  &Config{RNIF: rnif.Station{Business: seller}, Counterparts: map[agreement.Party]Counterpart{"acme": firm}},
		Manager: config, Dir: dir,
		Receiving:   func(_ agreement.Party, p *pip.PIP) (pip.Limits, bool, bool) { return p.Limits, true, true },
		Attachments: func(conversation.Ref, bool) string { return filepath.Join(dir, "attachments") },
		Keep: func(_ agreement.Party, name string, _ []byte, reason string) (string, error) {
			b.kept = append(b.kept, reason)
			return name, nil
		},
	}
	b.run = must(must(New(nc, setup)).open(b.ctx, bridging.WorkPack, bridging.WorkTransmit))
	queue := b.runner.Start(b.ctx, func() {})
	config.Handle = func(context.Context, *conversation.Received) ([]byte, error) { return nil, conversation.ErrLater }
	b.party = must(conversation.Open(b.ctx, nc, config))
	b.standIns["acme"] = must(conversation.Open(b.ctx, nc, b.standIn(b.counterparts["acme"])))
	close(b.opened)
	t.Cleanup(func() {
		for _, stop := range []func() error{b.standIns["acme"].Close, queue.Close, b.party.Close} {
			must(0, stop())
		}
	})
	return b
}

// store takes a message of acme, and returns its reading.
func (b *pausedBridge) store(p rnif.Packed) reading {
	id := bridging.IDOf(p.Tracking())
	in := &bridging.Incoming{Name: p.Tracking(), Raw: storedRNIF(p.Entity, p.Key)}
	in = must(b.receive(b.ctx, bridging.Command{With: "acme", ID: id, Received: in}, p.Entity.Body))
	return reading{run: b.run, from: b.counterparts["acme"], id: id, message: in}
}

// storeFailedRequest takes a request, and the 0A1 that ends its instance.
func (b *pausedBridge) storeFailedRequest(code pip.Code, document string) (request, notification reading) {
	firm := rnif.Link{Station: rnif.Station{Business: acme}, Partner: rnif.Partner{Business: seller, Usage: rnif.Production}}
	d := smime.Document{MediaType: "application/json", Body: []byte(document)}
	p := must(firm.Request(must(pip.Builtin().Lookup(code)), d, nil))
	return b.store(p), b.store(must(firm.Notify(must(pip.Builtin().Lookup(protocol.FailurePIP)), p.Header, "given up")))
}

// interrupt reads a request as far as the start of its conversation, and returns that once it awaits the seller's answer.
func (b *pausedBridge) interrupt(t *testing.T, request reading) (c *conversation.Conversation) {
	file := filepath.Join(t.TempDir(), "no folder")
	must(0, os.WriteFile(file, nil, 0o600))
	request.run = new(*b.run)
	request.Bridge = &Bridge{Setup: b.Setup, own: b.own, history: history.New(file, b.log)}
	if request.read(b.ctx) == nil {
		t.Fatal("the reading was not interrupted")
	}
	hubtest.Eventually(t, "the seller has the request", func() bool {
		for awaiting, err := range b.party.Awaiting() {
			c = must(awaiting, err)
		}
		return c != nil
	})
	return c
}

func TestANotificationEndsTheConversationOfAnInterruptedReading(t *testing.T) {
	for name, test := range map[string]struct {
		code               pip.Code
		document, response string
	}{
		"with a number":    {"3C3", `{"id": "INV-1"}`, ""},
		"without a number": {"3C3", `{"total": 100}`, ""},
		"with a response":  {"3A4", `{"id": "PO-1"}`, `{"confirmed": true}`},
	} {
		t.Run(name, func(t *testing.T) {
			b := newPausedBridge(t)
			request, notification := b.storeFailedRequest(test.code, test.document)
			c := b.interrupt(t, request)
			if test.response != "" {
				must(0, b.party.Respond(b.ctx, c.Ref, c.Request.Digest, []byte(test.response)))
				hubtest.Eventually(t, "the stand-in has the response", func() bool {
					return must(b.standIns["acme"].Get(c.Ref)).AwaitsAnswer
				})
			}
			must(0, notification.read(b.ctx))
			must(0, request.read(b.ctx))
			if len(b.kept) > 0 {
				t.Fatalf("the request is set aside, although its conversation runs: %q", b.kept)
			}
			hubtest.Eventually(t, "the conversation has failed", func() bool {
				return must(b.party.Get(c.Ref)).State == agreement.StateFailure
			})
			notices := must(b.party.Attention())
			if slices.ContainsFunc(notices, func(n conversation.Notice) bool { return n.Cause == conversation.CauseBridge }) {
				t.Errorf("the notices are %+v", notices)
			}
		})
	}
}

func TestARequestThatIsReadAfterItsNotificationLeavesAnotherInstanceAlone(t *testing.T) {
	b := newPausedBridge(t)
	request, notification := b.storeFailedRequest("3C3", `{"id": "INV-1"}`)
	again, _ := b.storeFailedRequest("3C3", `{"id": "INV-1"}`)
	b.interrupt(t, again)
	must(0, notification.read(b.ctx))
	must(0, request.read(b.ctx))
	if len(b.kept) != 1 {
		t.Errorf("set aside are %q", b.kept)
	}
}

func TestARepeatIsAnsweredAfterRetentionHasRemovedALargeMessage(t *testing.T) {
	b := newPausedBridge(t)
	receive := func(filler string) (*bridging.Incoming, error) {
		body := bytes.Repeat([]byte(filler), bridging.InlineBytes+1)
		in := &bridging.Incoming{Name: filler, Raw: stored(smime.Entity{Body: body})}
		return b.receive(b.ctx, bridging.Command{With: "acme", ID: "same", Received: in}, body)
	}
	must(receive("a"))
	if removed := must(b.own.Store.Prune(b.ctx, time.Now().Add(time.Hour), nil)); removed != 1 {
		t.Fatalf("%d messages are removed", removed)
	}
	if first, err := receive("b"); err != nil || first.Name != "a" {
		t.Errorf("a repeat that is signed anew gets %+v, %v", first, err)
	}
}

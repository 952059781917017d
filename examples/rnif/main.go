// Rnif shows the case that SynService exists for. A buyer orders, the seller confirms, and the buyer's last acknowledgment is
// lost. Over plain RNIF the two book different ends, and the bridges can only report that. On a hub they book the same.
package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/partner"
	"github.com/synservice/synservice/internal/partner/policy"
)

func main() { sandbox.Main(compare) }

func compare(s *sandbox.Sandbox) {
	s.Printf("Over plain RNIF, with a hub at each firm:\n")
	buyer, seller := newFirm(s.AnotherHub(), "buyer"), newFirm(s.AnotherHub(), "seller")
	toBuyer, toSeller := buyer.listen(), seller.listenAndLoseAcknowledgments()
	buyer.serve(fmt.Sprintf(bridged, "111111111", "seller", "222222222", toSeller), nil)
	seller.serve(limits+fmt.Sprintf(bridged, "222222222", "buyer", "111111111", toBuyer), nil)
	trade(buyer, seller)
	buyer.reports(conversation.CauseLate, "the seller's 0A1 has come after its success")
	seller.reports(conversation.CauseUnanswered, "the buyer may or may not have the confirmation")

	s.Printf("\nWith both firms on one hub, and the same loss:\n")
	buyer, seller = newFirm(s, "buyer"), newFirm(s, "seller")
	buyer.serve(limits, func(e conversation.Envelope) (copies int) {
		if e.Type == conversation.EventAck {
			return 0
		}
		return 1
	})
	seller.serve(limits, nil)
	trade(buyer, seller)
}

const limits = `
pips: [{code: 3A4, time-to-ack: 2s, retries: 1}]
`

// The example stays on loopback, and so does without keys.
const bridged = `
bridge: {duns: %q}
counterparts:
  %s:
    bridge: {rnif: {duns: %q, url: %q}, require: []}
    receive: {3A4: {}}
`

func trade(buyer, seller *firm) {
	buyer.drop("outbox/seller/3A4/PO-1.json", `{"id": "PO-1", "item": "Ball bearing 6204", "quantity": 120}`)
	seller.await(func() bool {
		_, err := os.Stat(filepath.Join(seller.dir, "pending/buyer/3A4/PO-1.json"))
		return err == nil
	})
	seller.drop("respond/buyer/3A4/PO-1.json", `{"accepted": true}`)
	buyer.books()
	seller.books()
}

// A firm runs "partner serve" on a folder.
type firm struct {
	*sandbox.Sandbox
	name   agreement.Party
	dir    string
	socket net.Listener
}

func newFirm(s *sandbox.Sandbox, name agreement.Party) *firm {
	f := &firm{s, name, sandbox.Must(os.MkdirTemp("", "rnif-")), nil}
	s.Cleanup(func() { _ = os.RemoveAll(f.dir) })
	return f
}

// listen returns the URL of the firm's bridge.
func (f *firm) listen() string {
	f.socket = sandbox.Must(net.Listen("tcp", "127.0.0.1:0"))
	return "http://" + f.socket.Addr().String() + "/rnif"
}

// listenAndLoseAcknowledgments returns the URL of a proxy in front of the firm's bridge.
func (f *firm) listenAndLoseAcknowledgments() string {
	url := f.listen()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err == nil && !bytes.Contains(body, []byte("<ReceiptAcknowledgment")) {
			var response *http.Response
			if response, err = http.Post(url, r.Header.Get("Content-Type"), bytes.NewReader(body)); err == nil {
				w.WriteHeader(response.StatusCode)
				_ = response.Body.Close()
			}
		}
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	f.Cleanup(proxy.Close)
	return proxy.URL
}

func (f *firm) serve(configuration string, disturb func(conversation.Envelope) int) {
	f.drop("partner.yaml", configuration)
	f.Serve(partner.Config{
		Manager: conversation.Config{Party: f.name, Logger: sandbox.Quiet, Disturb: disturb}, Dir: f.dir, Bridge: f.socket,
		Policy: sandbox.Must(policy.Load(filepath.Join(f.dir, "partner.yaml"))),
	})
}

func (f *firm) drop(name, content string) {
	path := filepath.Join(f.dir, name)
	sandbox.Check(os.MkdirAll(filepath.Dir(path), 0o700))
	sandbox.Check(files.Replace(path, []byte(content)))
}

func (f *firm) await(done func() bool) {
	for !done() {
		retry.Sleep(f.Context, 50*time.Millisecond)
		sandbox.Check(f.Context.Err())
	}
}

func (f *firm) ledger() *conversation.Manager {
	m := sandbox.Must(conversation.Open(f.Context, f.Connect(), conversation.Config{Party: f.name, Logger: sandbox.Quiet}))
	f.Cleanup(func() { _ = m.Close() })
	return m
}

func (f *firm) books() {
	ledger := f.ledger()
	f.await(func() bool {
		for _, c := range sandbox.Must(ledger.Find("PO-1")) {
			if c.State != agreement.StateOpen {
				f.Printf("  the %s books %s\n", f.name, c.State)
				return true
			}
		}
		return false
	})
}

func (f *firm) reports(cause conversation.Cause, meaning string) {
	ledger := f.ledger()
	f.await(func() bool {
		return slices.ContainsFunc(sandbox.Must(ledger.Attention()), func(n conversation.Notice) bool { return n.Cause == cause })
	})
	f.Printf("  the %s's list for attention has %q: %s\n", f.name, cause, meaning)
}

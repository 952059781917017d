//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/shaper"
	"github.com/synservice/synservice/pip"
)

// The buyer is a manager in this process, and sends to the seller. The seller sends to the shipper from its outbox.
const (
	buyer   party = "buyer"
	seller  party = "seller"
	shipper party = "shipper"

	oneAction  pip.Code = "3C3"
	twoActions pip.Code = "3A4"

	handler = `cat >/dev/null; case $SYN_ID in reject-*) echo no >&2; exit 3;; esac; printf '{"answers":"%s"}' "$SYN_ID"`
)

func request(id string) string {
	return fmt.Sprintf(`{"asks":%q%s}`, id, strings.Repeat(" ", padding[strings.Split(id, "-")[1]]))
}

func response(id string) string { return fmt.Sprintf(`{"answers":%q}`, id) }

// conversations is the load of conversations. An id begins with its expected end:
// "accept" must succeed, "reject" must fail, and "hurry" has limits that an outage can break.
type conversations struct {
	*cluster
	results  *resultLog
	buyer    *conversation.Manager
	partners map[party]*server
	agreed   *collector
	links    []*shaper.Proxy // the buyer's, one to each node

	mu      sync.Mutex
	started []conversation.Ref
}

func newConversations(c *cluster, b *resultLog) *conversations {
	cs := &conversations{cluster: c, results: b, partners: map[party]*server{}, agreed: startCollector(c.run, "agreed")}
	for _, name := range []party{seller, shipper} {
		cs.partners[name] = c.newServer(string(name), "partner", "serve", "--server", c.url(), "--party", string(name), "--dir", string(name), "--exec", handler)
		cs.partners[name].start()
		cs.partners[name].awaitReady()
	}
	var err error
	cs.buyer, err = conversation.Open(c.ctx, cs.connectShaped(), conversation.Config{
		Party: buyer, Logger: slog.New(slog.NewTextHandler(c.newServer(string(buyer)), nil)),
		Handle: func(context.Context, *conversation.Received) ([]byte, error) { return nil, nil },
	})
	c.must(err)
	c.Cleanup(func() {
		if err := cs.buyer.Close(); err != nil {
			c.Errorf("the buyer's manager stopped: %v", err)
		}
	})
	for _, name := range []party{buyer, seller, shipper} {
		c.streams = append(c.streams, fmt.Sprintf("syn_party_%s_input", name), fmt.Sprintf("syn_party_%s_journal", name))
	}
	return cs
}

func (cs *conversations) count() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.started)
}

func (cs *conversations) begin(expected string, code pip.Code, from, to party) conversation.Ref {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	ref := conversation.Ref{ID: fmt.Sprint(expected, "-", len(cs.started)), PIP: code, Initiator: from, Responder: to}
	cs.started = append(cs.started, ref)
	return ref
}

func (cs *conversations) load(ctx context.Context) {
	random := cs.random(2)
	pace(ctx, 750*time.Millisecond, 1, 100, func() func() {
		expected := []string{"accept", "accept", "hurry", "hurry", "reject"}[random.IntN(5)]
		code := []pip.Code{oneAction, twoActions}[random.IntN(2)]
		r := conversation.Request{Notify: []party{listener}}
		if expected == "hurry" {
			r.TimeToAck, r.TimeToPerform, r.TimeToValidate = time.Second, 5*time.Second, 3*time.Second
		}
		if expected != "reject" && random.IntN(3) == 0 {
			r.Sync = conversation.Communication
		}
		return func() {
			cs.drop(cs.begin(strings.Replace(expected, "hurry", "accept", 1), code, seller, shipper))
			cs.send(cs.begin(expected, code, buyer, seller), r)
		}
	})
}

func (cs *conversations) probe() {
	cs.send(cs.begin("accept", oneAction, buyer, seller), conversation.Request{})
}

func (cs *conversations) send(ref conversation.Ref, r conversation.Request) {
	r.ID, r.To, r.PIP, r.Document = ref.ID, ref.Responder, ref.PIP, []byte(request(ref.ID))
	cs.retry("conversation "+ref.ID, func(ctx context.Context) error {
		c, err := cs.buyer.Send(ctx, r)
		if err != nil {
			return err
		}
		if c.Result != nil {
			cs.results.saw("the buyer", *c.Result)
		}
		got, err := c.Agreed(ctx)
		if want := c.Succeeded() && ref.PIP == twoActions; err == nil && (want && string(got) != response(ref.ID) || !want && got != nil) {
			cs.fail("%v ended in %s, and the buyer was handed %q", ref, c.State, got)
		}
		return err
	})
}

func (r *run) drop(ref conversation.Ref) {
	name := filepath.Join(r.dir, file(ref.Initiator, "outbox", ref.Responder, ref))
	err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name+".tmp", []byte(request(ref.ID)), 0o666), os.Rename(name+".tmp", name))
	if err != nil {
		r.fail("%v", err)
	}
}

func file(owner party, folder string, other party, ref conversation.Ref) string {
	return filepath.Join(string(owner), folder, string(other), string(ref.PIP), ref.ID+".json")
}

// check compares the two sides of every conversation, as they are recovered from the streams.
func (cs *conversations) check() {
	ledgers := map[party]*conversation.Ledger{}
	nc := cs.connect(cs.nodes[0])
	cs.await("every conversation has ended on both sides", func() (err error) {
		for _, name := range []party{buyer, seller, shipper} {
			if ledgers[name], err = conversation.Read(cs.ctx, nc, conversation.Config{Party: name, Logger: slog.New(slog.DiscardHandler)}); err != nil {
				return err
			}
		}
		for _, ref := range cs.started {
			for _, name := range []party{ref.Initiator, ref.Responder} {
				if c, err := ledgers[name].Get(ref); err != nil {
					return fmt.Errorf("%s: %w", name, err)
				} else if c.State == agreement.StateOpen || c.Succeeded() && !c.EndTaken {
					return fmt.Errorf("%v is %s at %s, and awaits %q", ref, c.State, name, c.Awaiting)
				}
			}
		}
		return nil
	})

	want, ends := map[string]string{}, map[string]int{}
	for _, ref := range cs.started {
		sent, _ := ledgers[ref.Initiator].Get(ref)
		received, _ := ledgers[ref.Responder].Get(ref)
		cs.compare(sent, received)
		expected, _, _ := strings.Cut(ref.ID, "-")
		ends[fmt.Sprint(expected, ":", sent.State)]++
		if sent.Succeeded() {
			want[file(ref.Responder, "agreed", ref.Initiator, ref)] = request(ref.ID)
		}
		if sent.Succeeded() && ref.PIP == twoActions && ref.Initiator != buyer {
			want[file(ref.Initiator, "agreed", ref.Responder, ref)] = response(ref.ID)
		}
	}
	for _, partner := range cs.partners {
		partner.stop()
	}
	cs.agreed.check(want)
	cs.Logf("%d conversations: %v; %d files in agreed/", len(cs.started), ends, len(want))
}

func (cs *conversations) compare(sent, received *conversation.Conversation) {
	expected, _, _ := strings.Cut(sent.ID, "-")
	if sent.State != received.State || expected != "hurry" && sent.Succeeded() != (expected == "accept") {
		cs.Errorf("%v ended in %s (%s) at its initiator, and in %s (%s) at its responder", sent.Ref, sent.State, sent.Reason, received.State, received.Reason)
	}
	for _, c := range []*conversation.Conversation{sent, received} {
		if c.Result == nil {
			cs.Errorf("%v ended in %s without a result", c.Ref, c.State)
			return
		}
		if c.Succeeded() && !earned(*c.Result) {
			cs.Errorf("%v succeeded with the result %s", c.Ref, c.Result.Bytes())
		}
		cs.results.saw("the partner of "+string(c.With), *c.Result)
	}
	if sent.Result.Key != received.Result.Key {
		cs.Errorf("the sides of %v ended on different agreements", sent.Ref)
	}
	if len(sent.Notify) > 0 {
		cs.results.expectAtListener(sent.Result.Key)
	}
}

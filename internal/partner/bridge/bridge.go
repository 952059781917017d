// Package bridge trades with firms that have installed nothing. It runs a stand-in's manager for each of them, the state
// machine of package bridging, and the transports: AS2, RNIF, and files for another gateway.
package bridge

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/cache"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/partner/history"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/pip"
)

const (
	// inFlight bounds the messages that are being read, packed or transmitted at once, for each of the three.
	inFlight = 128
	// workBytes bounds the large messages in memory for each of the three, and for the listener.
	workBytes = documents.MaxMessageBytes
	// recentBytes spares most messages the way back from the hub.
	recentBytes = 32 << 20
)

// Setup is what a bridge needs of its partner.
type Setup struct {
	Config *Config
	// Manager is the party's own, without its functions.
	Manager   conversation.Config
	Receiving Receiving
	// Dir holds what outlasts a restore of the hub.
	Dir string
	// Keep puts what a counterpart has sent, and what cannot be taken, where a person finds it. It returns the path.
	Keep func(from agreement.Party, name string, body []byte, reason string) (string, error)
	// Attachments returns the folder with those of a conversation's document, which the party sends or receives.
	Attachments func(ref conversation.Ref, sends bool) string
}

// A transport moves the messages of one counterpart. Each method may be called again for the same message.
type transport interface {
	// pack sets out.Packed to the message in the transport's form, and returns the bytes of its blobs.
	pack(ctx context.Context, r *run, id bridging.ID, out *bridging.Outgoing) ([2][]byte, error)
	// transmit sends a message once. With any receipt it returns that receipt's bytes.
	transmit(ctx context.Context, r *run, out *bridging.Outgoing, body []byte) (bridging.Sent, []byte)
}

// A counterpart is a firm, with its transport and its stand-in's history.
type counterpart struct {
	Counterpart
	transport
	name    agreement.Party
	pinned  []*x509.Certificate
	history *history.History
	permit  permit
}

// A Bridge lasts as long as its process, through any restores of the hub.
type Bridge struct {
	Setup
	nc           *nats.Conn
	own          endpoint.Endpoint
	log          *slog.Logger
	station      as2.Station
	counterparts map[agreement.Party]*counterpart
	history      *history.History
	// running is nil while the bridge cannot store anything.
	running atomic.Pointer[run]
	burst   burst
}

// A run is a bridge between two restores.
type run struct {
	*Bridge
	runner   *runner.Runner
	party    *conversation.Manager
	standIns map[agreement.Party]*conversation.Manager
	memory   map[string]*memory.Budget             // by kind of work
	recent   *cache.Cache[protocol.Digest, []byte] // small blobs that this process has stored
	opened   chan struct{}                         // closed once the runner and the stand-ins are all there
}

// New reads the keys and the certificates, and creates the folders of transports.
func New(nc *nats.Conn, setup Setup) (_ *Bridge, err error) {
	m := setup.Manager
	b := &Bridge{Setup: setup, nc: nc, log: m.Logger, counterparts: map[agreement.Party]*counterpart{}}
	b.history = history.New(filepath.Join(setup.Dir, "messages"), b.log)
	if b.own, err = endpoint.New(nc, m.Party, m.Namespace, m.Credentials); err != nil {
		return nil, err
	}
	if b.station, err = setup.Config.station(); err != nil {
		return nil, err
	}
	for name, settings := range setup.Config.Counterparts {
		c := &counterpart{Counterpart: settings, name: name}
		c.history = history.New(filepath.Join(setup.Dir, "stand-ins", string(name)), b.log)
		switch {
		case name == b.own.Party:
			err = errors.New("that is this party's own name")
		case settings.AS2 != nil:
			c.transport, err = newAS2(b.station, c)
		case settings.RNIF != nil:
			c.transport, err = newRNIF(setup.Config.RNIF, b.station.Keys, c)
		default:
			c.transport, err = newFolders(c)
		}
		if err != nil {
			return nil, fmt.Errorf("the bridge to %s: %w", name, err)
		}
		b.counterparts[name] = c
	}
	return b, nil
}

func (b *Bridge) queue() machine.Queue {
	return b.own.Namespace.BridgeQueue(string(b.own.Party), b.own.Store.Replicas)
}

// provision has the hub create the bridge's streams, and confirm that it may run each stand-in. Once those streams exist, it
// does not need the service.
func (b *Bridge) provision(ctx context.Context) error {
	if err := b.own.Provision(ctx, false); err != nil {
		return err
	}
	for name := range b.counterparts {
		placement, err := b.own.AskForMailbox(ctx, payload.MailboxRequest{Party: string(name), Bridge: true})
		switch {
		case errors.As(err, new(*agreement.Refusal)) || rpc.IsFinal(err):
			return hint.Wrap(fmt.Errorf("the bridge cannot stand in for %s: %w", name, err),
				`the hub's operator allows that with "synservice party add %s --stand-in-for %s". `+
					"If %[1]s has joined the hub, remove its bridge from the configuration", name, b.own.Party)
		case err != nil:
			if _, streamErr := link.OpenStream(ctx, b.own.Store.JS, b.queue().JournalStream()); streamErr != nil {
				return err
			}
			return nil
		case !placement.Bridge:
			return hint.Wrap(errors.New("the hub runs a release that knows no bridges"), "upgrade the hub first")
		}
	}
	return nil
}

// open starts a replica of the bridge's queue, which takes some kinds of work.
func (b *Bridge) open(ctx context.Context, kinds ...string) (r *run, err error) {
	if err := b.provision(ctx); err != nil {
		return nil, err
	}
	r = &run{Bridge: b, standIns: map[agreement.Party]*conversation.Manager{}, memory: map[string]*memory.Budget{}}
	r.opened, r.recent = make(chan struct{}), cache.New[protocol.Digest, []byte](func() int { return recentBytes })
	for _, kind := range kinds {
		r.memory[kind] = memory.NewBudget(workBytes)
	}
	r.runner, err = runner.Open(ctx, b.own.Store.JS, runner.Config{
		Queue: b.queue(), Machine: bridging.Machine{Namespace: b.own.Namespace, Party: b.own.Party}, Logger: b.log,
		Kinds: kinds, Work: r.work, Slots: r.slots,
		Owner: func(key machine.Key) string {
			with, _ := bridging.ParseKey(key)
			return string(with)
		},
	})
	return r, err
}

// Run works until ctx ends, or until one of its queues fails. party is the party's own manager. It calls ready once the
// bridge takes messages.
func (b *Bridge) Run(ctx context.Context, party *conversation.Manager, ready func()) (err error) {
	r, err := b.open(ctx, bridging.WorkRead, bridging.WorkPack, bridging.WorkTransmit)
	if err != nil {
		return err
	}
	r.party = party
	queue := r.runner.Start(ctx, func() {})
	defer func() { err = errors.Join(err, queue.Close()) }()
	ctx, stop := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer func() {
		stop()
		b.running.Store(nil)
		for _, m := range r.standIns {
			err = errors.Join(err, m.Close())
		}
	}()
	stopWith := func(done <-chan struct{}) {
		watchers.Go(func() {
			awaitEither(ctx, done)
			stop()
		})
	}
	stopWith(queue.Done())
	for _, c := range b.counterparts {
		m, err := conversation.Open(ctx, b.nc, r.standIn(c))
		if err != nil {
			return fmt.Errorf("the stand-in for %s: %w", c.name, err)
		}
		r.standIns[c.name] = m
		stopWith(m.Done())
	}
	close(r.opened)
	b.running.Store(r)
	ready()
	for _, c := range b.counterparts {
		if f, ok := c.transport.(*folderTransport); ok {
			watchers.Go(func() { f.poll(ctx, r) })
		}
	}
	r.watchCertificates(ctx)
	return nil
}

func awaitEither(ctx context.Context, done <-chan struct{}) {
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Ready returns nil while the bridge can work, and otherwise the reason.
func (b *Bridge) Ready() error {
	r := b.running.Load()
	if r == nil {
		return errors.New("the bridge is starting")
	}
	err := r.runner.Err()
	for _, m := range r.standIns {
		err = cmp.Or(err, m.Ready())
	}
	return err
}

// work does one work item of the bridge's machine.
func (r *run) work(ctx context.Context, key machine.Key, entry machine.Entry) ([]byte, error) {
	with, id := bridging.ParseKey(key)
	c := r.counterparts[with]
	awaitEither(ctx, r.opened)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	gone := fmt.Errorf("the configuration has no bridge to %s", with)
	if c != nil {
		gone = r.checkStandIn(ctx, c)
	}
	lease := r.memory[entry.Work.Kind].Lease(string(with), workBytes+pip.MaxDocumentBytes/4)
	defer lease.Release()
	ctx = memory.WithLease(ctx, lease)
	if entry.Work.Kind == bridging.WorkRead {
		in, err := codec.Decode[bridging.Incoming](entry.Value)
		if err == nil && gone != nil {
			err = r.setAside(ctx, with, in, gone)
		} else if err == nil {
			err = reading{run: r, from: c, id: id, message: in}.read(ctx)
		}
		return bridging.Command{With: with, ID: id, Read: true}.Encode(), err
	}
	out, err := codec.Decode[bridging.Outgoing](entry.Value)
	if err != nil || c == nil {
		return nil, cmp.Or(err, gone)
	} else if entry.Work.Kind == bridging.WorkPack {
		return r.pack(ctx, c, id, out)
	}
	return r.transmit(ctx, c, id, out)
}

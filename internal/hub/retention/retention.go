// Package retention removes old outcomes, mail, events and documents that nothing open needs. It never touches a
// journal, which is where results and the timelines of conversations are kept.
package retention

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	// uploadGrace covers the time between a large document's upload and the command that refers to it.
	uploadGrace = 5 * time.Minute
	// sweepTimeout keeps a broker that has gone silent from ending retention for good.
	sweepTimeout = 30 * time.Minute
)

// Run sweeps until ctx ends. hub is the running service's state.
func Run(ctx context.Context, inv *inventory.Inventory, hub *machine.State, retain time.Duration, log *slog.Logger) {
	for ctx.Err() == nil {
		sweeping, cancel := context.WithTimeout(ctx, sweepTimeout)
		if err := Sweep(sweeping, inv, hub, time.Now().Add(-retain)); err != nil && ctx.Err() == nil {
			log.Warn("retention has failed for now", "error", err)
		}
		cancel()
		retry.Sleep(ctx, min(max(retain/10, time.Second), time.Hour))
	}
}

// Sweep removes what was stored before a time, unless something open needs it. It reads one queue at a time.
func Sweep(ctx context.Context, inv *inventory.Inventory, hub *machine.State, before time.Time) error {
	owners, err := inv.Owners(ctx)
	if err != nil {
		return err
	}
	err = sweepHub(ctx, owners[0], hub, before)
	parties := map[agreement.Party][]inventory.Owner{}
	for _, owner := range owners[1:] {
		parties[owner.Party] = append(parties[owner.Party], owner)
	}
	for _, party := range slices.Sorted(maps.Keys(parties)) {
		err = errors.Join(err, sweepParty(ctx, parties[party], before))
	}
	return err
}

// sweepHub keeps the outcome log from the first outcome of any open agreement on.
func sweepHub(ctx context.Context, hub inventory.Owner, state *machine.State, before time.Time) error {
	unread := state.Head().Cursor.Sequence // taken before the snapshot, so that it covers agreements that open meanwhile
	for c := range state.Snapshot(machine.Key{}) {
		if !decide.IsAgreement(c.Key) {
			continue
		}
		status, err := decide.Status(c)
		if err != nil {
			return err
		}
		for _, o := range status.Outcomes {
			if o.At.Before(before) {
				before = o.At
			}
		}
	}
	return truncate(ctx, hub, unread, before)
}

// sweepParty truncates the inputs of one party's queues, and removes the documents that none of them needs.
func sweepParty(ctx context.Context, owners []inventory.Owner, before time.Time) (err error) {
	keep := &keptDocuments{map[string]bool{}, before}
	for _, owner := range owners {
		if queueErr := sweepQueue(ctx, owner, before, keep); queueErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", owner, queueErr))
		}
	}
	if err != nil { // a queue that cannot be read may need any document
		return err
	}
	if _, err := owners[0].Documents(0).Prune(ctx, keep.since.Add(-uploadGrace), keep.digests); err != nil {
		return fmt.Errorf("the documents of %s: %w", owners[0].Party, err)
	}
	return nil
}

// keptDocuments are those with one of some digests, and all that were stored since a time.
type keptDocuments struct {
	digests map[string]bool
	since   time.Time
}

// A need is all that a sweep remembers of an open entry or an undelivered output.
type need struct {
	Digests []string `cbor:"1,keyasint,omitempty"`
	Inputs  []uint64 `cbor:"2,keyasint,omitempty"` // the sequences of messages in the input
	Error   string   `cbor:"3,keyasint,omitempty"` // why the entry cannot be read
}

func (n need) encode() []byte {
	if n.Digests == nil && n.Inputs == nil && n.Error == "" {
		return nil
	}
	return codec.Encode(&n)
}

// managerNeeds includes messages of the input, since small documents are stored only there.
var managerNeeds = &machine.Reducer{
	Entry: func(change machine.Change) []byte {
		c, err := protocol.Load("", change.Key, change.Entry)
		if err != nil {
			return need{Error: err.Error()}.encode()
		}
		return needOf(c.In.Document, c.Out.Document)
	},
	Output: func(o machine.Output) []byte {
		if at, _, ok := protocol.Attachment(o.Data); ok {
			return need{Inputs: []uint64{at.Sequence}}.encode()
		}
		return nil
	},
}

// engineNeeds scans raw bytes for references, so that the hub need not know the engine. An engine rereads no input.
var engineNeeds = &machine.Reducer{
	Entry:  func(c machine.Change) []byte { return references(c.Entry.Value) },
	Output: func(o machine.Output) []byte { return references(o.Data) },
}

// bridgeNeeds has the messages that are still to be read or sent.
var bridgeNeeds = &machine.Reducer{
	Entry: func(change machine.Change) []byte {
		blobs, err := bridging.Blobs(change)
		if err != nil {
			return need{Error: err.Error()}.encode()
		}
		return needOf(blobs...)
	},
	Output: func(machine.Output) []byte { return nil },
}

func needOf(stored ...protocol.Document) []byte {
	var n need
	for _, d := range stored {
		if d.Digest != "" {
			name, _ := d.Stored()
			n.Digests, n.Inputs = append(n.Digests, string(name)), append(n.Inputs, d.Sequence)
		}
	}
	return n.encode()
}

func references(data []byte) []byte {
	return need{Digests: slices.Collect(documents.Referenced(data))}.encode()
}

// readNeeds returns a queue's state with each value reduced to its need. Its size depends on how many documents are
// still needed, and neither on the size of the entries nor on the queue's history.
func readNeeds(ctx context.Context, owner inventory.Owner) (*machine.State, error) {
	reducer := managerNeeds
	if owner.Engine {
		reducer = engineNeeds
	} else if owner.Bridge {
		reducer = bridgeNeeds
	}
	reader, err := runner.ReadReduced(ctx, owner.JS, owner.Queue, reducer)
	if errors.Is(err, runner.ErrNeverRan) {
		return machine.NewState(nil), nil
	} else if err != nil {
		return nil, err
	}
	return reader.State(), nil
}

func sweepQueue(ctx context.Context, owner inventory.Owner, before time.Time, keep *keptDocuments) error {
	state, err := readNeeds(ctx, owner)
	if err != nil {
		return err
	}
	head := state.Head()
	firstNeeded := head.Cursor.Sequence
	add := func(encoded []byte) {
		n, _ := codec.Decode[need](encoded) // an output that needs nothing has no data, and gives the zero need
		if n.Error != "" {
			err = errors.New(n.Error)
		}
		for _, digest := range n.Digests {
			keep.digests[digest] = true
		}
		firstNeeded = slices.Min(append(n.Inputs, firstNeeded))
	}
	for _, output := range state.Undelivered(0, math.MaxInt) {
		add(output.Data)
	}
	for c := range state.Snapshot(machine.Key{}) {
		add(c.Entry.Value)
	}
	if err == nil {
		err = truncate(ctx, owner, firstNeeded, before)
	}
	if err != nil {
		return err
	}
	// Unread input may refer to documents too. All of those were stored after the state's log time.
	input, err := owner.Input(ctx)
	if err == nil && input.CachedInfo().State.LastSeq >= head.Cursor.Sequence && head.Time.Before(keep.since) {
		keep.since = head.Time
	}
	return err
}

// truncate removes the start of an input: the messages before the sequence keep that were stored before a time.
func truncate(ctx context.Context, owner inventory.Owner, keep uint64, before time.Time) error {
	input, err := owner.Input(ctx)
	if err != nil {
		return err
	}
	first := max(input.CachedInfo().State.FirstSeq, 1)
	old := sort.Search(int(max(keep, first)-first), func(i int) bool {
		msg, getErr := input.GetMsg(ctx, first+uint64(i))
		err = errors.Join(err, getErr)
		return getErr != nil || !msg.Time.Before(before)
	})
	if err != nil || old == 0 {
		return err
	}
	if err := owner.RecordStart(ctx, first+uint64(old)); err != nil {
		return err
	}
	return input.Purge(ctx, jetstream.WithPurgeSequence(first+uint64(old)))
}

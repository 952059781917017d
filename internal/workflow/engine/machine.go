// Package engine is the state machine of a party's processes. It has no clock and no I/O. It joins the packages eventlog,
// objectstore, repository, peer and wfstate, whose entries it changes in the same steps as its own.
//
// An instance is a tree of scopes, each stored as one entry: the process, and each compound task, list and item that has
// begun. A task that waits for a time or for work has an entry of its own besides. One step changes one scope, which
// bounds the size of a commit. Scopes send each other messages through timers that fire at once.
package engine

import (
	"cmp"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

const (
	// version is that of commands.
	version = 1
	// maxScopeData bounds all that one scope holds, so that it fits a commit beside its tasks' entries.
	maxScopeData = 256 << 10
	// stepBudget is how many bytes a step may write beside its scope, before it leaves the rest to a later step.
	stepBudget = 64 << 10
	// messageGroup has the messages that are under way. No id starts with a control character, so no instance has such a group.
	messageGroup = "\x00note"
	// maxBurst is about how many bytes messages may write at one instant of log time. Further ones are put off by
	// a millisecond, so that input gets its turn.
	maxBurst = 4 << 20
)

// Data is a JSON value in compact form.
type Data = jsondata.Value

// Machine is one party's engine.
type Machine struct {
	Namespace subject.Namespace
	Party     agreement.Party
}

// Archivable implements [machine.Archiver]. Business objects are the only open entries that pile up for good.
func (Machine) Archivable(key machine.Key) bool {
	_, isObject := objectstore.RefOf(key)
	return isObject
}

// A Reader reads a machine's entries, inside a step or outside. Once one has been unreadable, Err stays set.
type Reader struct {
	Machine
	Err error
	// Absent, if set, reports whether no running program has all of these handlers for an instance.
	// Only views call it, since a step must not depend on what is running.
	Absent func(instance Ref, handlers ...string) bool

	get, getOpen func(machine.Key) (machine.Entry, bool)
	now          codec.Time // log time inside a step, and zero outside
}

// Read returns a reader of committed state.
func (m Machine) Read(state *machine.State) *Reader {
	r := &Reader{Machine: m}
	r.get = func(key machine.Key) (machine.Entry, bool) {
		entry, ok, err := state.Get(key)
		r.Fail(err)
		return entry, ok
	}
	r.getOpen = r.get
	return r
}

// Fail implements [store.Reader].
func (r *Reader) Fail(err error) { r.Err = cmp.Or(r.Err, err) }

// Get implements [store.Reader].
func (r *Reader) Get(key machine.Key) (machine.Entry, bool) { return r.get(key) }

// GetOpen implements [store.Reader].
func (r *Reader) GetOpen(key machine.Key) (machine.Entry, bool) { return r.getOpen(key) }

// Current returns the definition that starts under a name, or nil.
func (r *Reader) Current(name string) *plan.Definition {
	return repository.Owner(r.Machine).Current(r, name)
}

func (r *Reader) definition(digest string) *plan.Definition {
	return repository.Owner(r.Machine).Definition(r, digest)
}

// A step handles one input or one expired entry. It implements [objectstore.Writer].
type step struct {
	*Reader
	tx       *machine.Tx
	spent    int           // of stepBudget
	messages *messageClock // nil until it is needed
	hasSent  bool
	position machine.Position // of the input
	receipt  Receipt
	history  []pendingRecords // that this step has yet to store
	by       string           // the person or the program whose command this is
}

func (m Machine) newStep(tx *machine.Tx) *step {
	return &step{Reader: &Reader{Machine: m, get: tx.Get, getOpen: tx.GetOpen, now: codec.At(tx.Now())}, tx: tx}
}

func (s *step) Now() codec.Time { return s.now }

func (s *step) finish() {
	s.storeHistory()
	if s.messages != nil {
		store.PutOpen(s, clockKey, s.messages)
	}
	s.tx.Fail(s.Err)
}

func (s *step) Put(key machine.Key, entry machine.Entry, feeds ...string) {
	s.spent += len(key.Group) + len(key.Name) + len(entry.Value) + 64
	s.tx.Put(key, entry, feeds...)
}

func (s *step) Delete(key machine.Key) {
	s.spent += len(key.Group) + len(key.Name) + 64
	s.tx.Delete(key)
}

// Step implements [machine.Machine].
func (m Machine) Step(tx *machine.Tx, in machine.Input) {
	s := m.newStep(tx)
	defer s.finish()
	s.position = in.Position
	sender := m.Party
	var id string
	var err error
	if _, from, isLink := m.Namespace.ParseLink(in.Subject); isLink {
		sender = agreement.Party(from)
		id, err = s.onPeerMessage(sender, in.Data)
	} else if in.Subject == m.Namespace.Event(string(m.Party)) {
		id, err = s.onPublished(in.Data)
	} else {
		err = s.onCommand(in.Data)
	}
	if err != nil {
		r := store.AsRefused(err)
		id, _ = agreement.ParseID(id)
		deadletter.Keep(tx, in.Position, agreement.Refusal{Code: r.Code, Message: r.Message, ID: id, Party: sender})
	}
}

// Expire implements [machine.Machine].
func (m Machine) Expire(tx *machine.Tx, key machine.Key) {
	s := m.newStep(tx)
	defer s.finish()
	switch key.Group {
	case messageGroup:
		s.receive(key)
	case requestGroup:
		s.retryRequest(key)
	case wfstate.Group:
		wfstate.Retry(s, key.Name)
	default:
		scope, task := splitTaskKey(key)
		if r := s.open(scope); r != nil {
			r.expire(task)
			r.advanceAndSave()
		}
	}
}

// earliest returns the first of some times, of which zero means never.
func earliest(times ...codec.Time) (first codec.Time) {
	for _, t := range times {
		if t != 0 && (first == 0 || t < first) {
			first = t
		}
	}
	return first
}

package engine

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
)

var ns subject.Namespace

// A world is some parties' engines and the real hub. host_test.go stands in for package host.
type world struct {
	testing.TB
	now     time.Time
	hub     *machine.Memory
	parties []*party

	links []machine.Output
	// sent has the text of all messages between engines so far.
	sent []byte
	// held keeps those messages back. With shuffle they come in any order, and some twice.
	held    bool
	shuffle *rand.Rand
	// While the hub is away, an outcome gets no answer. While it is faulty, the answer is a fault.
	hubAway, hubFaulty bool

	patterns      map[string]string
	stored        map[string][]Data // lists that are held by reference
	conversations map[Conversation]*mockConversation
	// handle answers the calls that it wants to. The others stay open.
	handle func(*party, Call) *Answer
}

type party struct {
	Machine
	*machine.Memory
	w *world

	feeds    map[eventlog.Feed][]eventlog.Event
	feedsLag bool // the host reads a feed only to catch up
	refuses  string
	observed []string
	ops      int
}

const burstSubject = "burst"

// bursting is an engine whose messages can be put off, as after a burst, without the megabytes that a real one takes.
type bursting struct{ Machine }

func (m bursting) Step(tx *machine.Tx, in machine.Input) {
	if in.Subject != burstSubject {
		m.Machine.Step(tx, in)
		return
	}
	s := m.newStep(tx)
	defer s.finish()
	delay, err := time.ParseDuration(strings.Trim(string(in.Data), `"`))
	s.Fail(err)
	s.messages = &messageClock{Last: s.now.Add(delay)}
}

func newWorld(t testing.TB) *world {
	return &world{
		TB: t, now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), hub: machine.NewMemory(decide.Machine{}),
		patterns: map[string]string{}, stored: map[string][]Data{}, conversations: map[Conversation]*mockConversation{},
		handle: echo,
	}
}

func echo(_ *party, c Call) *Answer {
	if c.Handler != "echo" {
		return nil
	}
	return &Answer{Output: c.Input}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) party(name agreement.Party) *party {
	if i := slices.IndexFunc(w.parties, func(p *party) bool { return p.Party == name }); i >= 0 {
		return w.parties[i]
	}
	m := Machine{Party: name}
	w.parties = append(w.parties,
		&party{Machine: m, Memory: machine.NewMemory(bursting{m}), w: w, feeds: map[eventlog.Feed][]eventlog.Event{}})
	return w.party(name)
}

func (p *party) read() *Reader { return p.Read(p.State) }

func (p *party) entries() []machine.Change { return slices.Collect(p.State.Snapshot(machine.Key{})) }

// input commits one message, or without data a tick. It first shows that the commit's bytes follow from the input alone.
func (p *party) input(subject string, data []byte) {
	w := p.w
	w.Helper()
	m := machine.Message{Sequence: p.State.Head().Cursor.Sequence, Time: w.now, Subject: subject, Control: machine.Tick}
	if data != nil {
		m.Control, m.Elements = "", machine.Split(data)
	}
	var records [2][]byte
	for i := range records {
		batch := p.State.Begin(p.Machine)
		_, err := batch.Read(m)
		w.check(err)
		record, _ := batch.Seal()
		records[i] = record.Encode()
	}
	if !bytes.Equal(records[0], records[1]) {
		w.Fatalf("two runs of %.200s differ", data)
	}
	var effects machine.Effects
	var err error
	if data == nil {
		effects, err = p.Control(w.now, machine.Tick)
	} else {
		effects, err = p.Append(w.now, subject, data)
	}
	w.check(err)
	w.links = append(w.links, effects.Outputs...)
	for _, l := range effects.Outputs {
		w.sent = append(w.sent, l.Data...)
	}
}

// command returns the refusal, if any. Nothing else moves.
func (p *party) command(c Command) error {
	p.w.Helper()
	p.ops++
	c.Op = string(jsondata.Marshal(p.ops))
	p.input("", c.Encode())
	return p.read().Refusal(c.Op)
}

func (p *party) do(c Command) {
	p.w.Helper()
	p.w.check(p.command(c))
	p.w.settle()
}

func definition(text string) Command {
	return Command{Define: []plan.File{{Name: "p.yaml", Text: text}}}
}

// run defines process p, and starts its instance 1.
func (p *party) run(body, input string) {
	p.w.Helper()
	p.do(definition("process: p\n" + body))
	p.do(Command{Start: &Start{Ref: usual, Input: data(input)}})
}

var usual = Ref{ID: "1", Process: "p"}

func data(s string) Data {
	if s == "" {
		return nil
	}
	return Data(s)
}

func (p *party) view(ref Ref) Node {
	r := p.read()
	f := r.Frame(ref.Key())
	if f == nil {
		return Node{State: "unknown"}
	}
	defer func() { p.w.check(r.Err) }()
	return f.View(8)
}

func (p *party) history(ref Ref) []Record {
	group, err := p.State.Group(ref.HistoryGroup())
	p.w.check(err)
	records, err := ReadHistory(group)
	p.w.check(err)
	return records
}

// settle runs everything until nothing can happen without time passing.
func (w *world) settle() {
	w.Helper()
	for turn := 0; w.turn(); turn++ {
		if turn > 100_000 {
			w.Fatal("it never comes to rest")
		}
	}
}

func (w *world) turn() (moved bool) {
	for i := 0; i < len(w.parties); i++ { //nolint:intrange // work may add parties
		p := w.parties[i]
		if due, ok := p.State.NextDue(); ok && !due.After(w.now) {
			p.input("", nil)
		}
		for _, c := range p.entries() {
			moved = c.Entry.Work.Kind != "" && p.work(c) || moved
		}
	}
	if w.held || len(w.links) == 0 {
		return moved
	}
	i := 0
	if w.shuffle != nil {
		i = w.shuffle.IntN(len(w.links))
	}
	l := w.links[i]
	if w.shuffle == nil || w.shuffle.IntN(4) > 0 {
		w.links = slices.Delete(w.links, i, i+1)
	}
	w.deliver(l)
	return true
}

func (w *world) deliver(l machine.Output) {
	to, _, _ := ns.ParseLink(l.Subject)
	w.party(agreement.Party(to)).input(l.Subject, l.Data)
}

// wait lets time pass, from one deadline to the next.
func (w *world) wait(d time.Duration) {
	w.Helper()
	for end := w.now.Add(d); w.now.Before(end); {
		next := end
		for _, state := range append(w.states(), w.hub.State) {
			if due, ok := state.NextDue(); ok && due.After(w.now) && due.Before(next) {
				next = due
			}
		}
		// Messages that a burst has put off are a nanosecond apart.
		w.now = w.now.Add(min(max(next.Sub(w.now), 2*time.Millisecond), end.Sub(w.now)))
		w.announced(w.hub.Control(w.now, machine.Tick))
		w.settle()
	}
}

func (w *world) states() (states []*machine.State) {
	for _, p := range w.parties {
		states = append(states, p.State)
	}
	return states
}

// finish cancels what still runs, lets every handler answer, and requires that nothing is left behind.
func (w *world) finish() {
	w.Helper()
	handle := w.handle
	w.held, w.hubAway, w.handle = false, false, func(p *party, c Call) *Answer { return cmp.Or(handle(p, c), &Answer{}) }
	for _, p := range w.parties {
		p.feedsLag = false
		for _, c := range p.entries() {
			if ref, outermost := RefOf(c.Key); outermost {
				_ = p.command(Command{Cancel: &Cancel{Ref: ref}}) // some have got too far, and some belong to another site
			}
		}
	}
	w.settle()
	for c := range w.conversations {
		w.endConversation(c, "timeout")
	}
	w.wait(25 * time.Hour)
	for _, p := range w.parties {
		for _, c := range p.entries() {
			ref, isObject := objectstore.RefOf(c.Key)
			lasting := slices.Contains([]string{clockKey.Group, eventlog.CursorGroup, repository.ProcessGroup, rulesKey.Group,
				repository.TriggerGroup}, c.Key.Group)
			if !lasting && (!isObject || objectstore.Get(p.read(), ref).Lock != nil) {
				ref, _ := RefOf(c.Key)
				w.Fatalf("%s is left with %q: %s", p.Party, c.Key, summary(p.view(ref)))
			}
		}
	}
}

// summary is a node in one line: "done 7: a done, b (c failed)".
func summary(n Node) string {
	line := strings.TrimSpace(n.State + " " + string(n.Output))
	if n.Reason != "" {
		line += " (" + n.Reason + ")"
	}
	if len(n.Tasks) == 0 {
		return line
	}
	return line + ": " + states(n.Tasks)
}

func states(nodes []Node) string {
	var all []string
	for _, n := range nodes {
		one := n.Name + " " + n.State
		if n.Round > 1 {
			one += " x" + string(jsondata.Marshal(n.Round))
		}
		if n.State != "initial" && len(n.Tasks) > 0 {
			one += " [" + states(n.Tasks) + "]"
		}
		all = append(all, one)
	}
	return strings.Join(all, ", ")
}

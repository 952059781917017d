package protocol_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/certs"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A queue is a machine and its input, as a backup holds them.
type queue struct {
	*machine.Memory
	input []input
	read  int
}

// A folder is what a party has outside the hub: its last snapshot, and what its application has seen.
type folder struct {
	kept           *protocol.Kept
	sent, received []byte
	result         []byte
	ended          bool

	answers   map[protocol.Digest]int
	delivered []string
	// handBack is what the party has yet to do after a restore, before it runs its application again.
	handBack []func()
}

// A disaster is one conversation, moved one step at a time in a random order. No time passes, so no timer helps.
type disaster struct {
	*rand.Rand
	now      time.Time
	terms    protocol.Terms
	rejecter string
	signed   bool
	queues   map[string]*queue
	folders  map[string]*folder
	serial   int
}

func newDisaster(seed uint64, terms protocol.Terms, rejecter string, registry [][]byte) *disaster {
	d := &disaster{
		Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC),
		terms: terms, rejecter: rejecter, signed: registry != nil,
		folders: map[string]*folder{"buyer": {answers: map[protocol.Digest]int{}},
			"seller": {answers: map[protocol.Digest]int{}}},
	}
	d.load(nil)
	for _, record := range registry {
		d.store(hub, ns.Trust(), record)
		d.readOne(hub)
	}
	return d
}

func (d *disaster) store(to, subject string, data []byte) machine.Position {
	q := d.queues[to]
	q.input = append(q.input, input{d.now, subject, data})
	return machine.Position{Sequence: uint64(len(q.input))}
}

func (d *disaster) backUp() map[string]queue {
	backup := map[string]queue{}
	for name, q := range d.queues {
		backup[name] = queue{input: slices.Clone(q.input), read: q.read}
	}
	return backup
}

func (d *disaster) load(backup map[string]queue) {
	d.queues = map[string]*queue{hub: {Memory: machine.NewMemory(decide.Machine{})}}
	for party := range d.folders {
		d.queues[party] = &queue{Memory: machine.NewMemory(protocol.Machine{Party: agreement.Party(party)})}
	}
	for name, q := range d.queues {
		for q.input = slices.Clone(backup[name].input); q.read < backup[name].read; {
			q.next() // the backup has its outputs already
		}
	}
}

func (q *queue) next() machine.Effects {
	in := q.input[q.read]
	q.read++
	if in.subject == "" {
		return must(q.Control(in.at, machine.Control(in.data)))
	}
	return must(q.Append(in.at, in.subject, in.data))
}

func (d *disaster) readOne(name string) {
	q := d.queues[name]
	for _, out := range q.next().Outputs {
		data := must(protocol.Prepare(out.Data,
			func(at machine.Position) ([]byte, error) { return q.input[at.Sequence-1].data, nil }))
		to, _, mail := ns.ParseMail(out.Subject)
		if !mail {
			to = hub
		}
		d.store(to, out.Subject, data)
		if out.Receipt != nil {
			d.store(name, self, out.Receipt)
		}
	}
}

func (d *disaster) conversation(party string) *protocol.Conversation {
	entry, ok, err := d.queues[party].State.Get(po1.Key())
	if !must(ok, err) {
		return &protocol.Conversation{}
	}
	return must(protocol.Load(agreement.Party(party), po1.Key(), entry))
}

func (d *disaster) document(party string, doc protocol.Document) []byte {
	if doc.Digest == "" {
		return nil
	}
	return must(protocol.Inline(d.queues[party].input[doc.Sequence-1].data))
}

// command stores a command. If keep is set, the party keeps it first, as its manager does.
func (d *disaster) command(party string, c *protocol.Conversation, next protocol.Command, body []byte, keep bool) {
	next.Ref = po1
	if body != nil {
		next.Digest, next.Size = protocol.Sum(body), len(body)
	}
	if f := d.folders[party]; keep {
		f.kept, f.sent, f.ended = new(protocol.Keep(c, &next)), body, next.Verb == protocol.EndTaken
		if f.ended {
			f.kept.Next, f.kept.EndTaken = nil, true
		}
		if c != nil {
			f.received, f.result = d.document(party, c.In.Document), c.Result
			if body == nil {
				f.sent = d.document(party, c.Out.Document)
			}
		}
	}
	d.store(party, self, next.Encode(body))
}

func (d *disaster) work(party string) {
	c, f := d.conversation(party), d.folders[party]
	verdict := protocol.Command{Verb: protocol.BaseVerdict, About: c.In.Digest, Decision: protocol.Accepted}
	switch c.Work() {
	case protocol.WorkBaseValidation:
		d.command(party, c, verdict, nil, c.Terms.Mode != protocol.Full && c.ReceivesLast())
	case protocol.WorkContentValidation:
		f.answers[c.In.Digest]++
		var response []byte
		verdict.Verb = protocol.ContentVerdict
		if party == d.rejecter {
			verdict.Decision = protocol.Rejected
		} else if !c.ReceivesLast() {
			d.serial++
			response = fmt.Append(nil, "confirmation ", d.serial)
		}
		d.command(party, c, verdict, response, true)
	case protocol.WorkEnd:
		end := "failure"
		if c.End == agreement.Success {
			end = fmt.Sprint("success ", c.OutcomeDigest(), c.OtherBytes)
		}
		f.delivered = append(f.delivered, end+c.Conflict())
		d.command(party, c, protocol.Command{Verb: protocol.EndTaken}, nil, true)
	}
}

// step does one thing that can be done, and reports false if there is none.
func (d *disaster) step() bool {
	var choices []func()
	for _, name := range []string{"buyer", "seller", hub} {
		q, f := d.queues[name], d.folders[name]
		if q.read < len(q.input) {
			choices = append(choices, func() { d.readOne(name) })
		}
		switch {
		case f == nil:
		case len(f.handBack) > 0:
			choices = append(choices, func() {
				f.handBack[0]()
				f.handBack = f.handBack[1:]
			})
		case q.read == len(q.input) && d.conversation(name).Work() != "":
			choices = append(choices, func() { d.work(name) })
		}
	}
	if len(choices) > 0 {
		choices[d.IntN(len(choices))]()
	}
	return len(choices) > 0
}

func (d *disaster) run(steps int) {
	for ; steps > 0 && d.step(); steps-- {
	}
}

func (d *disaster) restore(backup map[string]queue) {
	d.load(backup)
	d.now = d.now.Add(time.Millisecond)
	for name := range d.queues {
		d.store(name, "", []byte(machine.Hold))
	}
	record := decide.RestoreRecord(d.now, d.now)
	d.store(hub, ns.HubQueue(0).Self(), record)
	var epoch struct {
		ID uint64 `json:"epoch"`
	}
	must(0, json.Unmarshal(record, &epoch))
	for party, f := range d.folders {
		f.handBack = slices.Repeat([]func(){func() {}}, 1+d.IntN(2)*20) // one party may come back long after the other
		f.handBack = append(f.handBack, func() { d.reinstate(party) }, func() { d.bringBack(party) }, func() {
			d.store(hub, ns.Reinstate(party), fmt.Appendf(nil, `{"handed_back":%d}`, epoch.ID))
			d.store(party, "", []byte(machine.Resume))
		})
	}
}

func (d *disaster) reinstate(party string) {
	if result := d.folders[party].result; d.signed && result != nil {
		d.store(hub, ns.Reinstate(party), result)
	}
}

func (d *disaster) bringBack(party string) {
	f := d.folders[party]
	if f.kept == nil {
		return
	}
	kept, carry := *f.kept, protocol.Command{Verb: protocol.Carry, Ref: po1}
	kept.Sent, kept.Received = d.store(party, self, carry.Encode(f.sent)), d.store(party, self, carry.Encode(f.received))
	d.store(party, self, protocol.Command{Verb: protocol.Restore, Ref: po1, Kept: &kept}.Encode(nil))
}

func signingRegistry() (records [][]byte) {
	ca, _, err := certs.NewCA()
	registry := &trust.Registry{Keyring: trust.NewKeyring(trust.Secret{Seed: keys.New().Seed(), CA: must(ca, err)})}
	records = append(records, must(json.Marshal(&trust.Record{Secret: &registry.Secrets[0]})))
	for _, name := range []agreement.Party{"buyer", "seller"} {
		m := &trust.Member{Name: name, Kind: keys.Party}
		must(registry.Issue(m, "", ""))
		registry.Touch(m)
		records = append(records, must(json.Marshal(&trust.Record{Member: m})))
	}
	return records
}

// play takes a backup and loses the hub after random numbers of steps, and then perhaps does both again.
func (d *disaster) play() {
	const steps = 45 // a little more than a whole conversation needs
	backup := d.backUp()
	d.command("buyer", nil, protocol.Command{Verb: protocol.Start, Terms: &d.terms}, []byte("order"), true)
	for range 1 + d.IntN(2) {
		if d.IntN(4) > 0 {
			d.run(d.IntN(steps))
			backup = d.backUp()
		}
		d.run(d.IntN(steps))
		d.restore(backup)
	}
	d.run(1000)
}

func (d *disaster) check() error {
	buyer, seller := d.folders["buyer"], d.folders["seller"]
	if len(buyer.delivered) != 1 || !slices.Equal(buyer.delivered, seller.delivered) {
		return fmt.Errorf("the buyer got %q, and the seller %q", buyer.delivered, seller.delivered)
	}
	if failed := buyer.delivered[0] == "failure"; failed != (d.rejecter != "") {
		return fmt.Errorf("both got %s", buyer.delivered[0])
	}
	for party, f := range d.folders {
		state, c := d.queues[party].State, d.conversation(party)
		if !c.EndTaken || state.FeedLength(protocol.FeedEnded) != 1 {
			return fmt.Errorf("%s lists %d ends, and has %+v", party, state.FeedLength(protocol.FeedEnded), c)
		}
		if d.signed && string(c.Result) != string(f.result) {
			return fmt.Errorf("%s has another result than it was given", party)
		}
		for refusal, err := range deadletter.All(state) {
			return fmt.Errorf("%s has refused input: %w", party, errors.Join(refusal, err))
		}
		if asked := f.answers[c.In.Digest]; asked > 1 {
			return fmt.Errorf("the application of %s was asked %d times", party, asked)
		}
	}
	return nil
}

func TestBothPartiesEndAlikeWhereverABackupAndALossFall(t *testing.T) {
	seeds := uint64(50)
	if testing.Short() {
		seeds = 2
	}
	for _, c := range []struct {
		mode      protocol.Mode
		twoAction bool
		rejecter  string
	}{
		{protocol.Full, false, ""}, {protocol.Full, false, "seller"},
		{protocol.Full, true, ""}, {protocol.Full, true, "seller"}, {protocol.Full, true, "buyer"},
		{protocol.CommunicationOnly, false, ""}, {protocol.CommunicationOnly, true, ""}, {protocol.CommunicationOnly, true,
			"seller"},
		{protocol.None, false, ""}, {protocol.None, true, ""},
	} {
		terms := orderTerms()
		terms.Mode = c.mode
		if !c.twoAction {
			terms.TimeToPerform = 0
		}
		for _, registry := range [][][]byte{nil, signingRegistry()} {
			for seed := range seeds {
				d := newDisaster(seed, terms, c.rejecter, registry)
				d.play()
				if err := d.check(); err != nil {
					t.Errorf("%+v, signed %v, seed %d: %v", c, d.signed, seed, err)
					break
				}
			}
		}
	}
}

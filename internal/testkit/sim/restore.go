package sim

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

var (
	restored       = newRestoreKind("restore")
	restoredAgain  = newRestoreKind("restore during a hold")
	resultLost     = newRestoreKind("booked result lost in a restore")
	successUndone  = newRestoreKind("failure after a success that was lost")
	positionLost   = newRestoreKind("feed resumed from a lost position")
	decidedInEpoch = newRestoreKind("result decided after a restore")
	decidedInHold  = newRestoreKind("result decided while a third party is awaited")
)

// ofRestores has the kinds that only the scenario of restores makes happen.
var ofRestores = map[eventKind]bool{}

func newRestoreKind(name string) eventKind {
	k := newKind(name)
	ofRestores[k] = true
	return k
}

// hubSecret differs from run to run. It changes only the signatures, on which no schedule depends.
var hubSecret = trust.Secret{Seed: keys.New().Seed()}

// A disaster is the scenario of a hub with credentials that is restored from a backup, once or twice. Its parties book the
// results in their feeds, and hand them back. In the end all must have booked the same.
type disaster struct {
	w       *world
	hub     *queue // the current one. A lost hub runs on, but nobody reaches it.
	backup  backup
	parties []*bookkeeper
	booked  map[string][]byte // the first result that anybody booked, by id
}

type backup struct {
	taken   time.Time
	input   []message
	journal []entry
}

// A bookkeeper is a party with storage of its own, which no restore touches.
type bookkeeper struct {
	name     string
	said     []outcome
	books    map[string][]byte // results by id
	position uint64
	epoch    uint64
}

// restores leaves the workload's own hub idle, since its reference model knows no restores.
func restores(idle *service) []scenario {
	w := idle.w
	w.subscribers = nil
	d := &disaster{w: w, booked: map[string][]byte{}}
	d.startHub()
	d.hub.append(ns.Trust(), must(json.Marshal(trust.Record{Secret: &hubSecret})))
	for _, name := range partyNames[:3] {
		member := &trust.Member{Name: agreement.Party(name), Kind: keys.Party}
		d.hub.append(ns.Trust(), must(json.Marshal(trust.Record{Member: member})))
		p := &bookkeeper{name: name, books: map[string][]byte{}}
		d.parties = append(d.parties, p)
		d.poll(p)
	}
	for i := range 1 + w.rng.IntN(6) {
		d.planAgreement(fmt.Sprint("R", i))
	}
	at := w.upTo(6 * time.Second)
	w.after(at, d.takeBackup)
	for range pick(w, 1, 1, 2) {
		at += w.upTo(6 * time.Second)
		w.after(at, d.restore)
		if w.oneIn(2) {
			at += w.upTo(6 * time.Second)
			w.after(at, d.takeBackup)
		}
	}
	return []scenario{d}
}

func (d *disaster) startHub() {
	name := fmt.Sprint("hub", len(d.w.queues))
	config := queueConfig{name: name, layout: ns.HubQueue(1), machine: decide.Machine{}, checkCommit: func(commit) {}}
	d.hub = d.w.addQueue(config, pick(d.w, 1, 2))
}

func (d *disaster) takeBackup() {
	d.backup = backup{epoch.Add(d.w.now), slices.Clone(d.hub.input), slices.Clone(d.hub.journal)}
}

func (d *disaster) restore() {
	if must(decide.Epoch(d.hub.latest)).Held {
		d.w.record(restoredAgain, d.hub.name)
	}
	d.hub.control(machine.Resume) // otherwise the lost hub's timers would never end
	d.startHub()
	d.w.record(restored, d.hub.name)
	d.hub.input = slices.Clone(d.backup.input)
	for _, e := range d.backup.journal {
		d.hub.compareAndAppend(e.record.Sequence, e.data, nil)
	}
	d.hub.control(machine.Hold)
	d.hub.append(d.hub.self, decide.RestoreRecord(d.backup.taken, epoch.Add(d.w.now)))
	if uint64(len(d.booked)) > d.hub.latest.FeedLength(decide.FeedDecided) {
		d.w.counts[resultLost]++
	}
}

func (q *queue) control(c machine.Control) {
	q.input[q.append(q.layout.ControlSubject())-1].Control = c
	q.w.tracef("%s: that tick is a %s", q.name, c)
}

// submit repeats a write until it is confirmed. It goes to whichever hub is the current one when it arrives.
func (d *disaster) submit(subject string, elements [][]byte, then func()) {
	d.w.request(func() { d.hub.append(subject, elements...) }, func(confirmed bool) {
		if confirmed {
			then()
		} else {
			d.submit(subject, elements, then)
		}
	})
}

func (d *disaster) say(p *bookkeeper, o outcome) {
	d.submit(ns.Outcome(p.name), [][]byte{must(json.Marshal(&o))}, func() {})
}

func (d *disaster) planAgreement(id string) {
	w := d.w
	parties := pick(w, d.parties[:2], d.parties[1:], d.parties)
	t, begin := terms{ID: id}, w.faultTime()
	for _, p := range parties {
		t.Parties = append(t.Parties, p.name)
	}
	for _, p := range parties {
		o := w.outcome(t, begin)
		o.Notify = nil
		w.after(begin+w.upTo(2*time.Second), func() {
			p.said = append(p.said, o)
			d.say(p, o)
		})
	}
}

// poll lets a party look at the hub now and then, until long after the last fault.
func (d *disaster) poll(p *bookkeeper) {
	w := d.w
	pause := w.upTo(2 * time.Second)
	if w.fault(10) {
		pause = w.outage()
	} else if !w.inFaultPeriod() {
		pause *= 4
	}
	w.after(pause, func() {
		state := pick(w, d.hub.replicas...).state
		if current := must(decide.Epoch(state)).ID; current > p.epoch {
			p.epoch = current
			d.handBack(p)
		}
		d.read(p, state)
		if held := d.resumeIfAllAreBack(); held || w.now < quietFrom+longestFault {
			d.poll(p)
		}
	})
}

// handBack also repeats the party's outcomes. The party may say failure this time, even if it has booked a success.
func (d *disaster) handBack(p *bookkeeper) {
	for _, o := range p.said {
		if o.Outcome == "success" && d.w.oneIn(3) {
			o.Outcome = "failure"
			d.w.counts[successUndone]++
		}
		d.w.after(d.w.upTo(time.Second), func() { d.say(p, o) })
	}
	var results [][]byte
	for _, id := range slices.Sorted(maps.Keys(p.books)) {
		results = append(results, p.books[id])
	}
	all := [][]byte{must(json.Marshal(payload.HandBack{Epoch: p.epoch}))}
	finish := func() { d.submit(ns.Reinstate(p.name), all, func() {}) }
	if len(results) == 0 {
		finish()
		return
	}
	d.submit(ns.Reinstate(p.name), results, finish)
}

// resumeIfAllAreBack does what the service's leader does. It reports whether the hub is still held.
func (d *disaster) resumeIfAllAreBack() bool {
	state := d.hub.latest
	current := must(decide.Epoch(state))
	awaited := func(p *bookkeeper) bool { return !must(decide.HandedBack(state, agreement.Party(p.name), current.ID)) }
	caughtUp := state.Head().Cursor.Sequence > uint64(len(d.hub.input))
	if current.Held && caughtUp && !slices.ContainsFunc(d.parties, awaited) {
		d.hub.control(machine.Resume)
	}
	return current.Held
}

// read books the results after the party's position.
func (d *disaster) read(p *bookkeeper, state *machine.State) {
	feed := must(decide.ReadFeed(state, p.name))
	if d.w.bugs.densePositions {
		feed = feed.Dense()
	}
	for p.position < feed.Last() {
		next, _ := feed.After(p.position)
		if p.position != 0 && p.position < next.First-1 && uint64(len(p.books)) > next.After {
			d.w.counts[positionLost]++
		}
		check(state.Feed(p.name, next.After, func(_ uint64, c machine.Change) bool {
			d.book(p, must(decide.Result(c.Entry)), state)
			return false
		}))
		p.position = next.First
	}
}

func (d *disaster) book(p *bookkeeper, data []byte, state *machine.State) {
	r := must(agreement.ParseResult(data))
	first, known := d.booked[r.ID]
	if known && !bytes.Equal(first, data) {
		oneResult.broken("%s books %s, and another result was booked before: %s", p.name, data, first)
	}
	if !known && r.Epoch != 0 {
		d.w.counts[decidedInEpoch]++
		if must(decide.Held(state, []agreement.Party{"buyer", "shipper"})) {
			d.w.counts[decidedInHold]++
		}
	}
	d.booked[r.ID], p.books[r.ID] = data, data
}

func (d *disaster) finish() {
	for _, p := range d.parties {
		d.read(p, d.hub.latest)
		for _, o := range p.said {
			group := must(d.hub.latest.Group(o.ID))
			if len(group) != 1 || !group[0].Entry.Closed {
				itEnds.broken("%s has an outcome, and no result", o.name())
			}
			switch final := must(decide.Result(group[0].Entry)); {
			case p.books[o.ID] == nil:
				itEnds.broken("the feed of %s lacks the result of %s", p.name, o.name())
			case !bytes.Equal(p.books[o.ID], final):
				oneResult.broken("%s has booked %s, and the hub has %s", p.name, p.books[o.ID], final)
			}
		}
	}
}

package sim

import (
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

const (
	// faultPeriod is how long new faults are injected, from the start of a schedule.
	faultPeriod = 30 * time.Second
	// longestFault outlasts most deadlines of the scenarios.
	longestFault = 15 * time.Second
	// quietFrom is when every fault has passed, and every replica is back.
	quietFrom = faultPeriod + 2*longestFault
)

var (
	crashed        = newKind("crash at any moment")
	froze          = newKind("freeze")
	secondLeader   = newKind("second leader")
	allCrashed     = newKind("crash of all replicas")
	brokerOutage   = newKind("outage of the broker")
	mailboxFull    = newKind("full input")
	brokerForwards = newKind("broker's clock steps forwards")
	brokerBack     = newKind("broker's clock steps backwards")
	runnerStepped  = newKind("runner's clock steps")
	junkKept       = newKind("junk refused and kept")
)

// A rate is one chance in so many. Zero is never.
type rate int

// faultRates are drawn anew for each schedule. They leave some faults out and make others common,
// since with all faults at once few conversations get far.
type faultRates struct {
	crash, slow, lostWrite, unknownWrite, lostMail, repeatedMail, lateMail, handlerFault rate
}

func (w *world) drawFaultRates() faultRates {
	some := func(rare, common rate) rate { return pick(w, 0, 0, rare, common) }
	return faultRates{
		crash: some(100, 20), slow: some(100, 15), lostWrite: some(30, 6), unknownWrite: some(30, 6),
		lostMail: some(8, 2), repeatedMail: some(8, 3), lateMail: some(10, 3), handlerFault: some(6, 2),
	}
}

func (w *world) inFaultPeriod() bool { return w.now < faultPeriod }

func (w *world) fault(r rate) bool { return r != 0 && w.inFaultPeriod() && w.oneIn(int(r)) }

// latency is the time for one way across the network.
func (w *world) latency() time.Duration {
	if w.fault(w.rates.slow) {
		return w.upTo(3 * time.Second)
	}
	return w.upTo(20 * time.Millisecond)
}

// outage is how long a fault lasts. Short and long ones are equally likely.
func (w *world) outage() time.Duration { return w.upTo(pick(w, time.Second, longestFault)) }

// drift is how far a runner's clock goes wrong, either way.
func (w *world) drift() time.Duration {
	ahead := w.outage()
	return ahead - w.outage()
}

// faultTime is a time in the fault period. Most are early, when the machines are busiest.
func (w *world) faultTime() time.Duration {
	return w.upTo(pick(w, 2*time.Second, 8*time.Second, faultPeriod))
}

// planFaults schedules the faults that come from outside. The others are drawn where they happen.
func (w *world) planFaults() {
	w.tracef("fault rates %+v, timestamps to %v", w.rates, w.resolution)
	for range w.rng.IntN(8) {
		w.after(w.faultTime(), w.injectFault)
	}
}

func (w *world) injectFault() {
	q := pick(w, w.queues...)
	r := pick(w, q.replicas...)
	switch w.rng.IntN(8) {
	case 0:
		r.crash(crashed)
	case 1:
		r.freeze()
	case 2:
		r.isolate()
	case 3:
		w.record(allCrashed, q.name)
		for _, r := range q.replicas {
			r.stop(w.upTo(longestFault))
		}
	case 4:
		w.record(brokerOutage, "broker")
		w.awayUntil = w.now + w.outage()
	case 5:
		w.record(mailboxFull, q.name)
		q.fullUntil = w.now + w.outage()
	case 6:
		step, k := w.outage(), brokerForwards
		if w.oneIn(2) {
			step, k = -step, brokerBack
		}
		w.record(k, "broker")
		w.skew += step
	default:
		w.record(runnerStepped, r.name)
		r.skew += w.drift()
		if r.leader != nil {
			r.leader.watchClock()
		}
	}
}

// junk is refused by every machine, from any sender. The last ones are nearly outcomes, envelopes or results.
var junk = []string{
	``, `not JSON`, "\xff\x00", `[]`, `[{"id":"A"},`, `null`, `7`, `{}`, `{"version":9}`,
	`{"id":"A","parties":["buyer","seller"],"outcome":"failure","timeuot":"1s"}`,
	`{"id":"A","parties":["buyer","seller"],"outcome":"perhaps"}`,
	`{"id":"A","parties":["nobody","else"],"outcome":"failure"}`,
	`{"type":"nack","id":"PO-1","pip":"3A4","initiator":"buyer","responder":"seller","digest":"short","attempt":1}`,
	`{"id":"PO-1","scope":"pip/3A4/buyer/full","parties":["buyer","seller"],"rule":"all","result":"success"}`,
}

func sendJunk(w *world) {
	for range w.rng.IntN(3) {
		q := pick(w, w.queues...)
		pattern := pick(w, q.layout.Subjects...)
		subject, data := pattern[:len(pattern)-1]+pick(w, "buyer", "seller", "stranger", "HUB"), pick(w, junk...)
		w.after(w.faultTime(), func() {
			q.junk = append(q.junk, machine.Position{Sequence: q.append(subject, []byte(data))})
		})
	}
}

func (q *queue) checkJunk() {
	for _, at := range q.junk {
		if q.refusal(at) == "" {
			nothingVanishes.broken("%s has not kept its junk input %v", q.name, at)
		}
		q.w.counts[junkKept]++
	}
}

// refusal returns the code with which an input is kept, or "" if it is not kept with a reason.
func (q *queue) refusal(at machine.Position) string {
	var kept struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	entry, ok, err := q.latest.Get(deadletter.Key(at))
	if !must(ok, err) || json.Unmarshal(entry.Value, &kept) != nil || kept.Message == "" {
		return ""
	}
	return kept.Code
}

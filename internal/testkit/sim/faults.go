package sim

import "time"

const (
	// stormLength is when new faults stop.
	stormLength = 30 * time.Second
	// longestFault outlasts most deadlines of the scenes.
	longestFault = 15 * time.Second
	// calm is when every fault has passed, and its replica is back.
	calm = stormLength + 2*longestFault
)

var (
	crashed        = newKind("crash at any moment")
	froze          = newKind("freeze")
	usurped        = newKind("second leader")
	allCrashed     = newKind("crash of all replicas")
	brokerOutage   = newKind("outage of the broker")
	mailboxFull    = newKind("full input")
	brokerForwards = newKind("broker's clock steps forwards")
	brokerBack     = newKind("broker's clock steps backwards")
	runnerStepped  = newKind("runner's clock steps")
)

// A rate is one chance in so many. Zero is never.
type rate int

// The weather leaves some faults out of each schedule and makes others common,
// since with all of them at once few conversations get far.
type weather struct {
	crash, slow, lostWrite, unknownWrite, lostMail, repeatedMail, lateMail, handlerFault rate
}

func (w *world) forecast() weather {
	some := func(rare, common rate) rate { return pick(w, 0, 0, rare, common) }
	return weather{
		crash: some(100, 20), slow: some(100, 15), lostWrite: some(30, 6), unknownWrite: some(30, 6),
		lostMail: some(8, 2), repeatedMail: some(8, 3), lateMail: some(10, 3), handlerFault: some(6, 2),
	}
}

func (w *world) stormy() bool { return w.now < stormLength }

func (w *world) fault(r rate) bool { return r != 0 && w.stormy() && w.oneIn(int(r)) }

// latency is one way across the network.
func (w *world) latency() time.Duration {
	if w.fault(w.weather.slow) {
		return w.upTo(3 * time.Second)
	}
	return w.upTo(20 * time.Millisecond)
}

// outage is how long a fault lasts: as often a blink as a long time.
func (w *world) outage() time.Duration { return w.upTo(pick(w, time.Second, longestFault)) }

// drift is how far a runner's clock goes wrong, either way.
func (w *world) drift() time.Duration {
	ahead := w.outage()
	return ahead - w.outage()
}

// moment is a time in the storm. Most are early, when most is going on.
func (w *world) moment() time.Duration {
	return w.upTo(pick(w, 2*time.Second, 8*time.Second, stormLength))
}

// storm plans the faults that strike from outside. The others are drawn where they happen.
func (w *world) storm() {
	w.say("weather %+v, timestamps to %v", w.weather, w.grain)
	for range w.rng.IntN(8) {
		w.after(w.moment(), w.strike)
	}
}

func (w *world) strike() {
	q := pick(w, w.queues...)
	r := pick(w, q.replicas...)
	switch w.rng.IntN(8) {
	case 0:
		r.crash(crashed)
	case 1:
		r.freeze()
	case 2:
		r.usurp()
	case 3:
		w.note(allCrashed, q.name)
		for _, r := range q.replicas {
			r.stop(w.upTo(longestFault))
		}
	case 4:
		w.note(brokerOutage, "broker")
		w.awayUntil = w.now + w.outage()
	case 5:
		w.note(mailboxFull, q.name)
		q.fullUntil = w.now + w.outage()
	case 6:
		step, k := w.outage(), brokerForwards
		if w.oneIn(2) {
			step, k = -step, brokerBack
		}
		w.note(k, "broker")
		w.skew += step
	default:
		w.note(runnerStepped, r.name)
		r.skew += w.drift()
		if r.leader != nil {
			r.leader.watchClock()
		}
	}
}

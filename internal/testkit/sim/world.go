package sim

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

// maxEvents detects a schedule that never ends. A long one has a few thousand events.
const maxEvents = 200_000

var (
	epoch = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	ns    subject.Namespace
)

// A world is one schedule. All randomness comes from rng, and no map is ranged over, so a seed replays exactly.
type world struct {
	options
	broker
	rng    *rand.Rand
	counts tally
	rates  faultRates

	now       time.Duration // true time, which no machine sees
	agenda    []event       // the last is the next to happen
	scheduled int
	// subscribers get every announcement as it is published.
	subscribers []func(machine.Announcement)
}

func newWorld(seed uint64, o options, counts tally) *world {
	w := &world{options: o, rng: rand.New(rand.NewPCG(seed, 0)), counts: counts}
	w.rates = w.drawFaultRates()
	w.resolution = pick(w, time.Microsecond, time.Microsecond, 100*time.Millisecond, time.Second)
	return w
}

type event struct {
	at time.Duration
	do func()
}

// after schedules an event. Those for the same instant happen in the order in which they were scheduled.
func (w *world) after(d time.Duration, do func()) {
	at := w.now + max(d, 0)
	i := sort.Search(len(w.agenda), func(i int) bool { return w.agenda[i].at <= at })
	w.agenda, w.scheduled = slices.Insert(w.agenda, i, event{at, do}), w.scheduled+1
}

// play runs until nothing is left to happen.
func (w *world) play() {
	for len(w.agenda) > 0 {
		if w.scheduled > maxEvents {
			itEnds.broken("still busy after %d events", maxEvents)
		}
		next := w.agenda[len(w.agenda)-1]
		w.now, w.agenda = next.at, w.agenda[:len(w.agenda)-1]
		next.do()
	}
	w.now = max(w.now, quietFrom)
}

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%9.3f  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

func pick[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

// An eventKind is something that schedules should make happen. A test fails if one never does.
type eventKind int

var kindNames []string

func newKind(name string) eventKind {
	kindNames = append(kindNames, name)
	return eventKind(len(kindNames) - 1)
}

// ofProcesses has the kinds that only the scenarios of processes make happen.
var ofProcesses = map[eventKind]bool{}

func newProcessKind(name string) eventKind {
	k := newKind(name)
	ofProcesses[k] = true
	return k
}

// A tally counts events by kind.
type tally []int

func newTally() tally { return make(tally, len(kindNames)) }

// record counts an event, and traces it.
func (w *world) record(k eventKind, subject string) {
	w.counts[k]++
	if w.trace != nil {
		w.tracef("%s: %s", subject, kindNames[k])
	}
}

var (
	hash  = regexp.MustCompile(`([0-9a-f]{6})[0-9a-f]{58}`)
	noise = regexp.MustCompile(`"version":1,|,"(document|size|rule)":[^,}]*|2026-03-02T09:|"`)
)

// readable shortens JSON for a trace.
func readable(elements [][]byte) string {
	s := hash.ReplaceAllString(string(bytes.Join(elements, []byte(" "))), "$1")
	return text.Clip(text.SingleLine(strings.ReplaceAll(noise.ReplaceAllString(s, ""), ",", ", ")), 500)
}

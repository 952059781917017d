package sim

import (
	"bytes"
	"regexp"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// maxSeeds is how many seeds may pass before a planted bug counts as missed. CI plays more.
const maxSeeds = 2000

func (c workload) catches(t *testing.T, o options, want promise) {
	t.Helper()
	for seed := uint64(1); seed <= maxSeeds; seed++ {
		if broken := c.run(seed, o, newTally()); broken != nil && broken.promise == want {
			t.Logf("seed %d: %.300s", seed, broken)
			return
		}
	}
	t.Errorf("%d schedules, and %v is never broken", maxSeeds, want)
}

func TestModeNoneDiverges(t *testing.T) {
	workload(agreements).catches(t, options{strict: true}, oneResult)
}

func TestABridgeThatAcceptsAFailureIsCaught(t *testing.T) {
	workload(bridges).catches(t, options{bugs: bugs{acceptsAll: true}}, earned)
}

func TestPlantedBugsOverRNIFAreCaught(t *testing.T) {
	for _, c := range []struct {
		name string
		bugs bugs
		want promise
	}{
		{"the bridge ignores results", bugs{wrap: misread(`"ended":`, `"other":`)}, itEnds},
		{"a late failure raises no notice", bugs{wrap: misread(`"answered-late"`, `"other"`)}, nothingVanishes},
		{"silence is a refusal", bugs{wrap: misread(`"`+agreement.NoReceipt+`"`, `"a receipt"`)}, inDoubt},
		{"each instance has a new document", bugs{forgetsIdentity: true}, repeatsAreSafe},
	} {
		t.Run(c.name, func(t *testing.T) { workload(rnifBridges).catches(t, options{bugs: c.bugs}, c.want) })
	}
}

func TestADuplicateThatGoesUnnoticedIsCaught(t *testing.T) {
	workload(duplicates).catches(t, options{bugs: bugs{forgetsIdentity: true}}, repeatsAreSafe)
}

func TestPlantedBugsAreCaught(t *testing.T) {
	for _, c := range []struct {
		name string
		bugs bugs
		want promise
	}{
		{"no fencing", bugs{noFencing: true}, oneResult},
		{"timeouts of outcomes are ignored", bugs{wrap: misread(`,"timeout":"\w+"`, "")}, earned},
		{"no ticks", bugs{noTicks: true}, itEnds},
		{"expiry before the backlog is read", bugs{expireFirst: true}, readingLate},
		{"an Ack that is read after a resend is dropped", bugs{wrap: dropOldAcks}, readingLate},
		{"work before the input is read to its end", bugs{workFirst: true}, readingLate},
		{"announcing before the commit", bugs{announceFirst: true}, storedFirst},
		{"the service drops a repeat unanswered", bugs{wrap: dropRepeats[decide.Machine]}, repeatsAreSafe},
		{"a manager drops a repeat unanswered", bugs{wrap: dropRepeats[protocol.Machine]}, repeatsAreSafe},
		{"a party in doubt decides alone", bugs{wrap: decideAlone}, inDoubt},
		{"a handler's crash is a rejection", bugs{crashRejects: true}, inDoubt},
		{"handing over before the result", bugs{handOverFirst: true}, noDirtyData},
		{"delivery is noted before the relay is stored", bugs{markDeliveredFirst: true}, nothingVanishes},
		{"junk is dropped", bugs{wrap: dropJunk}, nothingVanishes},
		{"other rules count a failure", bugs{wrap: misread(`("rule":"[^"]*","outcome":)"failure"`, `$1"success"`)}, earned},
		{"other rules count a success with another digest", bugs{wrap: misread(`("rule":.*)"d2"`, `$1"d1"`)}, earned},
		{"nobody must sign", bugs{wrap: misread(`"must_sign":true,`, "")}, nothingVanishes},
		{"a replaced key never expires", bugs{wrap: misread(`,"until":"[^"]*"`, "")}, nothingVanishes},
		{"no limit on open agreements", bugs{wrap: misread(`"open":\d+`, `"open":0`)}, nothingVanishes},
		{"the hub keeps its old key", bugs{wrap: misread(`"link":(.*"proof")`, `"other":$1`)}, earned},
	} {
		t.Run(c.name, func(t *testing.T) { workload(agreements).catches(t, options{bugs: c.bugs}, c.want) })
	}
}

func TestPlantedBugsInProcessesAreCaught(t *testing.T) {
	if testing.Short() {
		t.Skip("some bugs show only after hundreds of schedules")
	}
	for _, c := range []struct {
		name string
		bugs bugs
		want string
	}{
		{"a new key for each call", bugs{freshKeys: true}, "a second effect"},
		{"a lost answer is a failure", bugs{faultFails: true}, "money"},
		{"an own acceptance is the result: branches", bugs{trustOwnOutcome: true}, "different branches"},
		{"an own acceptance is the result: objects", bugs{trustOwnOutcome: true}, "is public without"},
		{"an own outcome is the result: transfers", bugs{trustOwnOutcome: true}, "money"},
		{"an own outcome is the result: parts", bugs{trustOwnOutcome: true}, "disagree about the part"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for seed := uint64(1); seed <= maxSeeds; seed++ {
				if broken := workload(processes).run(seed, options{bugs: c.bugs}, newTally()); broken != nil &&
					strings.Contains(broken.detail, c.want) {
					t.Logf("seed %d: %.300s", seed, broken)
					return
				}
			}
			t.Errorf("%d schedules, and none says %q", maxSeeds, c.want)
		})
	}
}

// A wrapper replaces one of a machine's two methods.
type wrapper struct {
	machine.Machine
	step   func(*machine.Tx, machine.Input)
	expire func(*machine.Tx, machine.Key)
}

func (w wrapper) Step(tx *machine.Tx, in machine.Input) {
	if w.step == nil {
		w.step = w.Machine.Step
	}
	w.step(tx, in)
}

func (w wrapper) Expire(tx *machine.Tx, key machine.Key) {
	if w.expire == nil {
		w.expire = w.Machine.Expire
	}
	w.expire(tx, key)
}

// misread makes every machine see its input with a pattern replaced. The checks see the input as it is stored.
func misread(pattern, replacement string) func(machine.Machine) machine.Machine {
	re := regexp.MustCompile(pattern)
	return func(m machine.Machine) machine.Machine {
		return wrapper{Machine: m, step: func(tx *machine.Tx, in machine.Input) {
			in.Data = re.ReplaceAll(in.Data, []byte(replacement))
			m.Step(tx, in)
		}}
	}
}

func dropOldAcks(m machine.Machine) machine.Machine {
	return wrapper{Machine: m, step: func(tx *machine.Tx, in machine.Input) {
		if l := readEnvelope(in.Data); l.Type == "ack" {
			if entry, ok := tx.Get(l.Key()); ok && must(protocol.Load("", l.Key(), entry)).Out.Attempt > l.Attempt {
				return
			}
		}
		m.Step(tx, in)
	}}
}

func dropRepeats[M machine.Machine](m machine.Machine) machine.Machine {
	if _, ok := m.(M); !ok {
		return m
	}
	return wrapper{Machine: m, step: func(tx *machine.Tx, in machine.Input) {
		key := machine.Key{Group: "\x02" + in.Subject + string(in.Data)}
		if _, seen := tx.Get(key); !seen {
			tx.Put(key, machine.Entry{})
			m.Step(tx, in)
		}
	}}
}

func dropJunk(m machine.Machine) machine.Machine {
	return wrapper{Machine: m, step: func(tx *machine.Tx, in machine.Input) {
		if bytes.HasPrefix(in.Data, []byte("{")) {
			m.Step(tx, in)
		}
	}}
}

// decideAlone presumes failure when a party that has said success is overdue for its result.
func decideAlone(m machine.Machine) machine.Machine {
	manager, ok := m.(protocol.Machine)
	if !ok {
		return m
	}
	return wrapper{Machine: m, expire: func(tx *machine.Tx, key machine.Key) {
		entry, _ := tx.Get(key)
		c := must(protocol.Load(manager.Party, key, entry))
		if c.FinalOutcome() != agreement.Success {
			m.Expire(tx, key)
			return
		}
		c.End = agreement.Failure
		tx.Put(key, machine.Entry{Value: codec.Encode(c)})
	}}
}

package sim

// A kind is something that schedules should make happen. A test fails if one never does.
type kind int

var kindNames []string

func newKind(name string) kind {
	kindNames = append(kindNames, name)
	return kind(len(kindNames) - 1)
}

// ofProcesses has the kinds that only the scenes of processes make happen.
var ofProcesses = map[kind]bool{}

func newProcessKind(name string) kind {
	k := newKind(name)
	ofProcesses[k] = true
	return k
}

// A tally counts by kind.
type tally []int

func newTally() tally { return make(tally, len(kindNames)) }

// note counts an event, and traces it.
func (w *world) note(k kind, subject string) {
	w.counts[k]++
	if w.trace != nil {
		w.say("%s: %s", subject, kindNames[k])
	}
}

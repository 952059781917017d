package sim

import (
	"bytes"
	"testing"

	"github.com/synservice/synservice/internal/queue/machine"
)

// restoreSeeds is enough for every kind of event around a restore to occur.
const restoreSeeds = 300

func TestRestores(t *testing.T) {
	play(t, restores, restoreSeeds, func(k eventKind) bool { return ofRestores[k] })
}

func TestPlantedBugsInRestoresAreCaught(t *testing.T) {
	t.Run("no hold", func(t *testing.T) { workload(restores).catches(t, options{bugs: bugs{wrap: skipHold}}, oneResult) })
	t.Run("positions are reused", func(t *testing.T) {
		workload(restores).catches(t, options{bugs: bugs{densePositions: true}}, itEnds)
	})
}

// skipHold resumes the hub as soon as it is restored.
func skipHold(m machine.Machine) machine.Machine {
	return wrapper{Machine: m, step: func(tx *machine.Tx, in machine.Input) {
		m.Step(tx, in)
		if bytes.HasPrefix(in.Data, []byte(`{"epoch":`)) {
			m.(machine.Resumer).Resume(tx)
		}
	}}
}

package runner

import (
	"runtime"
	"sync"

	"github.com/synservice/synservice/internal/queue/machine"
)

// parseChunk is the least number of elements that is worth a goroutine.
const parseChunk = 32

// parse shares a message's elements among the cores.
func parse(parser machine.Parser, msg machine.Message) []machine.Step {
	steps := make([]machine.Step, len(msg.Elements))
	chunk := max(parseChunk, len(steps)/runtime.NumCPU()+1)
	parseFrom := func(first int) {
		for i := first; i < min(first+chunk, len(steps)); i++ {
			steps[i] = parser.Parse(msg.Input(i))
		}
	}
	var others sync.WaitGroup
	for first := chunk; first < len(steps); first += chunk {
		others.Go(func() { parseFrom(first) })
	}
	parseFrom(0)
	others.Wait()
	return steps
}

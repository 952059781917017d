package trust

import (
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/machine"
)

// DefaultAllowance is how many agreements of conversations may be open beyond [Limits.Open]. By the time of such an outcome
// the document has been accepted, and its sender may be offline, so a refusal could fail it. Managers start no further
// conversations at the limit, so the allowance is for those that are under way, and for managers of 0.1.0.
const DefaultAllowance = 100_000

// allowanceCounter holds the allowance among the counters of open agreements. No party has such a name.
const allowanceCounter = "/allowance"

// Allowance returns the allowance that is in force. It is zero until a [Record] sets it, so an old log keeps its results.
func Allowance(tx *machine.Tx) int { return entries.Add(tx, allowanceCounter, 0) }

// ReadAllowance is Allowance outside a step.
func ReadAllowance(state *machine.State) (int, error) { return entries.Count(state, allowanceCounter) }

func setAllowance(tx *machine.Tx, n int) { entries.Add(tx, allowanceCounter, n-Allowance(tx)) }

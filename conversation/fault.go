package conversation

import (
	"context"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// faultsToReport is how often one work item fails before its fault is stored. A single crash needs nobody.
	faultsToReport = 3
	// maxFaults bounds the failing conversations that are counted.
	maxFaults = 4096
)

// A fault counts how often a conversation's present work has failed in this process.
type fault struct {
	work  machine.Work
	count int
	kept  bool // the snapshot of the end is kept, so that further tries need not add it again
}

func (m *Manager) faultOf(key machine.Key, work machine.Work) fault {
	if f, _ := m.faults.Get(key); f.work == work {
		return f
	}
	return fault{work: work}
}

// work is doWork, and stores a fault that keeps coming back, for [Ledger.Attention].
func (m *Manager) work(ctx context.Context, key machine.Key, entry machine.Entry) ([]byte, error) {
	f := m.faultOf(key, entry.Work)
	answer, err := m.doWork(ctx, key, entry, &f)
	if err == nil || ctx.Err() != nil {
		m.faults.Remove(key)
		return answer, err
	}
	f.count++
	if f.count == faultsToReport {
		ref, _ := protocol.RefOf(key)
		command := protocol.Command{Verb: protocol.Faulted, Ref: ref, Reason: m.faultReason(ref, err)}
		if _, appendErr := m.runner.Append(ctx, command.Encode(nil)); appendErr != nil {
			f.count--
		}
	}
	m.faults.Add(key, f)
	return nil, err
}

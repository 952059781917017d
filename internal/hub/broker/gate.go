package broker

import (
	"github.com/nats-io/nats-server/v2/server"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/admission"
	"github.com/synservice/synservice/internal/hub/trust"
)

// divert sends parties' input to the gate. The streams keep their subjects, which partners check.
func divert(accounts []*server.Account, gate *admission.Gate) error {
	for _, account := range accounts {
		if account.Name != hubAccount {
			continue
		}
		for from, to := range gate.Mappings() {
			if err := account.AddMapping(from, to); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *Broker) setRates(r *trust.Registry) {
	if r == nil || b.gate == nil {
		return
	}
	rates := map[agreement.Party]int{}
	for _, m := range r.Members {
		if m.Limits.Rate > 0 {
			rates[m.Name] = m.Limits.Rate
		}
	}
	b.gate.SetRates(rates)
}

// Gate returns the broker's gate, or nil if it takes no connections from outside.
func (b *Broker) Gate() *admission.Gate { return b.gate }

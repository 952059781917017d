package service

import (
	"context"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
)

// GrantAllowance puts [trust.DefaultAllowance] into the log of a hub with credentials, unless it has an allowance.
// Only the leader does so, because a leader of 0.1.0 would pass over the record, and an audit would not.
func (s *Service) GrantAllowance(ctx context.Context) error {
	registry, err := s.Registry()
	if err != nil || registry == nil || !s.runner.IsLeader() {
		return err
	}
	allowance, err := trust.ReadAllowance(s.runner.State())
	if err != nil || allowance > 0 {
		return err
	}
	return s.Register(ctx, trust.Record{Allowance: trust.DefaultAllowance})
}

// atLimit reports whether a party has opened as many agreements as its limit allows.
func (s *Service) atLimit(party agreement.Party) (bool, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return false, err
	}
	m := registry.Find(party)
	open, err := entries.Count(s.runner.State(), string(party))
	return m != nil && m.Limits.Open > 0 && open >= m.Limits.Open, err
}

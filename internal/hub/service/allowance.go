package service

import (
	"context"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/pace"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/payload"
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

// placement tells a party how it stands with its limits. With start, it counts one conversation against the rate.
func (s *Service) placement(party agreement.Party, start bool) (payload.Placement, error) {
	p := payload.Placement{Replicas: s.Replicas}
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return p, err
	}
	m := registry.Find(party)
	if m == nil {
		return p, nil
	}
	open, err := entries.Count(s.runner.State(), string(party))
	p.AtLimit, p.Rate = m.Limits.Open > 0 && open >= m.Limits.Open, m.Limits.Rate
	if start && !p.AtLimit {
		limiter, _ := s.starts.LoadOrStore(party, new(pace.Limiter))
		p.AboveRate = !limiter.(*pace.Limiter).Allow(p.Rate)
	}
	return p, err
}

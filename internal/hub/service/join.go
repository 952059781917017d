package service

import (
	"context"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// hubKeys returns the chain of the hub's public keys, which is empty if it has no credentials.
func (s *Service) hubKeys(context.Context, agreement.Party, struct{}) (keys.Chain, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return nil, err
	}
	chain := slices.Clone(registry.Chain)
	for i := range chain {
		chain[i].By = ""
	}
	return chain, nil
}

// join registers the keys that an invited party has made.
func (s *Service) join(ctx context.Context, asker agreement.Party, j keys.Join) (none struct{}, _ error) {
	if _, err := j.Verify(); err != nil || j.Party != string(asker) {
		return none, rpc.Finalf("the request to join is not valid")
	}
	if err := s.Register(ctx, trust.Record{Join: &j}); err != nil {
		return none, err
	}
	registry, err := s.Registry()
	if err != nil {
		return none, err
	}
	if registry == nil || registry.Find(asker) == nil ||
		!slices.ContainsFunc(registry.Find(asker).Keys, func(k trust.Key) bool { return k.Connect == j.Connect }) {
		return none, rpc.Finalf("the invitation is used, replaced or expired")
	}
	return none, nil
}

// joinTime is longer than "partner join" tries to log in.
const joinTime = 30 * time.Second

// Joining reports whether a key is the invitation or the new key of a party that has just joined. Its program logs in with
// both until the broker has loaded the new one.
func (s *Service) Joining(key keys.Public) bool {
	registry, _ := s.Registry() // without one, nobody is joining
	return registry != nil && slices.ContainsFunc(registry.Members, func(m *trust.Member) bool { return joinsWith(m, key) })
}

func joinsWith(m *trust.Member, key keys.Public) bool {
	recent := func(n trust.Note) bool { return n.By == string(m.Name) && time.Since(n.At) < joinTime }
	if m.Invitation == nil || !slices.ContainsFunc(m.Notes, recent) {
		return false
	}
	return slices.ContainsFunc(m.ValidKeys(time.Now()), func(k trust.Key) bool {
		return k.Invitation == m.Invitation.Signing && (key == k.Connect || key == m.Invitation.Connect)
	})
}

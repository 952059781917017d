package service

import (
	"context"

	"filippo.io/age"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// sealKey returns a party's sealing key. If the request has a new key of the asker's, it publishes that first.
func (s *Service) sealKey(ctx context.Context, asker agreement.Party, q payload.SealKeyRequest) (a payload.SealKey, _ error) {
	party, err := s.address(asker, q.Party, false)
	if err != nil {
		return a, err
	}
	if q.Publish == "" {
		err = s.catchUp(ctx)
	} else {
		err = s.publishSealKey(ctx, trust.SealKey{Party: asker, Key: q.Publish, Replaces: q.Replaces}, party)
	}
	if err != nil {
		return a, err
	}
	registry, err := s.Registry()
	if err != nil {
		return a, err
	}
	if registry != nil {
		if m := registry.Find(party); m != nil {
			a.Hosted, a.StandIn = m.Hosted, m.StandInFor != ""
		}
	}
	a.Key, err = trust.ReadSealKey(s.runner.State(), party)
	return a, err
}

func (s *Service) publishSealKey(ctx context.Context, k trust.SealKey, named agreement.Party) error {
	if named != k.Party {
		return forbiddenf("%s can publish only its own sealing key", k.Party)
	}
	if _, err := age.ParseX25519Recipient(k.Key); err != nil || len(k.Replaces) > len(k.Key) {
		return rpc.Finalf("a sealing key must be an X25519 recipient of age, such as age-keygen prints")
	}
	return s.Register(ctx, trust.Record{SealKey: &k})
}

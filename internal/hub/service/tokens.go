package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// Identify is [Service.Authenticate] for a caller that checks roles: it also accepts named tokens.
// The member of an auditor is the operator that holds its token.
func (s *Service) Identify(token string) (*trust.Member, web.User, error) {
	registry, err := s.Registry()
	switch {
	case err != nil:
		return nil, web.User{}, err
	case registry == nil:
		return nil, web.User{Role: keys.Owner}, nil
	case !keys.IsNamedToken(token):
		m, err := s.Authenticate(token)
		if m == nil {
			return nil, web.User{}, err
		}
		return m, web.User{Party: m.Name, Role: keys.Owner}, nil
	}
	hash := keys.HashToken(token)
	matches := func(t payload.Token) bool { return t.Hash == hash }
	for _, m := range registry.Members {
		if !slices.ContainsFunc(m.Tokens, matches) {
			continue
		}
		valid := m.ValidTokens(time.Now())
		if i := slices.IndexFunc(valid, matches); i >= 0 {
			return m, web.User{Party: m.Name, Name: valid[i].Name, Role: valid[i].Role}, nil
		}
	}
	return nil, web.User{}, ErrUnknownToken
}

// currentParty returns a party as of now. A replica that is behind must not call a revoked token valid.
func (s *Service) currentParty(ctx context.Context, name agreement.Party) (*trust.Member, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return nil, errors.Join(err, rpc.Finalf("this hub has no credentials, and so no tokens"))
	}
	m, err := trust.Lookup(registry.Find).Party(name)
	if err != nil {
		return nil, forbiddenf("%s is not a party of this hub", name)
	}
	return m, nil
}

func (s *Service) tokens(ctx context.Context, asker agreement.Party, request payload.TokensRequest) ([]payload.Token, error) {
	m, err := s.currentParty(ctx, asker)
	if err != nil {
		return nil, err
	}
	unwanted := func(t payload.Token) bool { return request.Hash != "" && t.Hash != request.Hash }
	return slices.DeleteFunc(m.ValidTokens(time.Now()), unwanted), nil
}

// changeToken tries the change on a copy before it is logged, to learn why it would be refused, and afterwards, to learn
// whether another change has come between.
func (s *Service) changeToken(ctx context.Context, asker agreement.Party, change payload.TokenChange) (none struct{}, _ error) {
	for logged := false; ; logged = true {
		current, err := s.currentParty(ctx, asker)
		if err != nil {
			return none, err
		}
		changed := *current
		switch err := changed.ChangeToken(change, time.Now()); {
		case err != nil:
			return none, rpc.Finalf("%v", err)
		case slices.Equal(changed.Tokens, current.Tokens):
			return none, nil
		case logged:
			return none, errors.New("the hub has not taken the change: try again")
		}
		if err := s.Register(ctx, trust.Record{Token: &trust.TokenRecord{Party: asker, Change: change}}); err != nil {
			return none, err
		}
	}
}

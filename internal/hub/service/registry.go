package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// registryCache holds the decoded registry, which most questions need.
type registryCache struct {
	sync.Mutex
	version  uint64
	registry *trust.Registry
}

// Registry returns the registry as the log has it, or nil if the hub has no credentials. It must not be changed.
func (s *Service) Registry() (_ *trust.Registry, err error) {
	c, state := &s.registry, s.runner.State()
	c.Lock()
	defer c.Unlock()
	if version := state.FeedLength(trust.Feed); version != c.version {
		if c.registry, err = trust.Read(state); err == nil {
			c.version = version
		}
		if c.registry != nil {
			s.Signers.Add(c.registry.Keyring)
		}
	}
	return c.registry, err
}

// Register puts changes to the registry into the log, and returns once they have been read.
func (s *Service) Register(ctx context.Context, records ...trust.Record) error {
	writer := runner.NewWriter(s.streams.Hub().JS, s.Namespace.Trust())
	var queues []inventory.Owner
	for _, record := range records {
		data, err := record.Encode()
		if err == nil {
			_, err = writer.Append(ctx, data)
		}
		if err != nil {
			return err
		}
		if m := record.Member; m != nil && m.Kind == keys.Party {
			queues = append(queues, s.streams.Party(m.Name), s.streams.Engine(m.Name), s.streams.Bridge(m.Name))
		}
	}
	if err := s.runner.Sync(ctx); err != nil {
		return err
	}
	// A party's quota may have changed, so apply it to those of its queues that exist.
	for _, owner := range queues {
		if _, err := owner.Input(ctx); err != nil {
			continue
		}
		if err := s.provision(ctx, owner); err != nil {
			return err
		}
	}
	return nil
}

// ErrUnknownToken means that the hub demands credentials, and that no member has the token.
var ErrUnknownToken = errors.New("the token is missing, revoked or replaced")

// Authenticate returns the member with a token. If the hub has no credentials it returns nil: anyone may do anything.
func (s *Service) Authenticate(token string) (*trust.Member, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return nil, err
	}
	hash, now := keys.HashToken(token), time.Now()
	for _, m := range registry.Members {
		if !m.Revoked && slices.ContainsFunc(m.Keys, func(k trust.Key) bool { return k.Token == hash && k.ValidAt(now) }) {
			return m, nil
		}
	}
	return nil, ErrUnknownToken
}

func forbiddenf(format string, args ...any) error {
	return &rpc.Error{Message: fmt.Sprintf(format, args...), Final: true, Code: string(agreement.CodeForbidden)}
}

// address parses a name, and checks that the asker may use it as a party or, with asListener, as a listener.
func (s *Service) address(asker agreement.Party, name string, asListener bool) (agreement.Party, error) {
	party, err := parseName(name)
	if err != nil {
		return "", err
	}
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return party, err
	}
	from := registry.Find(asker)
	if from == nil {
		return "", rpc.Finalf("%s is not a member of this hub", asker)
	}
	if refusal, ok := errors.AsType[*agreement.Refusal](trust.Lookup(registry.Find).MayAddress(from, party, asListener)); ok {
		return "", &rpc.Error{Message: refusal.Message, Final: true, Code: string(refusal.Code)}
	}
	return party, nil
}

// feedOwner returns whose feed the asker reads: its own, or a topic's. Without credentials anyone may read any topic.
func (s *Service) feedOwner(asker agreement.Party, topic string) (agreement.Party, error) {
	name, err := parseName(cmp.Or(topic, string(asker)))
	if err != nil || name == asker {
		return name, err
	}
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return name, err
	}
	if m := registry.Find(name); m == nil || m.Revoked || !slices.Contains(m.Readers, asker) {
		return "", forbiddenf("%s may not read a topic %s: ask the operator", asker, name)
	}
	return name, nil
}

// keys lists every signing key that a party has had. If the request has a new key of the asker's, it adds that first.
func (s *Service) keys(ctx context.Context, asker agreement.Party, request payload.KeysRequest) (list []string, err error) {
	if request.Add != "" {
		key, err := keys.ParsePublic(request.Add)
		if err != nil {
			return nil, rpc.Finalf("%v", err)
		}
		if err := s.Register(ctx, trust.Record{Signer: &trust.Signer{Party: asker, Key: key}}); err != nil {
			return nil, err
		}
	}
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return nil, errors.Join(err, rpc.Finalf("this hub has no credentials, and so no keys"))
	}
	party, err := parseName(request.Party)
	if err != nil {
		return nil, err
	}
	// A revoked party's former counterparts still need its keys, to verify what it has signed.
	member, from := registry.Find(party), registry.Find(asker)
	if formerCounterpart := member != nil && from != nil && member.Revoked && from.TradedWith(member); !formerCounterpart {
		if _, err := s.address(asker, request.Party, false); err != nil {
			return nil, err
		}
	}
	if member == nil { // it was added between the two reads of the registry
		return nil, errors.New("the registry has changed: try again")
	}
	for _, key := range member.Keys {
		list = append(list, string(key.Signing))
	}
	return list, nil
}

// isActive reports whether a name is a member that is not revoked. Without credentials every name is active.
func (s *Service) isActive(name agreement.Party) (bool, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return err == nil, err
	}
	m := registry.Find(name)
	return m != nil && !m.Revoked, nil
}

// moveOut ends the hosting of the asker, if there is any.
func (s *Service) moveOut(ctx context.Context, asker agreement.Party, _ struct{}) (payload.Hosting, error) {
	registry, err := s.Registry()
	if err != nil || registry == nil || registry.Find(asker) == nil {
		return payload.Hosting{}, err
	}
	m := *registry.Find(asker)
	before := payload.Hosting{WasHosted: m.WasHosted, Moved: m.Hosted}
	if !m.Hosted {
		return before, nil
	}
	m.Hosted = false
	m.Revision++ // by one, so that a change by the operator on its way here still wins
	m.Note(registry.Find(asker), string(asker), time.Now())
	s.Logger.Info("a hosted party runs its own manager from now on", "party", asker)
	return before, s.Register(ctx, trust.Record{Member: &m})
}

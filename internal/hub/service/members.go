package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// registryCache spares each question the reading of the registry.
type registryCache struct {
	sync.Mutex
	version  uint64
	registry *trust.Registry
	// provisioned has the limit with which a queue's streams are known to exist, by its name.
	provisioned sync.Map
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
	}
	return c.registry, err
}

// Register puts changes to the registry into the log, and returns once they have been read.
func (s *Service) Register(ctx context.Context, records ...trust.Record) error {
	writer := runner.NewWriter(s.estate.Hub().JS, s.Namespace.Trust())
	for _, record := range records {
		data, err := json.Marshal(&record)
		if err != nil {
			return err
		}
		if _, err := writer.Append(ctx, data); err != nil {
			return err
		}
	}
	if err := s.runner.Sync(ctx); err != nil {
		return err
	}
	// A limit that has changed applies to the streams that exist.
	for _, record := range records {
		if m := record.Member; m != nil && m.Kind == trust.Party {
			for _, owner := range []inventory.Owner{s.estate.Party(m.Name), s.estate.Engine(m.Name)} {
				if _, err := owner.Input(ctx); err != nil {
					continue
				}
				if err := s.provision(ctx, owner); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func forbiddenf(format string, args ...any) error {
	return &rpc.Problem{Message: fmt.Sprintf(format, args...), Final: true, Code: string(agreement.CodeForbidden)}
}

// mayAddress returns why the asker may not name a party or a listener.
func (s *Service) mayAddress(asker agreement.Party, name string, listening bool) (agreement.Party, error) {
	party, err := agreement.ParseParty(name)
	if err != nil {
		return "", rpc.Finalf("%v", err)
	}
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return party, err
	}
	from := registry.Find(asker)
	if from == nil {
		return "", rpc.Finalf("%s is not a member of this hub", asker)
	}
	if refusal, ok := errors.AsType[*agreement.Refusal](trust.Lookup(registry.Find).MayAddress(from, party, listening)); ok {
		return "", &rpc.Problem{Message: refusal.Message, Final: true, Code: string(refusal.Code)}
	}
	return party, nil
}

func (s *Service) mailbox(ctx context.Context, asker agreement.Party, request payload.MailboxRequest) (payload.Placement, error) {
	for _, name := range request.Notify {
		if _, err := s.mayAddress(asker, name, true); err != nil {
			return payload.Placement{}, err
		}
	}
	party, err := s.mayAddress(asker, request.Party, false)
	if err != nil {
		return payload.Placement{}, err
	}
	if err = s.provision(ctx, s.estate.Party(party)); err == nil && request.Engine {
		err = s.provision(ctx, s.estate.Engine(party))
	}
	return payload.Placement{Replicas: s.Replicas}, err
}

// feedOf returns the name of the feed that a question means. Without credentials, anyone may read any.
func (s *Service) feedOf(asker agreement.Party, topic string) (agreement.Party, error) {
	if topic == "" {
		return asker, nil
	}
	name, err := agreement.ParseParty(topic)
	if err != nil {
		return "", rpc.Finalf("%v", err)
	}
	registry, err := s.Registry()
	if err != nil || registry == nil || name == asker {
		return name, err
	}
	if m := registry.Find(name); m == nil || m.Revoked || !slices.Contains(m.Readers, asker) {
		return "", forbiddenf("%s may not read a topic %s: ask the operator", asker, name)
	}
	return name, nil
}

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
	party, err := agreement.ParseParty(request.Party)
	if err != nil {
		return nil, rpc.Finalf("%v", err)
	}
	// What a revoked party has signed still needs its keys.
	member := registry.Find(party)
	if from := registry.Find(asker); member == nil || from == nil || !member.Revoked || !from.TradedWith(member) {
		if _, err := s.mayAddress(asker, request.Party, false); err != nil {
			return nil, err
		}
	}
	if member == nil { // it was added just now
		return nil, errors.New("the registry has changed: try again")
	}
	for _, key := range member.Keys {
		list = append(list, string(key.Signing))
	}
	return list, nil
}

package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/hub/bookmark"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// freshWait is how long a question waits for the service to read what was stored before it.
// After that it is answered from what is committed, which is never wrong, only behind.
const freshWait = time.Second

func (s *Service) freshen(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, freshWait)
	defer cancel()
	return s.runner.Sync(ctx)
}

func catchingUp(err error) error {
	return fmt.Errorf("the service is catching up: try again (%w)", err)
}

func (s *Service) lookup(ctx context.Context, asker agreement.Party, outcomes []payload.Submitted) ([]payload.Fate, error) {
	unread := func(o payload.Submitted) bool { return o.At.Compare(s.runner.State().Head().Cursor) >= 0 }
	// After a restore the log may end before an outcome that was once stored. That shows only after a full sync.
	synced := slices.ContainsFunc(outcomes, unread) && s.freshen(ctx) == nil
	var fates []payload.Fate
	size := 0
	for _, o := range outcomes {
		if unread(o) && !synced {
			fates = append(fates, payload.Fate{})
			continue
		}
		fate, err := s.fate(asker, o)
		if err != nil {
			return nil, err
		}
		size += len(fate.Result) + len(fate.Open) + len(fate.Refusal)
		if size > pageBytes && len(fates) > 0 {
			break
		}
		fates = append(fates, fate)
	}
	return fates, nil
}

func (s *Service) fate(asker agreement.Party, o payload.Submitted) (payload.Fate, error) {
	state := s.runner.State()
	entry, ok, err := state.Get(deadletter.Key(o.At))
	if err != nil {
		return payload.Fate{}, err
	}
	if r := new(agreement.Refusal); ok && json.Unmarshal(entry.Value, r) == nil && r.Party == asker && r.ID == o.ID {
		return payload.Fate{Refusal: entry.Value}, nil
	}
	key := decide.EntryKey(o.ID, agreement.Key(o.Key))
	if entry, ok, err = state.Get(key); err != nil || !ok || !decide.IsAgreement(key) {
		return payload.Fate{Lost: true}, err
	}
	status, err := decide.Status(machine.Change{Key: key, Entry: entry})
	if err != nil || !visible(status, asker) {
		return payload.Fate{Lost: true}, err
	}
	if entry.Closed {
		result, err := decide.Result(entry)
		return payload.Fate{Result: result}, err
	}
	if _, spoke := status.Outcomes[asker]; !spoke {
		return payload.Fate{Lost: true}, nil
	}
	open, err := json.Marshal(&status)
	return payload.Fate{Open: open}, err
}

// receipt answers once the input at a position has been read, with its refusal if it is the asker's and has one.
func (s *Service) receipt(ctx context.Context, asker agreement.Party, at machine.Position) (payload.Fate, error) {
	ctx, cancel := context.WithTimeout(ctx, freshWait)
	defer cancel()
	if err := s.runner.Reach(ctx, at.Sequence); err != nil {
		return payload.Fate{}, catchingUp(err)
	}
	entry, ok, err := s.runner.State().Get(deadletter.Key(at))
	if r := new(agreement.Refusal); ok && json.Unmarshal(entry.Value, r) == nil && r.Party == asker {
		return payload.Fate{Refusal: entry.Value}, nil
	}
	return payload.Fate{}, err
}

func visible(status agreement.Status, asker agreement.Party) bool {
	return asker == operator || slices.Contains(status.Parties, asker) ||
		status.State != agreement.StateOpen && slices.Contains(status.Listeners, asker)
}

func (s *Service) status(ctx context.Context, asker agreement.Party, request payload.StatusRequest) (payload.Page, error) {
	id, err := agreement.ParseID(request.ID)
	if err != nil {
		return payload.Page{}, rpc.Finalf("%v", err)
	}
	_ = s.freshen(ctx)
	group, err := s.runner.State().Group(id)
	if err != nil {
		return payload.Page{}, err
	}
	p := pager{asker: asker, held: s.runner.State().Head().Held}
	for _, c := range group {
		if c.Key.Name > request.After && !p.addAgreement(c, c.Key.Name) {
			break
		}
	}
	return p.Page, p.err
}

func (s *Service) feed(ctx context.Context, asker agreement.Party, request payload.FeedRequest) (payload.FeedPage, error) {
	asker, err := s.feedOf(asker, request.Topic)
	if err != nil {
		return payload.FeedPage{}, err
	}
	state := s.runner.State()
	// A stale replica is behind, so only one that has read its whole input may call a position impossible.
	if request.After > state.FeedLength(string(asker)) && s.freshen(ctx) == nil {
		if last := state.FeedLength(string(asker)); request.After > last {
			return payload.FeedPage{}, rpc.Finalf("position %d is beyond the feed of %s, which ends at %d: it comes from another feed, or from before a restore", request.After, asker, last)
		}
	}
	var p pager
	err = state.Feed(string(asker), request.After, func(_ uint64, c machine.Change) bool {
		var result []byte
		result, p.err = decide.Result(c.Entry)
		return p.add(result, "")
	})
	if err != nil {
		return payload.FeedPage{}, err
	}
	return payload.FeedPage{Results: p.Items, Last: state.FeedLength(string(asker))}, p.err
}

func (s *Service) bookmark(ctx context.Context, asker agreement.Party, mark payload.Mark) (payload.Mark, error) {
	// An old bookmark would make its reader repeat what it has finished.
	if err := s.freshen(ctx); err != nil {
		return mark, catchingUp(err)
	}
	position, err := bookmark.Position(s.runner.State(), asker, mark.Name)
	return payload.Mark{Name: mark.Name, Position: position}, err
}

// fetch carries a large document from its sender's store to its recipient's, so that no two parties share one.
func (s *Service) fetch(ctx context.Context, asker agreement.Party, request payload.FetchRequest) (struct{}, error) {
	from, err := agreement.ParseParty(request.From)
	if err != nil {
		return struct{}{}, rpc.Finalf("%v", err)
	}
	source, target := s.estate.Party(from).Documents(0), s.estate.Party(asker).Documents(s.Replicas)
	err = source.Copy(ctx, documents.Outgoing(asker, request.Digest), target, documents.Incoming(from, request.Digest))
	if errors.Is(err, documents.ErrMissing) {
		err = rpc.Finalf("%v", err)
	}
	return struct{}{}, err
}

package service

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/pattern"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func (s *Service) patterns(ctx context.Context, asker agreement.Party, request payload.PatternsRequest) (payload.PatternPage, error) {
	wanted := map[string]bool{}
	for _, name := range request.Names {
		parsed, err := agreement.ParseParty(name)
		if err != nil {
			return payload.PatternPage{}, rpc.Finalf("pattern: %v", err)
		}
		wanted[string(parsed)] = true
	}
	if err := s.freshen(ctx); err != nil {
		return payload.PatternPage{}, catchingUp(err)
	}
	authors, err := s.authorsFor(asker)
	if err != nil {
		return payload.PatternPage{}, err
	}
	// The revision is taken before the sources, so a change in between shows as one at the next question.
	revision := revisionOf(authors)
	if revision == request.Known {
		return payload.PatternPage{Revision: revision, Unchanged: true}, nil
	}
	page, err := s.patternPage(authors, wanted, request.After)
	return payload.PatternPage{Page: page, Revision: revision}, err
}

// authorsFor lists those whose patterns a party may see.
func (s *Service) authorsFor(asker agreement.Party) ([]pattern.Author, error) {
	authors := pattern.Authors(s.runner.State())
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return authors, err
	}
	from := registry.Find(asker)
	if from == nil || from.Kind != trust.Party {
		return nil, forbiddenf("%s is not a party of this hub", asker)
	}
	return slices.DeleteFunc(authors, func(a pattern.Author) bool {
		return trust.Lookup(registry.Find).MayAddress(from, a.Name, false) != nil
	}), nil
}

// revisionOf is a hash and no counter, so that it follows a change of who may trade, and tells nothing of the others.
func revisionOf(authors []pattern.Author) string {
	sum := sha256.New()
	for _, a := range authors {
		_, _ = fmt.Fprintf(sum, "%s %x\n", a.Name, a.Revision)
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}

func (s *Service) patternPage(authors []pattern.Author, wanted map[string]bool, after string) (payload.Page, error) {
	state := s.runner.State()
	lastAuthor, lastName, _ := strings.Cut(after, "/")
	var p pager
	for _, author := range authors {
		if string(author.Name) < lastAuthor {
			continue
		} else if string(author.Name) > lastAuthor {
			lastName = ""
		}
		for _, name := range pattern.Names(state, author.Name, lastName) {
			if len(wanted) > 0 && !wanted[name] {
				continue
			}
			pattern, err := pattern.Get(state, author.Name, name)
			if err != nil {
				return payload.Page{}, err
			} else if pattern.Source == "" { // removed just now
				continue
			}
			var item []byte
			item, p.err = json.Marshal(&pattern)
			if !p.add(item, pattern.Author+"/"+name) {
				return p.Page, p.err
			}
		}
	}
	return p.Page, nil
}

// admitPatterns adds their subject to an outcome log that lacks only that one. It changes no other stream.
func (s *Service) admitPatterns(ctx context.Context) error {
	hub, subject := s.estate.Hub(), s.Namespace.Pattern("*")
	log, err := hub.Input(ctx)
	if err != nil {
		return err
	}
	config := log.CachedInfo().Config
	missing := slices.DeleteFunc(runner.Streams(hub.Queue)[0].Subjects, func(want string) bool { return slices.Contains(config.Subjects, want) })
	if !slices.Equal(missing, []string{subject}) {
		return nil
	}
	config.Subjects = append(config.Subjects, subject)
	return inventory.Insist(ctx, s.nc, func(ctx context.Context) error {
		_, err := hub.JS.UpdateStream(ctx, config)
		return err
	})
}

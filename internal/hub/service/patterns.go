package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/pattern"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

func (s *Service) patterns(ctx context.Context, asker agreement.Party, q payload.PatternsRequest) (payload.PatternPage, error) {
	wanted := map[string]bool{}
	for _, name := range q.Names {
		parsed, err := agreement.ParseParty(name)
		if err != nil {
			return payload.PatternPage{}, rpc.Finalf("pattern: %v", err)
		}
		wanted[string(parsed)] = true
	}
	if err := s.catchUp(ctx); err != nil {
		return payload.PatternPage{}, err
	}
	authors, err := s.authorsFor(asker)
	if err != nil {
		return payload.PatternPage{}, err
	}
	// The revision is taken before the sources, so that the next question notices a change in between.
	revision := revisionOf(authors)
	if revision == q.Known {
		return payload.PatternPage{Revision: revision, Unchanged: true}, nil
	}
	page, err := s.patternPage(authors, wanted, q.After)
	return payload.PatternPage{Page: page, Revision: revision}, err
}

// authorsFor lists the authors whose patterns a party may see.
func (s *Service) authorsFor(asker agreement.Party) ([]pattern.Author, error) {
	authors := pattern.Authors(s.runner.State())
	registry, err := s.Registry()
	if err != nil || registry == nil {
		return authors, err
	}
	from := registry.Find(asker)
	if from == nil || from.Kind != keys.Party {
		return nil, forbiddenf("%s is not a party of this hub", asker)
	}
	return slices.DeleteFunc(authors, func(a pattern.Author) bool {
		return trust.Lookup(registry.Find).MayAddress(from, a.Name, false) != nil
	}), nil
}

// revisionOf hashes the visible authors. A counter would miss a change of who may trade, and would reveal others' changes.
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
			found, err := pattern.Get(state, author.Name, name)
			removed := found.Source == "" // since the names were listed
			if err != nil || !removed && !p.addJSON(&found, found.Author+"/"+name) {
				return p.Page, cmp.Or(err, p.err)
			}
		}
	}
	return p.Page, nil
}

package patterns

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A Registry is the patterns that one party sees at the hub, by name and author.
type Registry []*Pattern

// parsed caches compiled patterns. It holds nil for an entry that is not valid.
var parsed, _ = lru.New[payload.Pattern, *Pattern](4096) // fails only for a size below 1

// Read fetches the registry. It leaves out entries that do not compile, since any party can store any text.
// If authors are given, other parties' patterns are not compiled and have only their names, so that strangers cause no work.
func (c *Client) Read(ctx context.Context, authors ...agreement.Party) (r Registry, err error) {
	entries, err := c.All(ctx)
	for _, e := range entries {
		author := agreement.Party(e.Author)
		if authors != nil && !slices.Contains(authors, author) {
			r = append(r, &Pattern{Name: e.Name, Author: author})
			continue
		}
		p, known := parsed.Get(e)
		if !known {
			if one, err := Parse([]byte(e.Source)); err == nil && len(one) == 1 && one[0].Name == e.Name {
				p = one[0]
				p.Author = author
			}
			parsed.Add(e, p)
		}
		if p != nil {
			r = append(r, p)
		}
	}
	r = slices.AppendSeq(r, maps.Values(builtins))
	slices.SortFunc(r, func(a, b *Pattern) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Author, b.Author)) })
	return r, err
}

// Named returns every author's pattern of a name.
func (r Registry) Named(name string) Registry {
	return r.where(func(p *Pattern) bool { return p.Name == name })
}

// Kinds returns the patterns that have a name under "is".
func (r Registry) Kinds(name string) Registry {
	return r.where(func(p *Pattern) bool { return slices.Contains(p.Is, name) })
}

func (r Registry) where(keep func(*Pattern) bool) Registry {
	return slices.DeleteFunc(slices.Clone(r), func(p *Pattern) bool { return !keep(p) })
}

// Of keeps the built-in patterns and those of some authors. Of one name, the first author's comes first.
func (r Registry) Of(authors ...agreement.Party) Registry {
	kept := r.where(func(p *Pattern) bool { return p.Author == "" || slices.Contains(authors, p.Author) })
	rank := func(p *Pattern) int { return slices.Index(authors, p.Author) }
	slices.SortStableFunc(kept, func(a, b *Pattern) int { return rank(a) - rank(b) })
	return kept
}

// checkIs follows "is" upwards from p, and fails on a cycle or on types that do not match. path ends with p.
func (r Registry) checkIs(p *Pattern, path []string) error {
	for _, name := range p.Is {
		next := append(slices.Clip(path), name)
		if slices.Contains(path, name) {
			return cycle(next, " is a ")
		}
		if general := r.Named(name); len(general) > 0 {
			if err := cmp.Or(p.checkStandsFor(general[0]), r.checkIs(general[0], next)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Add stores the party's patterns in place of those with the same names. It stores none if any "is" would then be wrong.
func (c *Client) Add(ctx context.Context, added []*Pattern) error {
	author := agreement.Party(c.party)
	r, err := c.Read(ctx, author)
	if err != nil {
		return err
	}
	kept := r.Of(author).where(func(p *Pattern) bool { return len(Registry(added).Named(p.Name)) == 0 })
	r = slices.Concat(added, kept)
	for _, p := range r {
		if err := r.checkIs(p, []string{p.Name}); err != nil {
			return err
		}
	}
	for _, p := range added {
		if err := c.Put(ctx, p.Name, p.Source); err != nil {
			return fmt.Errorf("pattern %s: %w", p.Name, err)
		}
	}
	return nil
}

package patterns

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/catalog"
)

// A Registry is the patterns that one party sees at the hub, by name and author.
type Registry []*Pattern

// parsed spares compiling what has not changed. An entry that cannot be read is nil.
var parsed, _ = lru.New[catalog.Entry, *Pattern](4096) // fails only for a size below 1

// Read leaves out what this release cannot read: anyone can store any text.
// If authors are given, the patterns of others have only their names, so that strangers cause no work.
func Read(ctx context.Context, client *catalog.Client, authors ...agreement.Party) (r Registry, err error) {
	entries, err := client.All(ctx)
	for _, e := range entries {
		if authors != nil && !slices.Contains(authors, e.Author) {
			r = append(r, &Pattern{Name: e.Name, Author: e.Author})
			continue
		}
		p, known := parsed.Get(e)
		if !known {
			if one, err := Parse([]byte(e.Source)); err == nil && len(one) == 1 && one[0].Name == e.Name {
				p = one[0]
				p.Author = e.Author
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

// Kinds returns the patterns that say that they are a given one.
func (r Registry) Kinds(name string) Registry {
	return r.where(func(p *Pattern) bool { return slices.Contains(p.Is, name) })
}

func (r Registry) where(keep func(*Pattern) bool) (kept Registry) {
	for _, p := range r {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	return kept
}

// Of keeps the built-in patterns and those of some authors. Of one name, the first author's comes first.
func (r Registry) Of(authors ...agreement.Party) Registry {
	kept := r.where(func(p *Pattern) bool { return p.Author == "" || slices.Contains(authors, p.Author) })
	slices.SortStableFunc(kept, func(a, b *Pattern) int { return slices.Index(authors, a.Author) - slices.Index(authors, b.Author) })
	return kept
}

// With returns the registry as it is once an author has added some patterns.
func (r Registry) With(author agreement.Party, added []*Pattern) Registry {
	r = r.where(func(p *Pattern) bool {
		return p.Author != author || !slices.ContainsFunc(added, func(other *Pattern) bool { return other.Name == p.Name })
	})
	return slices.Concat(added, r)
}

// Check finds a circle of is-a relations through p, and a type that does not go with a pattern that p says it is.
func (r Registry) Check(p *Pattern) error { return r.check(p, []string{p.Name}) }

func (r Registry) check(p *Pattern, path []string) error {
	for _, name := range p.Is {
		if slices.Contains(path, name) {
			return cycle(append(path, name), " is a ")
		}
		if general := r.Named(name); len(general) > 0 {
			if err := cmp.Or(p.standsFor(general[0]), r.check(general[0], append(slices.Clip(path), name))); err != nil {
				return err
			}
		}
	}
	return nil
}

// standsFor says why p cannot be used where a more general pattern is asked for.
func (p *Pattern) standsFor(general *Pattern) error {
	if p.Returns == nil && general.Returns != nil {
		return mismatch(fmt.Sprintf("%s cannot stand for %s", p.Name, general.Name), fmt.Errorf("it must say that it returns %s", general.Returns))
	}
	if err := cmp.Or(p.Input.Accepts("its input", general.Input), general.Returns.Accepts("its output", p.Returns)); err != nil {
		return mismatch(fmt.Sprintf("%s cannot stand for %s", p.Name, general.Name), err)
	}
	return nil
}

// Add stores an author's patterns, unless one of them does not go with the others.
func Add(ctx context.Context, client *catalog.Client, author agreement.Party, added []*Pattern) error {
	r, err := Read(ctx, client, author)
	if err != nil {
		return err
	}
	r = r.Of(author).With(author, added)
	for _, p := range r {
		if err := r.Check(p); err != nil {
			return err
		}
	}
	for _, p := range added {
		if err := client.Put(ctx, p.Name, p.Source); err != nil {
			return fmt.Errorf("pattern %s: %w", p.Name, err)
		}
	}
	return nil
}

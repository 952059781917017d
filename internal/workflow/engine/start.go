package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
)

// Start begins an instance.
type Start struct {
	Ref
	// Digest names the version to start. Empty means the current one.
	Digest string                     `json:"digest,omitzero"`
	Input  Data                       `json:"input,omitzero"`
	Sites  map[string]agreement.Party `json:"sites,omitempty"`

	transaction string
	caller      *store.Address
}

func (s *step) start(c Start) (err error) {
	c.Ref, err = c.Canonical()
	if err = cmp.Or(err, jsondata.Normalize("the input", &c.Input)); err != nil {
		return err
	}
	switch old := store.Load[Scope](s, c.Key()); {
	case c.Part != "" || c.From != "" && len(c.Sites) > 0:
		return store.Refuse(agreement.CodeForbidden, "only %.70q itself can hand this over, or start it at several sites", c.From)
	case old != nil && (sameData(old.Input, c.Input) || old.FirstInput != nil && bytes.Equal(old.FirstInput, hashOf(c.Input))):
		return nil
	case old != nil:
		return store.Refuse(agreement.CodeConflict,
			"%s of %s was started with other input, which stands: use a new id", c.ID, c.Process)
	}
	scope, err := s.instantiate(c)
	if err != nil {
		return err
	}
	if c.From != "" && scope.Sites != nil {
		return store.Refuse(agreement.CodeForbidden, "%s runs at several sites, so it cannot be started in the name of %s",
			c.Process, c.From)
	}
	scope.Transaction, scope.Caller = c.transaction, c.caller
	s.create(c.Ref, scope, nil)
	return nil
}

// create stores a new instance, and lets it run. With an error, it is recorded as failed: a user finds that more easily
// than an input that did nothing.
func (s *step) create(ref Ref, scope *Scope, err error) {
	if r := s.run(ref.Key(), scope); r != nil {
		r.recordScope(began, strings.TrimSpace(fmt.Sprint("version ", scope.Version, " ", excerpt(scope.Input))))
		if err != nil {
			r.stop(plan.Failed, err.Error())
		} else if early := s.earlyCancel(ref); early != nil && !r.awayFromHome() {
			s.by, r.Sites = early.By, nil // no site has heard of it
			r.CancelledEarly = true
			r.cancelFor(early.Reason)
		}
		r.advanceAndSave()
	}
}

// sameData compares two values without regard to the order of fields.
func sameData(a, b Data) bool { return bytes.Equal(hashOf(a), hashOf(b)) }

func hashOf(data Data) []byte {
	var canonical Data
	canonical, err := expr.Write(expr.Read(data))
	if err != nil { // it has a number such as 1e999, which can only be compared as it is written
		canonical = data.Clone()
		_ = canonical.Format(jsontext.ReorderRawObjects(true)) // it was read as JSON before
	}
	return []byte(store.Hash(string(canonical)))
}

func (s *step) instantiate(c Start) (*Scope, error) {
	p := repository.Get(s, c.Process)
	if p == nil || p.Current == 0 {
		return nil, store.Refuse(store.CodeUnknown, "%s has no process %s", s.Party, c.Process)
	}
	version := slices.Index(p.Digests, cmp.Or(c.Digest, p.Digests[p.Current-1])) + 1
	if version == 0 {
		return nil, store.Refuse(store.CodeUnknown,
			"%s has process %s, but not in this version: give it the same file", s.Party, c.Process)
	}
	d := s.definition(p.Digests[version-1])
	if d == nil {
		return nil, s.Err
	}
	scope := &Scope{Definition: d.Digest, Version: version, Input: c.Input, Began: s.now}
	err := CheckInput(d.Root, c.Input)
	if err == nil && (len(c.Sites) > 0 || d.Root.HasSites()) {
		scope.Sites, err = newSites(d.Root, c.Sites)
	}
	return scope, err
}

// CheckInput checks input against a process's type. No input counts as an object without fields.
func CheckInput(b *plan.Block, input Data) error {
	if b.Input == nil {
		return nil
	}
	if input == nil && b.Input.Kind == expr.KindObject {
		input = Data("{}")
	}
	return b.Input.Check("input", expr.Read(input))
}

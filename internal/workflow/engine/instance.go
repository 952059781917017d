package engine

import (
	"bytes"
	"cmp"
	"slices"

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
	// Digest is the version. Empty means the current one.
	Digest string                     `json:"digest,omitzero"`
	Input  Data                       `json:"input,omitzero"`
	Sites  map[string]agreement.Party `json:"sites,omitempty"`

	transaction string
	caller      *store.Address
}

func (s *step) start(c Start) (err error) {
	if c.Ref, err = c.Canonical(); err != nil {
		return err
	}
	if err := jsondata.Normalize("the input", &c.Input); err != nil {
		return err
	}
	if c.Part != "" || c.From != "" && len(c.Sites) > 0 {
		return store.Refuse(agreement.CodeForbidden, "only %.70q itself can hand this over, or start it at several sites", c.From)
	}
	if old := store.Load[Scope](s, c.Key()); old != nil {
		if !sameData(old.Input, c.Input) {
			return store.Refuse(agreement.CodeConflict, "%s of %s was started with other input, which stands: use a new id", c.ID, c.Process)
		}
		return nil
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
	if r := s.run(c.Key(), scope); r != nil {
		r.advanceAndSave()
	}
	return nil
}

// failAtStart records an instance that could not start, which a user finds more easily than an input that did nothing.
func (s *step) failAtStart(ref Ref, input Data, reason string) {
	if store.Has(s, ref.Key()) {
		return
	}
	if r := s.run(ref.Key(), &Scope{Input: input, Began: s.now}); r != nil {
		r.stop(plan.Failed, reason)
		r.advanceAndSave()
	}
}

// sameData compares two values without regard to the order of fields.
func sameData(a, b Data) bool {
	a, _ = expr.Write(expr.Read(a))
	b, _ = expr.Write(expr.Read(b))
	return bytes.Equal(a, b)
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
	hasSites := len(c.Sites) > 0 || slices.ContainsFunc(d.Root.Tasks, func(t *plan.Task) bool { return t.Site != "" })
	err := CheckInput(d.Root, c.Input)
	if err == nil && hasSites {
		scope.Sites, err = newSites(d.Root, c.Sites)
	}
	return scope, err
}

// CheckStart checks input against the type of a stored version, or with no digest of the current one, if there is one.
func (r *Reader) CheckStart(process, digest string, input Data) error {
	d := r.Current(process)
	if digest != "" {
		d = r.definition(digest)
	}
	if d == nil {
		return r.Err
	}
	return CheckInput(d.Root, input)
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

func (s *step) cancel(c Cancel) (err error) {
	if c.Ref, err = c.Canonical(); err != nil {
		return err
	}
	scope := store.Load[Scope](s, c.Key())
	if scope == nil {
		return store.Refuse(store.CodeUnknown, "process %s has no instance %s", c.Process, c.ID)
	}
	r := s.run(c.Key(), scope)
	switch {
	case r == nil || scope.Verdict == plan.Failed:
	case scope.Phase == awaitingResult:
		return store.Refuse(agreement.CodeConflict, "%s has said success, so only its result can end it", c.ID)
	case scope.Verdict != "":
		return store.Refuse(agreement.CodeConflict, "%s has done all its tasks, and can no longer be cancelled", c.ID)
	case r.awayFromHome():
		return store.Refuse(agreement.CodeForbidden, "%s runs at several sites, and only %s can cancel it", c.ID, c.From)
	default:
		reason := "cancelled"
		if c.Reason != "" {
			reason += ": " + c.Reason
		}
		r.stop(plan.Failed, reason)
		r.advanceAndSave()
	}
	return nil
}

// Package repository stores a party's process definitions: their texts, their versions, and an index of the events
// and requests that each is interested in.
package repository

import (
	"cmp"
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/pip"
)

const (
	// ProcessGroup has a [Process] under each name, and TriggerGroup the names of processes under each [Trigger].
	ProcessGroup = "\x00process"
	TriggerGroup = "\x00trigger"
	// maxVersions and maxTriggered keep those entries small.
	maxVersions  = 4096
	maxTriggered = 64
	// maxTriggers and maxFileNames let one step store a definition.
	maxTriggers  = 64
	maxFileNames = 16 << 10
)

// An Owner says whose repository it is. Compiled definitions are cached by owner: a digest leaves out the files'
// folder, which the paths of blocks include, so one party's copy cannot stand for another's.
type Owner struct {
	Namespace subject.Namespace
	Party     agreement.Party
}

// A cacheKey has the digest of a stored definition, or with no owner the hash of some files.
type cacheKey struct {
	Owner
	digest string
}

var compiled, _ = lru.New[cacheKey, *plan.Definition](1024) // fails only for a size below 1

// A Process is the versions of one definition.
type Process struct {
	Digests []string `cbor:"1,keyasint"` // version 1 is the first
	// Current is the version that starts, or 0 once the process has been removed. Since is when it last left 0.
	Current int        `cbor:"2,keyasint"`
	Since   codec.Time `cbor:"3,keyasint"`
	// Configured is the digest of the text that a configuration listed last.
	Configured string `cbor:"4,keyasint,omitempty"`
}

func processKey(name string) machine.Key      { return machine.Key{Group: ProcessGroup, Name: name} }
func definitionKey(digest string) machine.Key { return machine.Key{Group: "\x00definition" + digest} }

// Get returns the versions of a definition, or nil.
func Get(r store.Reader, name string) *Process { return store.LoadOpen[Process](r, processKey(name)) }

// Definition returns a stored definition. If that is missing or does not compile, the reader fails and it returns nil.
func (o Owner) Definition(r store.Reader, digest string) *plan.Definition {
	if d, ok := compiled.Get(cacheKey{o, digest}); ok {
		return d
	}
	files := store.Load[[]plan.File](r, definitionKey(digest))
	if files == nil {
		r.Fail(fmt.Errorf("%w: definition %s is missing", machine.ErrDamaged, digest))
		return nil
	}
	d, err := plan.Compile(*files)
	if err != nil {
		r.Fail(fmt.Errorf("%w: definition %s: %w", machine.ErrDamaged, digest, err))
		return nil
	}
	compiled.Add(cacheKey{o, digest}, d)
	return d
}

// Current returns the definition that starts under a name, or nil.
func (o Owner) Current(r store.Reader, name string) *plan.Definition {
	if p := Get(r, name); p != nil && p.Current != 0 {
		return o.Definition(r, p.Digests[p.Current-1])
	}
	return nil
}

// compile uses the cache, since each choice of a pattern and each part brings its files again.
func compile(files []plan.File) (*plan.Definition, error) {
	var texts []string
	names := 0
	for _, f := range files {
		texts, names = append(texts, fmt.Sprint(len(f.Name), len(f.Text)), f.Name, f.Text), names+len(f.Name)
	}
	if names > maxFileNames {
		return nil, store.Refuse(agreement.CodeLimit, "the names of a definition's files have more than %d bytes", maxFileNames)
	}
	key := cacheKey{digest: store.Hash(texts...)}
	if d, ok := compiled.Get(key); ok {
		return d, nil
	}
	d, err := plan.Compile(files)
	if err == nil && !slices.Equal(d.Files, files) {
		// The stored text must compile too. It has been normalised, and may have outgrown the limit.
		d, err = plan.Compile(d.Files)
	}
	if err == nil {
		compiled.Add(key, d)
	}
	return d, err
}

// Store compiles a definition and stores it under its digest, without making it a version of any process.
func Store(w store.Writer, files []plan.File) (*plan.Definition, error) {
	d, err := compile(files)
	if err == nil && !store.Has(w, definitionKey(d.Digest)) {
		store.PutClosed(w, definitionKey(d.Digest), &d.Files)
	}
	return d, err
}

// Define stores a definition, and makes it the current version. A configured one, which comes from the configuration of
// a starting program, becomes current only if it is new or edited, so that a restart does not undo a later add or remove.
func (o Owner) Define(w store.Writer, files []plan.File, configured bool) error {
	d, err := Store(w, files)
	if err != nil {
		return err
	}
	p := cmp.Or(Get(w, d.Name), &Process{})
	known := slices.Contains(p.Digests, d.Digest)
	if configured {
		// Release 0.1.0 recorded no configuration. Any text that it has stored counts as unchanged.
		unchanged := p.Configured == d.Digest || p.Configured == "" && known
		p.Configured = d.Digest
		if unchanged {
			store.PutOpen(w, processKey(d.Name), p)
			return nil
		}
	}
	if len(triggers(d)) > maxTriggers {
		return store.Refuse(agreement.CodeLimit,
			"a process answers at most %d pairs of PIP and party: leave out from, or split it", maxTriggers)
	}
	for _, t := range triggers(d) {
		if names := t.Processes(w); len(names) >= maxTriggered && !slices.Contains(names, d.Name) {
			return store.Refuse(agreement.CodeLimit, "%d processes wait for the %s, which is the limit", maxTriggered, t)
		}
	}
	if !known && len(p.Digests) == maxVersions {
		return store.Refuse(agreement.CodeLimit,
			"process %s has %d versions, which is the limit: give it a new name", d.Name, maxVersions)
	}
	if !known {
		p.Digests = append(p.Digests, d.Digest)
	}
	if p.Current == 0 {
		p.Since = w.Now()
	}
	index(w, o.Current(w, d.Name), false)
	index(w, d, true)
	p.Current = slices.Index(p.Digests, d.Digest) + 1
	store.PutOpen(w, processKey(d.Name), p)
	return nil
}

// Remove leaves a process with no current version. Its instances go on.
func (o Owner) Remove(w store.Writer, name string) error {
	p := Get(w, name)
	if p == nil {
		return store.Refuse(store.CodeUnknown, "there is no process %.70q", name)
	}
	index(w, o.Current(w, name), false)
	p.Current = 0
	store.PutOpen(w, processKey(name), p)
	return nil
}

// A Trigger is something that a process is interested in: an event that starts it, or a request that it answers.
type Trigger string

// OnEvent is the trigger of the processes that start on a type of event.
func OnEvent(eventType string) Trigger { return Trigger("event " + eventType) }

// OnRequest is the trigger of the processes that answer a party's requests, or with no party anyone's.
func OnRequest(code pip.Code, from agreement.Party) Trigger {
	return Trigger(fmt.Sprintf("answer %s %s", code, from))
}

func (t Trigger) key() machine.Key { return machine.Key{Group: TriggerGroup, Name: string(t)} }

// Processes lists those whose current version has the trigger.
func (t Trigger) Processes(r store.Reader) []string {
	return *cmp.Or(store.LoadOpen[[]string](r, t.key()), new([]string))
}

func triggers(d *plan.Definition) (all []Trigger) {
	if d == nil {
		return nil
	}
	if d.Start != nil && d.Start.Event != nil {
		all = append(all, OnEvent(d.Start.Event.Type))
	}
	for _, t := range d.Tasks {
		if t.Kind == plan.Answer {
			from, _ := agreement.ParseParty(t.Party.Constant())
			all = append(all, OnRequest(t.PIP, from))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// index lists a definition, which may be nil, under each of its triggers, or takes it off those lists.
func index(w store.Writer, d *plan.Definition, listed bool) {
	for _, t := range triggers(d) {
		names := slices.DeleteFunc(t.Processes(w), func(name string) bool { return name == d.Name })
		if listed {
			names = append(names, d.Name)
		}
		slices.Sort(names)
		if len(names) == 0 {
			w.Delete(t.key())
		} else {
			store.PutOpen(w, t.key(), &names)
		}
	}
}

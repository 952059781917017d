package engine

import (
	"fmt"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/pip"
)

const (
	// ProcessGroup has a [Process] under each name.
	ProcessGroup = "\x00process"
	// maxVersions and maxTriggered keep their entries small.
	maxVersions  = 4096
	maxTriggered = 64
	// maxTriggers and maxFileNames let one step store a definition.
	maxTriggers  = 64
	maxFileNames = 16 << 10
)

// A Process is the versions of one definition.
type Process struct {
	Digests []string `cbor:"1,keyasint"` // version 1 is the first
	// Current is the version that starts, or 0 once it has been removed.
	Current int        `cbor:"2,keyasint"`
	Since   codec.Time `cbor:"3,keyasint"`
	// Configured is the digest of the text that a configuration listed last.
	Configured string `cbor:"4,keyasint,omitempty"`
}

func processKey(name string) machine.Key      { return machine.Key{Group: ProcessGroup, Name: name} }
func definitionKey(digest string) machine.Key { return machine.Key{Group: "\x00definition" + digest} }

// A trigger names what concerns a process: an event that starts it, or a document that it answers.
type trigger string

func (t trigger) key() machine.Key { return machine.Key{Group: "\x00trigger", Name: string(t)} }

func eventTrigger(eventType string) trigger { return trigger("event " + eventType) }

// answerTrigger has no party where a task answers anyone.
func answerTrigger(code pip.Code, from agreement.Party) trigger {
	return trigger(fmt.Sprintf("answer %s %s", code, from))
}

func triggers(d *plan.Definition) (all []trigger) {
	if d.Start != nil && d.Start.Event != nil {
		all = append(all, eventTrigger(d.Start.Event.Type))
	}
	for t := range d.Walk {
		if t.Kind == plan.Answer {
			from, _ := agreement.ParseParty(t.Party.Constant())
			all = append(all, answerTrigger(t.PIP, from))
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (r *Reader) triggered(t trigger) []string {
	if names := loadOpen[[]string](r, t.key()); names != nil {
		return *names
	}
	return nil
}

// A source is a stored definition, or without a machine the hash of some files. A digest leaves out the files' folder,
// which the paths of blocks have, so one party's copy cannot stand for another's.
type source struct {
	Machine
	digest string
}

var compiled, _ = lru.New[source, *plan.Definition](1024) // fails only for a size below 1

// Definition returns a stored definition, or nil.
func (r *Reader) Definition(digest string) *plan.Definition {
	if d, ok := compiled.Get(source{r.Machine, digest}); ok {
		return d
	}
	files := load[[]plan.File](r, definitionKey(digest))
	if files == nil {
		r.fail(fmt.Errorf("%w: definition %s is missing", machine.ErrDamaged, digest))
		return nil
	}
	d, err := plan.Compile(*files)
	if err != nil {
		r.fail(fmt.Errorf("%w: definition %s: %w", machine.ErrDamaged, digest, err))
		return nil
	}
	compiled.Add(source{r.Machine, digest}, d)
	return d
}

// Process returns the versions of a definition, or nil.
func (r *Reader) Process(name string) *Process { return loadOpen[Process](r, processKey(name)) }

// Current returns the definition that starts under a name, or nil.
func (r *Reader) Current(name string) *plan.Definition {
	if p := r.Process(name); p != nil && p.Current != 0 {
		return r.Definition(p.Digests[p.Current-1])
	}
	return nil
}

// compile spares each choice of a pattern, and each part, the compiler.
func compile(files []plan.File) (*plan.Definition, error) {
	var texts []string
	names := 0
	for _, f := range files {
		texts, names = append(texts, fmt.Sprint(len(f.Name), len(f.Text)), f.Name, f.Text), names+len(f.Name)
	}
	if names > maxFileNames {
		return nil, refuse(agreement.CodeLimit, "the names of a definition's files have more than %d bytes", maxFileNames)
	}
	key := source{digest: hash(texts...)}
	if d, ok := compiled.Get(key); ok {
		return d, nil
	}
	d, err := plan.Compile(files)
	if err == nil && !slices.Equal(d.Files, files) {
		// What is stored is what must compile: its text has been tidied, and may have outgrown the limit.
		d, err = plan.Compile(d.Files)
	}
	if err == nil {
		compiled.Add(key, d)
	}
	return d, err
}

// keep stores a definition under its digest alone.
func (s *step) keep(files []plan.File) (*plan.Definition, error) {
	d, err := compile(files)
	if err != nil {
		return nil, err
	}
	if _, known := s.get(definitionKey(d.Digest)); !known {
		s.put(definitionKey(d.Digest), machine.Entry{Value: codec.Encode(&d.Files), Closed: true})
	}
	return d, nil
}

// outdates reports whether a configuration's text is older than a later add or remove, and so must not replace it.
// If no configuration has been recorded, as in release 0.1.0, any text that has been stored before counts as older.
func (p *Process) outdates(digest string) bool {
	return p.Configured == digest || p.Configured == "" && slices.Contains(p.Digests, digest)
}

func (s *step) define(files []plan.File, configured bool) error {
	d, err := s.keep(files)
	if err != nil {
		return err
	}
	p := s.Process(d.Name)
	if p == nil {
		p = &Process{}
	}
	if configured {
		outdated := p.outdates(d.Digest)
		p.Configured = d.Digest
		if outdated {
			s.put(processKey(d.Name), machine.Entry{Value: codec.Encode(p)})
			return nil
		}
	}
	if len(triggers(d)) > maxTriggers {
		return refuse(agreement.CodeLimit, "a process answers at most %d pairs of PIP and party: leave out from, or split it", maxTriggers)
	}
	for _, t := range triggers(d) {
		if names := s.triggered(t); len(names) >= maxTriggered && !slices.Contains(names, d.Name) {
			return refuse(agreement.CodeLimit, "%d processes wait for the %s, which is the limit", maxTriggered, t)
		}
	}
	if !slices.Contains(p.Digests, d.Digest) {
		if len(p.Digests) == maxVersions {
			return refuse(agreement.CodeLimit, "process %s has %d versions, which is the limit: give it a new name", d.Name, maxVersions)
		}
		p.Digests = append(p.Digests, d.Digest)
	}
	if p.Current == 0 {
		p.Since = s.now
	}
	s.retrigger(s.Current(d.Name), false)
	s.retrigger(d, true)
	p.Current = slices.Index(p.Digests, d.Digest) + 1
	s.put(processKey(d.Name), machine.Entry{Value: codec.Encode(p)})
	s.follow(Results)
	s.follow(Conversations)
	return nil
}

func (s *step) remove(name string) error {
	p := s.Process(name)
	if p == nil {
		return refuse(CodeUnknown, "there is no process %.70q", name)
	}
	s.retrigger(s.Current(name), false)
	p.Current = 0
	s.put(processKey(name), machine.Entry{Value: codec.Encode(p)})
	return nil
}

func (s *step) retrigger(d *plan.Definition, add bool) {
	if d == nil {
		return
	}
	for _, t := range triggers(d) {
		names := slices.DeleteFunc(s.triggered(t), func(name string) bool { return name == d.Name })
		if add {
			names = append(names, d.Name)
		}
		slices.Sort(names)
		if len(names) == 0 {
			s.delete(t.key())
		} else {
			s.put(t.key(), machine.Entry{Value: codec.Encode(&names)})
		}
	}
}

package engine

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/pip"
)

// TestTranscripts plays the stories in testdata. "==" begins one, and indented lines belong to the line above.
// A line is an act or a question, and after "=>" what must come of it, where "..." stands for any text.
// An act without "=>" must not be refused. After each story nothing may be left open.
func TestTranscripts(t *testing.T) {
	names, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(names) == 0 {
		t.Fatal("no transcripts", err)
	}
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, one := range strings.Split("\n"+string(text), "\n== ")[1:] {
			title, body, _ := strings.Cut(one, "\n")
			t.Run(title, func(t *testing.T) {
				s := &story{world: newWorld(t), ref: usual}
				s.at = s.party("a")
				for line := range strings.SplitSeq(strings.ReplaceAll(body, "\n  ", "\r"), "\n") {
					s.play(strings.ReplaceAll(line, "\r", "\n"))
				}
				s.finish()
			})
		}
	}
}

// A story is one transcript. Its lines act at one party, and ask about one instance, until a line changes those.
type story struct {
	*world
	at    *party
	ref   Ref
	files []plan.File
	keys  []string
	last  Command // the last answer to a call
	// warning is that of the last signal.
	warning string
}

func (s *story) play(line string) {
	if line == "" || line[0] == '#' {
		return
	}
	line, block, _ := strings.Cut(line, "\n")
	s.Log(line)
	act, want, _ := strings.Cut(line, "=>")
	verb, rest := word(act)
	got, asked := s.ask(verb, rest)
	if !asked {
		if err := s.act(verb, rest, block); err != nil {
			got = fmt.Sprint(store.AsRefused(err).Code, ": ", err)
		}
		s.settle()
	}
	if !matches(got, strings.TrimSpace(want)) {
		s.Fatalf("%s\n got: %s", line, got)
	}
}

func word(s string) (first, rest string) {
	first, rest, _ = strings.Cut(strings.TrimSpace(s), " ")
	return first, strings.TrimSpace(rest)
}

func matches(got, want string) bool {
	head, tail, open := strings.Cut(want, "...")
	got, ok := strings.CutPrefix(got, head)
	for i := 0; ok && open && i <= len(got); i++ {
		if matches(got[i:], tail) {
			return true
		}
	}
	return ok && got == "" && !open
}

func (s *story) ask(verb, rest string) (answer string, asked bool) {
	var all []string
	r := s.at.read()
	switch first, second := word(rest); verb {
	case "":
		return summary(s.at.view(s.ref)), true
	case "awaiting":
		return s.at.view(s.ref).Awaiting, true
	case "task":
		tasks := s.at.view(s.ref).Tasks
		return string(jsondata.Marshal(tasks[slices.IndexFunc(tasks, func(n Node) bool { return n.Name == first })])), true
	case "calls", "keys", "due":
		for _, c := range s.calls() {
			if !slices.Contains(s.keys, c.Key) {
				s.keys = append(s.keys, c.Key)
			}
			all = append(all, strings.TrimSpace(c.Handler+" "+map[string]string{
				"calls": string(c.Input), "keys": fmt.Sprint("key ", slices.Index(s.keys, c.Key)+1, " attempt ", c.Attempt),
				"due": c.entry.Entry.Due.Format("15:04"),
			}[verb]))
		}
	case "object":
		kind, id, _ := strings.Cut(first, "/")
		return cmp.Or(string(objectstore.Get(r, objectstore.Ref{Type: kind, ID: id}).SeenBy(second)), "none"), true
	case "events":
		s.check(s.at.State.Feed(eventlog.FeedEvents, 0, func(_ uint64, c machine.Change) bool {
			e := eventlog.Get(r, c.Key)
			all = append(all, strings.TrimSpace(fmt.Sprint(e.Type, " ", e.Key, " ", string(e.Data))))
			return true
		}))
	case "refusals":
		s.check(s.at.State.Feed(deadletter.Feed, 0, func(_ uint64, c machine.Change) bool {
			var kept agreement.Refusal
			s.check(json.Unmarshal(c.Entry.Value, &kept))
			all = append(all, string(kept.Code))
			return true
		}))
	case "sent": // whether any message between engines has had this text
		return map[bool]string{true: "yes", false: "no"}[strings.Contains(string(s.sent), rest)], true
	case "incidents":
		for _, one := range r.Frame(s.ref.Key()).Incidents() {
			all = append(all, cmp.Or(one.Task, ".")+": "+one.Reason)
		}
	case "history": // of one task, or of all
		for _, record := range s.at.history(s.ref) {
			if first == "" || first == cmp.Or(record.Task, ".") {
				all = append(all, describeRecord(record))
			}
		}
	case "remembered": // whether the last command was a cancellation that waits for its instance
		return fmt.Sprint(r.Receipt(fmt.Sprint(s.at.ops)).Remembered), true
	case "receipt": // of the last command
		receipt := r.Receipt(fmt.Sprint(s.at.ops))
		return cmp.Or(map[bool]string{true: "repeat"}[receipt.Repeat], receipt.Warning, "none"), true
	case "began":
		return s.at.view(s.ref).Began.Format("15:04"), true
	case "warning":
		return cmp.Or(s.warning, "none"), true
	case "observed":
		all = s.at.observed
	default:
		return "", false
	}
	return cmp.Or(strings.Join(all, ", "), "none"), true
}

// describeRecord gives "x 2.1 began [7] by ann" for the first attempt of the second round. It leaves out "1.1".
func describeRecord(r Record) string {
	words := []string{r.Task}
	if r.Round > 1 || r.Attempt > 1 {
		words = append(words, fmt.Sprint(r.Round, ".", r.Attempt))
	}
	words = append(words, string(r.What))
	if r.Detail != "" {
		words = append(words, "["+r.Detail+"]")
	}
	if r.By != "" {
		words = append(words, "by", r.By)
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

type openCall struct {
	Call
	entry machine.Change
}

func (s *story) calls() (calls []openCall) {
	for _, c := range s.at.entries() {
		if strings.HasPrefix(c.Entry.Work.Kind, WorkCall) {
			calls = append(calls, openCall{callOf(s.at.read().WorkItem(c.Key, c.Entry.Work), c.Entry.Work.Kind), c})
		}
	}
	return calls
}

func (s *story) act(verb, rest, block string) error {
	p := s.at
	switch first, second := word(rest); verb {
	case "at":
		s.at = s.party(agreement.Party(first))
	case "see": // ID PROCESS FROM
		process, from := word(second)
		s.ref = Ref{ID: first, Process: cmp.Or(process, "p"), From: agreement.Party(from)}
	case "part": // the only one that is open here
		for _, c := range p.entries() {
			if ref, outermost := RefOf(c.Key); outermost && ref.Part != "" {
				s.ref = ref
			}
		}
	case "file":
		s.files = append(s.files, plan.File{Name: first, Text: block})
	case "pattern":
		s.patterns[string(p.Party)+" "+first] = "process: " + first + "\n" + block
	case "define", "run", "spread":
		return s.define(verb, rest, block)
	case "start":
		return p.command(Command{Start: &Start{Ref: s.ref, Input: data(rest)}})
	case "cancel":
		return p.command(Command{Cancel: &Cancel{Ref: s.ref, Reason: rest}})
	case "repair": // VERB TASK DATA, where the verb open is a retry that opens a gate, and VERB:KEY gives a key
		task, value := word(second)
		do, key, _ := strings.Cut(first, ":")
		repair := Repair{Ref: s.ref, Verb: RepairVerb(do), Task: task, Data: data(value), Key: key}
		if do == "open" {
			repair.Verb, repair.OpenGate = Retry, true
		}
		return p.command(Command{Repair: &repair})
	case "fail-first": // the first handler of a list
		s.answer(first, Answer{Failure: second, NoEffect: true})
	case "migrate": // VERSION
		version, err := strconv.Atoi(cmp.Or(first, "0"))
		s.check(err)
		return p.command(Command{Migrate: &Migration{Ref: s.ref, Version: version}})
	case "done", "fail", "fault":
		s.answer(first,
			map[string]Answer{"done": {Output: data(second)}, "fail": {Failure: second}, "fault": {Fault: second}}[verb])
	case "again":
		p.input("", s.last.Encode())
	case "person": // NAME ACT TASK DATA
		act, rest := word(second)
		task, value := word(rest)
		name, force := strings.CutSuffix(first, "!")
		return p.command(Command{Person: &PersonCommand{Ref: s.ref, Task: task, Act: Act(act), Name: name, Data: data(value),
			Force: force}})
	case "post":
		p.input(ns.Event(string(p.Party)), []byte(rest))
	case "signal":
		return s.signal(rest)
	case "burst": // of other instances' messages, which puts later ones off for a duration
		_, err := p.Append(s.now, burstSubject, jsondata.Marshal(rest))
		s.check(err)
	case "link":
		p.input(ns.Link(string(p.Party), first), []byte(second))
	case "do":
		var c Command
		s.check(json.Unmarshal([]byte(rest), &c))
		return p.command(c)
	case "put", "delete", "lock", "publish", "discard": // TRANSACTION OBJECT VALUE
		name, value := word(second)
		kind, id, _ := strings.Cut(name, "/")
		return p.command(Command{Object: &ObjectCommand{Verb: ObjectVerb(verb), Transaction: strings.Trim(first, "-"),
			Object: objectstore.Ref{Type: kind, ID: id}, Value: data(value)}})
	case "request", "result": // PIP INITIATOR RESPONDER, and a document or a failure
		from, rest := word(second)
		to, rest := word(rest)
		if c := (Conversation{s.ref.ID, pip.Code(first), agreement.Party(from), agreement.Party(to)}); verb == "request" {
			s.request(c, data(rest))
		} else {
			s.endConversation(c, rest)
		}
	case "outcome":
		s.announced(s.hub.Append(s.now, ns.Outcome(first), []byte(second)))
	case "wait", "skip":
		d, err := duration.Parse(rest)
		s.check(err)
		if verb == "wait" {
			s.wait(d)
		} else { // no engine runs meanwhile
			s.now = s.now.Add(d)
		}
	case "links":
		s.steer(rest)
	case "hub":
		s.hubAway, s.hubFaulty = rest == "away", rest == "faulty"
		if rest == "restored" { // from an empty backup
			s.hub = machine.NewMemory(decide.Machine{})
		}
	case "feeds":
		p.feedsLag = rest == "lag"
	case "refuses":
		p.refuses = rest
	default:
		s.Fatalf("unknown act %q", verb)
	}
	return nil
}

// define stores a definition. The verb define takes its name, run also starts it with an input, and spread starts it at sites.
func (s *story) define(verb, rest, block string) error {
	start, name, parties := Start{Ref: s.ref}, "p", []agreement.Party{s.at.Party}
	switch verb {
	case "define":
		name = cmp.Or(rest, name)
	case "run":
		start.Input = data(rest)
	default:
		s.check(json.Unmarshal([]byte(rest), &start.Sites))
		parties = []agreement.Party{"a", "b", "c"}
	}
	c := definition("process: " + name + "\n" + block)
	c.Define = append(c.Define, s.files...)
	for _, name := range parties {
		if err := s.party(name).command(c); err != nil || verb == "define" {
			return err
		}
	}
	return s.at.command(Command{Start: &start})
}

// signal posts an event for one party's instances, as package process does.
func (s *story) signal(text string) error {
	e, err := eventlog.Parse(data(text))
	s.check(cmp.Or(err, e.Check()))
	group, err := s.at.State.Group(e.Key)
	s.check(err)
	c := Command{Post: &e}
	s.warning, err = s.at.read().Restrict(&c, group)
	if err != nil {
		return err
	}
	return s.at.command(c)
}

func (s *story) answer(handler string, a Answer) {
	for _, c := range s.calls() {
		if c.Handler == handler {
			s.last = a.For(c.entry.Key, c.entry.Entry.Work)
			s.at.input("", s.last.Encode())
			return
		}
	}
	s.Fatalf("%s is not called at %s", handler, s.at.Party)
}

// steer holds the messages between engines, lets them flow or be shuffled, or delivers those "FROM TO".
func (s *story) steer(how string) {
	from, to := word(how)
	s.held = how != "flow" && how != "shuffle"
	if how == "shuffle" {
		s.shuffle = rand.New(rand.NewPCG(1, 2))
	}
	for _, l := range slices.Clone(s.links) {
		if l.Subject == ns.Link(to, from) {
			s.deliver(l) // and once more when they flow
		}
	}
}

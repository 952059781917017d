package process

import (
	"math"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/engine"
	"github.com/synservice/synservice/queues/machine"
)

// These bound what one page of a search looks at. Open entries are in memory, and ended ones are read from the broker.
const (
	maxOpenScan  = 25_000
	maxEndedScan = 1000
)

// A Query selects instances. An empty field selects all.
type Query struct {
	// IDPart is contained in the id, in any letter case.
	IDPart  string
	Process string
	State   State
}

func (q Query) admits(ref engine.Ref) bool {
	return (q.Process == "" || q.Process == ref.Process) && (q.IDPart == "" || strings.Contains(strings.ToLower(ref.ID), strings.ToLower(q.IDPart)))
}

// A Page is a part of a search. It may be empty although there is more.
type Page struct {
	Instances []*Instance
	// Next is where the search goes on, and is empty at its end.
	Next string
}

// A Browser reads what this replica has seen so far. It does not wait to catch up, so it may be a moment behind.
type Browser Engine

// Browser is for pages that are shown often, and also while the hub is away.
func (e *Engine) Browser() *Browser { return (*Browser)(e) }

func (b *Browser) read() (*engine.Reader, *machine.State) {
	h := (*Engine)(b).host()
	return h.Peek(), h.Runner().State()
}

// Any reports whether the party has ever had an instance.
func (b *Browser) Any() bool {
	_, state := b.read()
	for c := range state.Snapshot(engine.FirstInstance) {
		if _, outermost := engine.RefOf(c.Key); outermost {
			return true
		}
	}
	return state.FeedLength(engine.FeedEnded) > 0
}

// Find is [Engine.Find] for an id in its canonical form.
func (b *Browser) Find(id string) ([]*Instance, error) {
	r, state := b.read()
	return find(r, state, id)
}

// Running is a page of [Engine.Running]. from is empty, or the Next of the page before.
func (b *Browser) Running(q Query, from string, limit int) (page Page, err error) {
	r, state := b.read()
	first, scanned := engine.FirstInstance, 0
	if name, id, ok := strings.Cut(from, " "); ok {
		first = machine.Key{Group: id, Name: name}
	}
	for c := range state.Snapshot(first) {
		ref, outermost := engine.RefOf(c.Key)
		if !outermost {
			continue
		}
		matches := q.admits(ref) && (q.State == "" || q.State == openState(c.Entry))
		if scanned++; scanned > maxOpenScan || matches && len(page.Instances) == limit {
			page.Next = c.Key.Name + " " + c.Key.Group
			break
		}
		if matches {
			instance, err := view(r, c.Key, 2)
			if err != nil {
				return page, err
			}
			page.Instances = append(page.Instances, instance)
		}
	}
	return page, nil
}

// openState costs far less than a view.
func openState(entry machine.Entry) State {
	if engine.AtRest(entry) {
		return Stuck
	}
	return Executing
}

// Ended is a page of [Engine.Ended]. from is empty, or the Next of the page before.
func (b *Browser) Ended(q Query, from string, limit int) (page Page, err error) {
	r, state := b.read()
	last, scanned := uint64(math.MaxUint64), 0
	if n, err := strconv.ParseUint(from, 10, 64); err == nil {
		last = n
	}
	failed := state.FeedBack(engine.FeedEnded, last, func(number uint64, c machine.Change) bool {
		var instance *Instance
		if ref, _ := engine.RefOf(c.Key); q.admits(ref) {
			if instance, err = view(r, c.Key, 0); err != nil {
				return false
			}
		}
		matches := instance != nil && (q.State == "" || q.State == instance.State)
		if scanned++; scanned > maxEndedScan || matches && len(page.Instances) == limit {
			page.Next = strconv.FormatUint(number, 10)
		} else if matches {
			page.Instances = append(page.Instances, instance)
		}
		return page.Next == ""
	})
	if failed != nil {
		return page, failed
	}
	return page, err
}

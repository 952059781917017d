package console

import (
	"math"
	"strconv"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

// These bound what one page of a search looks at. Open entries are in memory, and ended ones are read from the broker.
const (
	maxOpenScan  = 25_000
	maxEndedScan = 1000
)

// A selection selects instances. An empty field selects all.
type selection struct {
	// IDPart is contained in the id, in any letter case.
	IDPart  string
	Process string
	State   process.State
}

func (q selection) admits(ref engine.Ref) bool {
	return (q.Process == "" || q.Process == ref.Process) && (q.IDPart == "" || strings.Contains(strings.ToLower(ref.ID), strings.ToLower(q.IDPart)))
}

// found is a part of a search. It may be empty although there is more.
type found struct {
	Instances []*process.Instance
	// Next is where the search goes on, and is empty at its end.
	Next string
}

// A browser reads what this replica has seen so far, so that pages also come while the hub is away.
type browser struct{ host *host.Host }

func (b *browser) state() *machine.State { return b.host.Runner().State() }

func (b *browser) view(ref engine.Ref) (*process.Instance, error) {
	return (*process.Engine)(b.host).Peek(process.Ref(ref))
}

// Any reports whether the party has ever had an instance.
func (b *browser) Any() bool {
	state := b.state()
	for c := range state.Snapshot(engine.FirstInstance) {
		if _, outermost := engine.RefOf(c.Key); outermost {
			return true
		}
	}
	return state.FeedLength(engine.FeedEnded) > 0
}

// Find returns the instances with an id in its canonical form.
func (b *browser) Find(id string) (all []*process.Instance, err error) {
	group, err := b.state().Group(id)
	for _, c := range group {
		if ref, outermost := engine.RefOf(c.Key); outermost {
			instance, err := b.view(ref)
			if err != nil {
				return nil, err
			}
			all = append(all, instance)
		}
	}
	return all, err
}

// Running is a page of the instances that have not ended. from is empty, or the Next of the page before.
func (b *browser) Running(q selection, from string, limit int) (page found, err error) {
	state := b.state()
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
		scanned++
		if scanned > maxOpenScan || matches && len(page.Instances) == limit {
			page.Next = c.Key.Name + " " + c.Key.Group
			break
		}
		if matches {
			instance, err := b.view(ref)
			if err != nil {
				return page, err
			}
			page.Instances = append(page.Instances, instance)
		}
	}
	return page, nil
}

// openState costs far less than a view.
func openState(entry machine.Entry) process.State {
	if engine.AtRest(entry) {
		return process.Stuck
	}
	return process.Executing
}

// Ended is a page of the others, the latest first. from is empty, or the Next of the page before.
func (b *browser) Ended(q selection, from string, limit int) (page found, err error) {
	state := b.state()
	last, scanned := uint64(math.MaxUint64), 0
	if n, err := strconv.ParseUint(from, 10, 64); err == nil {
		last = n
	}
	failed := state.FeedBack(engine.FeedEnded, last, func(number uint64, c machine.Change) bool {
		var instance *process.Instance
		if ref, _ := engine.RefOf(c.Key); q.admits(ref) {
			if instance, err = b.view(ref); err != nil {
				return false
			}
		}
		matches := instance != nil && (q.State == "" || q.State == instance.State)
		scanned++
		if scanned > maxEndedScan || matches && len(page.Instances) == limit {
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

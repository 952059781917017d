package sim

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/workflow/engine"
)

var (
	callRepeated = newProcessKind("call repeated under its key")
	callLate     = newProcessKind("call that comes after its caller has given up")
	answerLost   = newProcessKind("answer lost after the effect")
	triedAgain   = newProcessKind("effect at a further try")
	effectUndone = newProcessKind("effect undone")
)

// A resource is what a firm's handlers work on. As a good one does, it remembers each key with its answer.
// The handlers undo and commit settle an effect. Any other makes one, or now and then fails.
type resource struct {
	w       *world
	answers map[string]engine.Answer
	effects map[string]*deed // by task: no scene has a loop, or a second instance
}

// A deed is the effect of a task.
type deed struct {
	key string
	// settled is the handler that has settled it.
	settled string
}

func newResource(w *world) *resource {
	return &resource{w, map[string]engine.Answer{}, map[string]*deed{}}
}

// stands reports whether a task has an effect that is not undone.
func (r *resource) stands(task string) bool {
	return r.effects[task] != nil && r.effects[task].settled != "undo"
}

func (r *resource) call(c engine.Call) engine.Answer {
	w := r.w
	if w.bugs.freshKeys && c.Handler != "undo" && c.Handler != "commit" {
		c.Key = fmt.Sprint(c.Key, w.planned)
	}
	if w.fault(2 * w.weather.handlerFault) {
		w.note(callLate, c.Task)
		w.after(w.outage(), func() { r.serve(c) })
		return engine.Answer{Fault: "no answer yet"}
	}
	answer := r.serve(c)
	if !w.fault(w.weather.handlerFault) {
		return answer
	}
	w.note(answerLost, c.Task)
	if w.bugs.faultFails {
		return engine.Answer{Failure: "the connection broke"}
	}
	return engine.Answer{Fault: "the connection broke"}
}

func (r *resource) serve(c engine.Call) engine.Answer {
	answer, known := r.answers[c.Key]
	task := c.Task[strings.LastIndexByte(c.Task, '/')+1:]
	switch e := r.effects[task]; {
	case known:
		r.w.note(callRepeated, task)
	case c.Handler == "undo" || c.Handler == "commit":
		var original struct {
			Key string `json:"key"`
		}
		check(json.Unmarshal(c.Input, &original))
		if e == nil || e.settled != "" || !strings.HasPrefix(e.key, original.Key) {
			repeatsAreSafe.broken("%s of %s, whose effect is %+v", c.Handler, task, e)
		}
		e.settled = c.Handler
		if c.Handler == "undo" {
			r.w.note(effectUndone, task)
		}
	case r.w.oneIn(5):
		answer.Failure = "not this time"
	case e != nil:
		repeatsAreSafe.broken("%s has a second effect", task)
	default:
		r.effects[task] = (&deed{key: c.Key})
		if c.Attempt > 1 {
			r.w.note(triedAgain, task)
		}
	}
	r.answers[c.Key] = answer
	return answer
}

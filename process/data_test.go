package process_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/process"
)

func TestLargeDataOfTheWrongTypeIsRefusedAsSmallDataIs(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{},
		`{process: asks, tasks: {a: {ask: "How many?", returns: {n: int}}}}`,
		"{process: calls, tasks: {a: {call: absent, returns: {n: int}}}}",
		"{process: waits, tasks: {a: {wait: counted, returns: {n: int}}}}",
		"{process: output, incidents: true, returns: {n: int}, tasks: {a: {set: 1}}, output: =input.absent}",
		"{process: fails, input: {n: int}, tasks: {a: {set: =1 / input.n}}}")
	type giver = func(process.Ref, []byte) error
	repair := func(do func(context.Context, process.Repair) (process.Receipt, error), task string) giver {
		return func(ref process.Ref, data []byte) error {
			_, err := do(w.ctx, process.Repair{Ref: ref, Task: task, Data: data})
			return err
		}
	}
	for name, c := range map[string]struct {
		process string
		give    giver
	}{
		"reply": {"asks", func(ref process.Ref, data []byte) error {
			return e.Reply(w.ctx, process.Reply{Ref: ref, Task: "a", Person: "clerk", Act: process.ActComplete, Data: data})
		}},
		"post": {"waits", func(ref process.Ref, data []byte) error {
			return e.Post(w.ctx, process.Event{Type: "counted", Key: ref.ID, Data: data})
		}},
		"signal": {"waits", func(ref process.Ref, data []byte) error {
			_, err := e.Signal(w.ctx, process.Event{Type: "counted", Key: ref.ID, Data: data})
			return err
		}},
		"skip a call":     {"calls", repair(e.Skip, "a")},
		"skip a wait":     {"waits", repair(e.Skip, "a")},
		"give the output": {"output", repair(e.Skip, "")},
		"run again":       {"fails", repair(e.Retry, "")},
	} {
		for _, size := range []int{10, 100_000} {
			ref, pad := w.start(e, c.process, fmt.Sprint(name, size), `{"n":0}`), strings.Repeat("x", size)
			err := c.give(ref, fmt.Appendf(nil, `{"n":"one","pad":%q}`, pad))
			r, ok := errors.AsType[*agreement.Refusal](err)
			if !ok || r.Code != agreement.CodeInvalid || !strings.Contains(r.Message, ".n must be int") {
				t.Errorf("%s, with %d bytes of the wrong type: %v", name, size, err)
			}
			if err := c.give(ref, fmt.Appendf(nil, `{"n":1,"pad":%q}`, pad)); err != nil {
				t.Errorf("%s, with %d bytes of the right type: %v", name, size, err)
			}
		}
	}
}

func TestASkippedWaitGivesTheSameDataWhetherItIsLargeOrWrapped(t *testing.T) {
	w := newWorld(t)
	e := w.open(process.Config{}, "{process: p, tasks: {a: {wait: counted}}, output: =a.output.data}")
	for _, size := range []int{10, 100_000} {
		padded := fmt.Sprintf(`{"pad":%q}`, strings.Repeat("x", size))
		for n, c := range []struct{ given, want string }{
			{padded, padded},
			{`{"data":` + padded + "}", padded},
			{`{"data":{"data":` + padded + "}}", `{"data":` + padded + "}"},
			{`{"data":{"data":1,"k":2},"more":` + padded + "}", `{"data":1,"k":2}`},
		} {
			ref := w.start(e, "p", fmt.Sprint(size, "-", n), "")
			must(e.Skip(w.ctx, process.Repair{Ref: ref, Task: "a", Data: []byte(c.given)}))
			if got := must(e.Resolve(w.ctx, w.ends(e, ref, "done").Output)); string(got) != c.want {
				t.Errorf("%.20s of %d bytes gives %.20s", c.given, size, got)
			}
		}
	}
}

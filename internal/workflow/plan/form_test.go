package plan

import (
	"fmt"
	"testing"
	"time"
)

func TestAFormIgnoresLayoutAndTheBlockInside(t *testing.T) {
	form := func(task string) Form { return compiled(t, tasks("x: "+task)).Root.Tasks[0].Form }
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"{call: h, with: {a: 1, b: two}}", `{with: {b: "two", a: 1}, call: h} # moved`, true},
		{"{tasks: {y: {set: 1}}}", "{tasks: {y: {set: 2}}, output: 3}", true},
		{"{each: [1], call: h}", "{each: [1], call: g}", true},
		{"{answer: {pip: 3A4, response: 1}}", "{answer: {pip: 3A4, response: 2}}", true},
		{"{answer: {pip: 3A4, response: 1}}", "{answer: {pip: 3A9, response: 1}}", false},
		{"{call: h, with: 1}", `{call: h, with: "1"}`, false},
		{"{call: h, with: [1, 2]}", "{call: h, with: [2, 1]}", false},
		{"{call: h, with: {output: 1}}", "{call: h, with: {output: 2}}", false},
	} {
		if got := form(c.a) == form(c.b); got != c.same {
			t.Errorf("%s and %s have the same form: %v", c.a, c.b, got)
		}
	}
}

func TestPausesGrowUpToTheirLimit(t *testing.T) {
	pauses := func(retry string, numbers ...int) (all []time.Duration) {
		task := compiled(t, tasks("x: {call: h, retry: {times: 1000, "+retry+"}}")).Root.Tasks[0]
		for _, n := range numbers {
			all = append(all, task.Pause(n))
		}
		return all
	}
	same(t, "fixed", fmt.Sprint(pauses("after: 1s", 1, 9)), "[1s 1s]")
	same(t, "bounded", fmt.Sprint(pauses("after: 1s, backoff: 1.5, max: 3s", 1, 2, 3, 4)), "[1s 1.5s 2.25s 3s]")
	same(t, "unbounded", fmt.Sprint(pauses("after: 1h, backoff: 100", 1000)), fmt.Sprint([]time.Duration{MaxWait}))
}

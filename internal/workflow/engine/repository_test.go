package engine

import (
	"fmt"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/repository"
)

func TestAConfigurationReplacesADefinitionOnlyWhenItsFileHasChanged(t *testing.T) {
	w := newWorld(t)
	p := w.party("a")
	version := func(n string, configured bool) Command {
		c := definition("{process: p, tasks: {x: {set: " + n + "}}}")
		c.Configured = configured
		return c
	}
	for _, step := range []struct {
		what    string
		command Command
		current int
	}{
		{"release 0.1.0 stores its configuration", version("1", false), 1},
		{"an add", version("2", false), 2},
		{"the first start after the upgrade", version("1", true), 2},
		{"a restart", version("1", true), 2},
		{"an edit", version("3", true), 3},
		{"an edit that goes back", version("1", true), 1},
		{"a remove", Command{Remove: new("p")}, 0},
		{"a restart after the remove", version("1", true), 0},
		{"an edit after the remove", version("2", true), 2},
	} {
		p.do(step.command)
		if got := repository.Get(p.read(), "p").Current; got != step.current {
			t.Fatalf("after %s the version is %d, want %d", step.what, got, step.current)
		}
	}
}

func TestOnlySoManyProcessesStartOnOneTypeOfEvent(t *testing.T) {
	const limit = 64
	p := newWorld(t).party("a")
	process := func(i int) Command {
		return definition(fmt.Sprintf("{process: p%d, start: {event: order}, tasks: {x: {set: 1}}}", i))
	}
	for i := range limit {
		p.do(process(i))
	}
	p.do(process(0))
	p.refusesWith(agreement.CodeLimit, process(limit))
}

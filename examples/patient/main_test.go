package main

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestAllFivePlacementsGiveTheSameResults(t *testing.T) {
	var want strings.Builder
	for _, name := range []string{"highly centralised", "synchronous centralised", "asynchronous centralised", "semi-distributed", "fully distributed"} {
		want.WriteString(name + `
  cold:     done {"admitted":false,"tested":false,"visits":1}
  fracture: done {"admitted":true,"tested":false,"visits":1}
  cough:    done {"admitted":true,"tested":true,"visits":2}
`)
	}
	if got := sandbox.Output(t, func(s *sandbox.Sandbox) { run(s, 0) }); got != want.String() {
		t.Errorf("it printed\n%s", got)
	}
}

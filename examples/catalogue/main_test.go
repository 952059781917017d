package main

import (
	"strings"
	"testing"

	"github.com/synservice/synservice/examples/internal/sandbox"
)

func TestMain(m *testing.M) {
	runIfChild()
	m.Run()
}

func TestTheTotalIsExactWhoeverIsKilled(t *testing.T) {
	got := sandbox.Output(t, catalogue)
	if strings.Count(got, `{"valid":3926,"invalid":74,"total":30759991.15}`) != 4 {
		t.Errorf("the three totals are not all the expected one:\n%s", got)
	}
	for _, choice := range []string{"map-reduce: 4000 items", "audit, at gateway beta", "audit, as streamed-audit/on-workers by alpha", "pipeline: "} {
		if !strings.Contains(got, choice) {
			t.Errorf("%q is not among the choices:\n%s", choice, got)
		}
	}
}

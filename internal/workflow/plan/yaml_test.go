package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/workflow/plan"
)

func TestALookalikeInADefinitionIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"\u2003   when: true":  "replace the no-break or invisible space",
		"\u3000\u3000b: {}":    "replace the no-break or invisible space",
		"    wh\u00aden: true": "remove the invisible character",
		"    timeout： 1s\n#\n": "replace the full-width",
	} {
		_, err := plan.Compile([]plan.File{{Name: "p.yaml", Text: "process: p\ntasks:\n  a:\n    call: x\n" + line}})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "p.yaml:5: ") || !strings.Contains(got, want) {
			t.Errorf("%q gave %v, want %s", line, err, want)
		}
	}
}

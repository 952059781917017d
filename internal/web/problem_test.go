package web

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
)

func TestErrorsAreMappedToProblems(t *testing.T) {
	errGone := errors.New("it is gone")
	m := ErrorMap{
		Statuses:  map[agreement.Code]int{agreement.CodeLimit: 429},
		Sentinels: map[error]Problem{errGone: {Status: 404, Code: "unknown", Detail: ": look elsewhere"}},
		FaultHint: ": repeat it",
	}
	refusal := func(code agreement.Code) error {
		return fmt.Errorf("wrapped: %w", &agreement.Refusal{Code: code, Message: "no"})
	}
	for err, want := range map[error]string{
		refusal(agreement.CodeMalformed):    "400 malformed no",
		refusal(agreement.CodeForbidden):    "403 forbidden no",
		refusal(agreement.CodeConflict):     "409 conflict no",
		refusal(agreement.CodeLimit):        "429 limit no",
		refusal(agreement.CodeUnknownField): "422 unknown-field no",
		Invalid(errGone):                    "422 invalid it is gone",
		fmt.Errorf("PO-1: %w", errGone):     "404 unknown PO-1: it is gone: look elsewhere",
		errors.New("no broker"):             "503 unavailable no broker: repeat it",
	} {
		p, ok := errors.AsType[*Problem](m.Problem(err))
		if !ok || fmt.Sprintf("%d %s %s", p.Status, p.Code, p.Detail) != want {
			t.Errorf("%v becomes %#v, want %s", err, p, want)
		}
	}
	if err := m.Problem(nil); err != nil {
		t.Errorf("no error becomes %v", err)
	}
}

func TestAWaitIsCappedAndNeverNegative(t *testing.T) {
	for value, want := range map[string]time.Duration{"": 0, "PT30S": 30 * time.Second, "5m": maxWait, "5m1s": maxWait} {
		if got, err := ParseWait(value); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", value, got, err, want)
		}
	}
	for _, value := range []string{"-1s", "soon"} {
		if _, err := ParseWait(value); !errors.As(err, new(*Problem)) {
			t.Errorf("%q gives %v, want a problem", value, err)
		}
	}
}

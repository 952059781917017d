package engine

import (
	"cmp"
	"fmt"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

// maxRules and maxCondition let the timeout handler fit one entry.
const (
	maxRules     = 64
	maxCondition = 4096
)

// A TimeoutRule is one rule of the party's timeout handler. The first whose condition holds decides.
type TimeoutRule struct {
	If string `json:"if,omitzero" cbor:"1,keyasint"`
	Do string `json:"do" cbor:"2,keyasint"`
}

var (
	rulesKey = machine.Key{Group: "\x00timeouts"}
	choices  = map[string]forcedEnd{"retry": forcedRetry, "ignore": forcedIgnore, "abort": forcedAbort}
	ruleEnv  = expr.NewEnv(map[string]*expr.Type{
		"process": expr.String, "task": expr.String, "retries": expr.Int, "id": expr.String, "input": nil,
	})
	conditions, _ = lru.New[string, *expr.Expr](4 * maxRules) // fails only for a size below 1
)

// Check validates a rule.
func (t TimeoutRule) Check() error {
	if len(t.If) > maxCondition {
		return fmt.Errorf("a rule's condition has at most %d bytes", maxCondition)
	}
	_, err := t.condition()
	if err == nil && choices[t.Do] == 0 {
		err = fmt.Errorf("%.40q is not what a timeout handler can do: use retry, ignore or abort", t.Do)
	}
	return err
}

func (t TimeoutRule) condition() (*expr.Expr, error) {
	source := cmp.Or(strings.TrimPrefix(strings.TrimSpace(t.If), "="), "true")
	if x, ok := conditions.Get(source); ok {
		return x, nil
	}
	x, err := ruleEnv.Compile(source)
	if err == nil {
		err = expr.Boolean.Accepts("the condition", x.Type)
	}
	if err == nil {
		conditions.Add(source, x)
	}
	return x, err
}

// Timeouts returns the stored rules.
func (r *Reader) Timeouts() []TimeoutRule {
	return *cmp.Or(store.LoadOpen[[]TimeoutRule](r, rulesKey), new([]TimeoutRule))
}

func (s *step) setTimeouts(rules []TimeoutRule) error {
	if len(rules) > maxRules {
		return store.Refuse(agreement.CodeLimit, "a timeout handler has at most %d rules", maxRules)
	}
	for _, rule := range rules {
		if err := rule.Check(); err != nil {
			return err
		}
	}
	store.PutOpen(s, rulesKey, &rules)
	return nil
}

// timeOut acts on a task's deadline. The timeout handler is asked only if no retry is left, and no gate names the timeout.
func (r *run) timeOut(t *plan.Task) {
	state, choice := &r.Tasks[t.Index], forcedTimeout
	if state.Retries < t.Retries {
		choice = forcedRetry
	} else if !t.TimeoutCaught {
		choice = r.askTimeoutHandler(t)
	}
	if choice == forcedRetry && t.Kind == plan.Call && r.timeoutError(t) != nil {
		choice = forcedTimeout // a further attempt could not begin, and would hide that this one is in doubt
	}
	if choice == forcedRetry && t.Kind == plan.Call {
		// Its effect is unknown, so it is called again under the same key, and without a pause in which it could be dropped.
		r.recordTask(t, retrying, "timeout")
		state.Retries++
		r.beginTry(t)
		return
	}
	r.force(t, choice, "timeout")
	if root := r.Ref().Key(); choice == forcedAbort && root != r.Key {
		r.send(root, message{Kind: msgCancel, Reason: r.path(t.Index) + ": timeout"})
	}
}

func (f *Frame) timeoutError(t *plan.Task) error {
	_, err := f.duration(t.Timeout)
	return err
}

func (r *run) askTimeoutHandler(t *plan.Task) forcedEnd {
	own := map[string]expr.Value{
		"process": expr.Text(r.Ref().Process), "task": expr.Text(t.Name), "retries": expr.Integer(r.Tasks[t.Index].Retries),
	}
	for _, rule := range r.Timeouts() {
		condition, err := rule.condition()
		if err != nil {
			r.Fail(err)
			break
		}
		if holds(condition, own, r.vars) {
			return choices[rule.Do]
		}
	}
	return forcedTimeout
}

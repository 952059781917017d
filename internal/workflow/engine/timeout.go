package engine

import (
	"fmt"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// maxRules and maxCondition keep the handler to one entry.
const (
	maxRules     = 64
	maxCondition = 4096
)

// A TimeoutRule is one line of the timeout handler. The first whose condition holds decides.
type TimeoutRule struct {
	If string `json:"if,omitzero" cbor:"1,keyasint"`
	Do string `json:"do" cbor:"2,keyasint"`
}

var (
	rulesKey = machine.Key{Group: "\x00timeouts"}
	choices  = map[string]doom{"retry": retried, "ignore": ignored, "abort": aborted}
	ruleEnv  = expr.NewEnv(map[string]*expr.Type{"process": expr.String, "task": expr.String, "retries": expr.Int, "id": expr.String, "input": nil})

	conditions, _ = lru.New[string, *expr.Expr](4 * maxRules) // fails only for a size below 1
)

// Check says what is wrong with a rule.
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
	source := strings.TrimPrefix(strings.TrimSpace(t.If), "=")
	if source == "" {
		source = "true"
	}
	x, ok := conditions.Get(source)
	if ok {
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
	if rules := loadOpen[[]TimeoutRule](r, rulesKey); rules != nil {
		return *rules
	}
	return nil
}

func (s *step) setTimeouts(rules []TimeoutRule) error {
	if len(rules) > maxRules {
		return refuse(agreement.CodeLimit, "a timeout handler has at most %d rules", maxRules)
	}
	for _, rule := range rules {
		if err := rule.Check(); err != nil {
			return err
		}
	}
	s.put(rulesKey, machine.Entry{Value: codec.Encode(&rules)})
	return nil
}

// timeOut acts on a deadline. Where a gate names the timeout, the definition has its own plan for it.
func (r *run) timeOut(t *plan.Task) {
	state, choice := &r.Tasks[t.Index], timedOut
	if state.Retries < t.Retries {
		choice = retried
	} else if !t.TimeoutCaught {
		choice = r.askTimeoutHandler(t)
	}
	if choice == retried && t.Kind == plan.Call {
		// Its effect is unknown, so it is called again under the same key, and without a pause in which it could be dropped.
		state.Retries++
		r.beginTask(t)
		return
	}
	r.force(t, choice, "timeout")
	if root := r.Ref().Key(); choice == aborted && root != r.Key {
		r.send(root, note{Kind: noteCancel, Reason: r.path(t.Index) + ": timeout"})
	}
}

func (r *run) askTimeoutHandler(t *plan.Task) doom {
	own := map[string]expr.Value{"process": expr.Text(r.Ref().Process), "task": expr.Text(t.Name), "retries": expr.Whole(r.Tasks[t.Index].Retries)}
	for _, rule := range r.Timeouts() {
		condition, err := rule.condition()
		r.Reader.fail(err)
		if err != nil {
			break
		}
		if holds, _ := condition.Holds(func(name string) expr.Value {
			if value := own[name]; value != nil {
				return value
			}
			return r.vars(name)
		}); holds {
			return choices[rule.Do]
		}
	}
	return timedOut
}

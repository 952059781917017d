package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/process"
)

// repairWait bounds the wait for the hub.
const repairWait = 15 * time.Second

// migration is the route whose roles also hold for that button of the form.
const migration = "POST /v1/instance/migrate"

// repairs is the form on an instance's page.
type repairs struct {
	pages.Form
	// Tasks are the paths to choose from, those with an incident first. Waits are those that have taken an event.
	Tasks, Waits []string
	// Seen is the length of the history that the page shows. It keeps a form that is sent twice from acting twice.
	Seen int
	// Newer is the current version, if the instance has an older one.
	Newer int
	// ClosedGate means that a task's incident is a gate that cannot be computed.
	ClosedGate bool
}

func (s instanceStore) repairsOf(r *http.Request, i *process.Instance, rows []taskRow, seen int) repairs {
	user := web.UserOf(r.Context())
	if !user.May("POST /process") {
		return repairs{}
	}
	form := repairs{Form: pages.FormOf(r), Seen: seen}
	if p := repository.Get(s.host.Peek(), i.Process); p != nil && p.Current > i.Version && user.May(migration) {
		form.Newer = p.Current
	}
	for _, incident := range i.Incidents {
		form.Tasks = append(form.Tasks, cmp.Or(incident.Task, "."))
		form.ClosedGate = form.ClosedGate || incident.Task != "" && strings.HasPrefix(incident.Reason, engine.GateFault)
	}
	if i.State == process.Failed {
		form.Tasks = []string{"."}
	}
	for _, t := range rows {
		if t.State == process.Initial || t.Path == "" || slices.Contains(form.Tasks, t.Path) {
			continue
		}
		form.Tasks = append(form.Tasks, t.Path)
		if t.Kind == string(plan.Wait) && t.Output != nil {
			form.Waits = append(form.Waits, t.Path)
		}
	}
	return form
}

func (s instanceStore) repair(_ party, ctx context.Context, r *http.Request) (next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, repairWait)
	defer cancel()
	e, get := s.engine(), r.PostFormValue
	repair := process.Repair{Ref: wanted(r), Task: get("task"), Data: []byte(get("data")), Reason: get("reason")}
	repair.Key = strings.Join([]string{"console", get("seen"), get("do"), repair.Task, get("wait"), get("data")}, "\n")
	switch get("do") {
	case "retry", "open-gate":
		repair.OpenGate = get("do") == "open-gate"
		_, err = e.Retry(ctx, repair)
	case "skip":
		_, err = e.Skip(ctx, repair)
	case "discard":
		repair.Task, repair.Data = get("wait"), nil
		_, err = e.Discard(ctx, repair)
	case "migrate":
		if user := web.UserOf(ctx); !user.May(migration) {
			return "", user.Forbidden()
		}
		var move process.Move
		to, _ := strconv.Atoi(get("version"))
		move, err = e.Migrate(ctx, process.Migration{Ref: repair.Ref, To: to})
		if move.Refusal != "" {
			err = host.Refuse(agreement.CodeConflict, "It cannot move to version %d: %s", move.New, move.Refusal)
		}
	default:
		err = host.Refuse(agreement.CodeInvalid, "Choose what to do.")
	}
	if errors.Is(err, process.ErrUnknown) {
		err = pages.NotFound(err.Error())
	}
	return r.URL.RequestURI(), err
}

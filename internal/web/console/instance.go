package console

import (
	"net/http"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/process"
)

type instancePage struct {
	*process.Instance
	// The style sheet shows the drawing that suits the screen.
	Wide, Narrow graph
	Rows         []taskRow
	// These have the same id.
	Conversations table[*conversation.Conversation]
	Others        table[*process.Instance]
}

// Long reports whether what the instance waits for would push the drawing off a small screen.
// Why one is stuck matters more than that.
func (p instancePage) Long() bool { return p.State != process.Stuck && brief(p.Awaiting) != p.Awaiting }

// A taskRow is a task in words.
type taskRow struct {
	process.Task
	// Within names the compound tasks around it, from the outermost.
	Within []string
}

func taskRows(tasks []process.Task, within []string) (rows []taskRow) {
	for _, t := range tasks {
		rows = append(rows, taskRow{t, within})
		rows = append(rows, taskRows(t.Tasks, append(slices.Clip(within), t.Name))...)
	}
	return rows
}

func (p partner) readInstance(r *http.Request, _ *trust.Member) (_ string, page instancePage, err error) {
	want := process.Ref{ID: r.FormValue("id"), Process: r.FormValue("process"), From: agreement.Party(r.FormValue("from")), Part: r.FormValue("part")}
	unknown := mistake{http.StatusNotFound, "There is no such instance."}
	if _, err := agreement.ParseID(want.ID); err != nil {
		return "", page, unknown
	}
	found, err := p.instancesWith(want.ID)
	if err != nil {
		return "", page, err
	}
	for _, i := range found {
		if i.Ref == want {
			page.Instance = i
		} else {
			page.Others.Rows = append(page.Others.Rows, i)
		}
	}
	if page.Instance == nil {
		return "", page, unknown
	}
	page.Wide, page.Narrow, page.Rows = drawTasks(page.Tasks, wide), drawTasks(page.Tasks, narrow), taskRows(page.Tasks, nil)
	page.Conversations.Rows, err = p.ledger.Find(want.ID)
	return want.ID, page, err
}

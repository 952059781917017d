// Package console is a party's web pages: it adds processes to the shared pages for conversations.
package console

import (
	"cmp"
	"embed"
	"html/template"
	"net/http"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/attention"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

//go:embed templates
var templates embed.FS

var functions = template.FuncMap{"stateClass": stateClass}

type party = pages.Party[*process.Instance]

// Register adds the console at /.
func Register(mux *http.ServeMux, engine *host.Host, clerk *web.Clerk, access web.Access) *pages.Site[party] {
	store := instanceStore{engine}
	ledger := engine.Manager().Ledger
	site := party{
		Name: engine.Party(), Ledger: ledger, Catalogue: clerk.Catalogue, Clerk: clerk, Instances: store.byID,
		Attention: func() ([]conversation.Notice, error) { return attention.List(ledger, engine) },
	}.Register(mux, access)
	site.Templates, site.Functions = templates, functions
	shared := site.Navigation
	site.Navigation = func(user agreement.Party) pages.Navigation {
		n := shared(user)
		if store.everUsed() { // a party without processes need not learn of them
			n.Links = append(n.Links, pages.Link{Path: "/processes", Label: "Processes"})
		}
		return n
	}
	pages.Handle(site, "/processes?id&process&state&page", "instances", store.search)
	pages.HandleForm(site, "/process?id&process&from&part", "instance", store.read, store.repair)
	return site
}

// stateClass is the CSS class that colours the state of an instance or a task.
func stateClass(s process.State) string {
	switch s {
	case process.Done, process.Committed:
		return "success"
	case process.Executing, process.Prepared:
		return "open"
	case process.Initial:
		return "idle"
	}
	return "failure"
}

type instancePage struct {
	*process.Instance
	// The style sheet shows the drawing that suits the screen.
	Wide, Narrow graph
	Rows         []taskRow
	// These have the same id.
	Conversations pages.Table[*conversation.Conversation]
	Others        pages.Table[*process.Instance]

	// History has the latest records, and Earlier counts the others.
	History []process.Record
	Earlier int
	Repairs repairs
}

// Long reports whether the text of what the instance waits for must be clipped, or it would push the drawing off a small
// screen. That of a stuck or held instance is never clipped, since it matters more than the drawing.
func (p instancePage) Long() bool {
	return p.State != process.Stuck && p.State != process.Held && pages.Clip(p.Awaiting) != p.Awaiting
}

// A taskRow is a row of the table of tasks.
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

func (s instanceStore) read(p party, r *http.Request) (_ string, page instancePage, _ error) {
	const unknown pages.NotFound = "There is no such instance."
	want := wanted(r)
	if _, err := agreement.ParseID(want.ID); err != nil {
		return "", page, unknown
	}
	found, err := s.find(want.ID)
	i := slices.IndexFunc(found, func(i *process.Instance) bool { return i.Ref == want })
	if err != nil || i < 0 {
		return "", page, cmp.Or[error](err, unknown)
	}
	page.Instance = found[i]
	page.Others.Rows = slices.Delete(found, i, i+1)
	page.Wide, page.Narrow, page.Rows = drawTasks(page.Tasks, wide), drawTasks(page.Tasks, narrow), taskRows(page.Tasks, nil)
	history, err := s.engine().PeekHistory(want)
	if err != nil {
		return "", page, err
	}
	page.Earlier = max(len(history)-maxRecords, 0)
	page.History, page.Repairs = history[page.Earlier:], s.repairsOf(r, page.Instance, page.Rows, len(history))
	page.Conversations.Rows, err = p.Ledger.Find(want.ID)
	return want.ID, page, err
}

// maxRecords bounds the history on a page.
const maxRecords = 500

func wanted(r *http.Request) process.Ref {
	get := r.URL.Query().Get
	return process.Ref{ID: get("id"), Process: get("process"), From: agreement.Party(get("from")), Part: get("part")}
}

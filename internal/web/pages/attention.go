package pages

import (
	"cmp"
	"context"
	"net/http"

	"github.com/synservice/synservice/conversation"
)

// maxNoticeRows is how many entries of one cause are shown. Dismissing some brings up the next.
const maxNoticeRows = 100

var causeTitles = map[conversation.Cause]string{
	conversation.CauseConflict:     "Conflicts after a restore",
	conversation.CauseKeyChanged:   "Sealing keys that have changed",
	conversation.CauseAwaitsAnswer: "Awaiting our answer",
	conversation.CauseNearlyDue:    "Nearly due",
	conversation.CauseFault:        "A handler keeps faulting",
	conversation.CauseIncident:     "Processes that wait for a repair",
	conversation.CauseStuck:        "Stuck processes",
	conversation.CauseLate:         "Answered after the result",
	conversation.CauseUnanswered:   "Sent, and never answered",
	conversation.CauseBridge:       "The bridge's connections and certificates",
	conversation.CauseFailed:       "Failed, and not retried",
	conversation.CauseDuplicate:    "Duplicates",
	conversation.CauseNotTaken:     "Files that were not taken",
}

type attentionPage struct {
	Groups     []noticeGroup
	Form       Form
	CanDismiss bool
	Title      string
}

type noticeGroup struct {
	Title string
	Rows  []conversation.Notice
	Count int
}

func (p Party[I]) attention(r *http.Request) (string, attentionPage, error) {
	page := attentionPage{Form: FormOf(r), CanDismiss: p.clerkFor(r, "POST "+r.URL.Path) != nil, Title: "Attention"}
	if r.URL.Path == InboxPath {
		page.Title = "Inbox"
	}
	list := p.Attention
	if list == nil {
		list = func() ([]conversation.Notice, error) { return p.Ledger.Attention() }
	}
	notices, err := list()
	for i, n := range notices {
		if i == 0 || n.Cause != notices[i-1].Cause {
			page.Groups = append(page.Groups, noticeGroup{Title: cmp.Or(causeTitles[n.Cause], string(n.Cause))})
		}
		g := &page.Groups[len(page.Groups)-1]
		g.Count++
		if g.Count <= maxNoticeRows {
			g.Rows = append(g.Rows, n)
		}
	}
	return page.Title, page, err
}

func (p Party[I]) dismiss(ctx context.Context, r *http.Request) (string, error) {
	return r.URL.Path, p.Clerk.Manager.Dismiss(ctx, r.PostFormValue("dismiss"))
}

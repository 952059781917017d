package conversations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/web"
)

func (a *api) listing() {
	route(a, "list-conversations", "GET conversations", "List conversations, and wait if there is none", (*listing).list)
}

// maxScan bounds the ended conversations that one request reads. The next goes on from there.
const maxScan = 10_000

type listing struct {
	Selection
	ID       string `query:"id" doc:"Only those with this id or number, their other attempts, and an order's other documents."`
	State    string `query:"state" enum:"open,success,failure,ended"`
	Awaiting string `query:"awaiting" enum:"me" doc:"Only those that await this party's answer or correction."`
	After    uint64 `query:"after" doc:"The last position that you have. Open conversations have none, and are always listed."`
	Offset   int    `query:"offset" minimum:"0" doc:"How many open ones to leave out."`
	Limit    int    `query:"limit" default:"100" minimum:"1" maximum:"1000" doc:"Of the open ones, and of the ended ones."`
	Wait     string `query:"wait" example:"30s" doc:"How long to wait if there is none, up to 5m."`
}

// Conversations is a page of a list.
type Conversations struct {
	Conversations []Conversation        `json:"conversations" nullable:"false" doc:"Ended ones in order, then open ones."`
	After         conversation.Position `json:"after" doc:"The position to ask after next. Commit it with your own rows."`
	More          bool                  `json:"more" doc:"There are further ones: ask with after, or for open ones with offset."`
}

func (l *listing) list(ctx context.Context) (*struct{ Body Conversations }, error) {
	wait, err := web.ParseWait(l.Wait)
	if err == nil {
		err = l.check(ctx)
	}
	if err != nil {
		return nil, err
	}
	page := Conversations{Conversations: []Conversation{}, After: conversation.Position(l.After)}
	waitErr := l.await(ctx, wait, func() bool {
		err = l.fill(&page)
		return err != nil || len(page.Conversations) > 0 || page.More
	})
	return &struct{ Body Conversations }{page}, cmp.Or(waitErr, err)
}

// check refuses a position from which the caller would silently miss conversations.
func (l *listing) check(ctx context.Context) error {
	if _, err := agreement.ParseID(cmp.Or(l.ID, "none")); err != nil {
		return web.Invalid(err)
	}
	if l.ID != "" && (l.After != 0 || l.Offset != 0) {
		return web.Invalid(errors.New("id gives all that it finds at once: leave out after and offset"))
	}
	if err := cmp.Or(l.Selection.check(), l.within(ctx, 0, l.clerk.Manager.CatchUp)); err != nil || l.After == 0 {
		return err
	}
	if l.After < l.clerk.Epoch {
		return web.NewProblem(http.StatusConflict, agreement.CodeConflict, fmt.Sprintf("position %d is from before a restore "+
			"of the hub: read the list again from its start, and compare each conversation with your own rows", l.After))
	}
	for item, err := range l.clerk.Manager.EndedBefore(0) {
		if err != nil || l.clerk.Epoch+uint64(item.Position) >= l.After {
			return err
		}
		break
	}
	return web.Invalid(fmt.Errorf("position %d is beyond the list: it is another party's, or from before a restore", l.After))
}

func (l *listing) keeps(c *conversation.Conversation) bool {
	inState := l.State == "" || l.State == string(c.State) || l.State == "ended" && c.State != agreement.StateOpen
	return inState && l.selects(c) && (l.Awaiting == "" || l.clerk.Answers(c) || c.Rejection != "")
}

func (l *listing) fill(page *Conversations) error {
	ledger := l.clerk.Manager.Ledger
	switch {
	case l.ID != "":
		found, err := ledger.Search(l.ID)
		for _, c := range found {
			if l.keeps(c) {
				page.Conversations = append(page.Conversations, view(l.clerk, c))
			}
		}
		return err
	case l.Awaiting != "":
		return l.addOpen(page, ledger.Awaiting())
	case l.State == string(agreement.StateOpen):
		return l.addOpen(page, ledger.Open())
	}
	// The open ones are read first, so that one which ends meanwhile shows twice rather than never.
	var open Conversations
	if l.State == "" {
		if err := l.addOpen(&open, ledger.Open()); err != nil {
			return err
		}
	}
	err := l.addEnded(page)
	page.Conversations, page.More = append(page.Conversations, open.Conversations...), page.More || open.More
	return err
}

func (l *listing) addOpen(page *Conversations, all iter.Seq2[*conversation.Conversation, error]) error {
	seen := 0
	for c, err := range all {
		if err != nil {
			return err
		} else if !l.keeps(c) {
			continue
		}
		seen++
		if seen-l.Offset > l.Limit {
			page.More = true
			break
		} else if seen > l.Offset {
			page.Conversations = append(page.Conversations, view(l.clerk, c))
		}
	}
	return nil
}

func (l *listing) addEnded(page *Conversations) error {
	scanned := 0
	epoch := conversation.Position(l.clerk.Epoch)
	for item, err := range l.clerk.Manager.Ended(max(page.After, epoch) - epoch) {
		page.More = scanned == maxScan || len(page.Conversations) == l.Limit
		if err != nil || page.More {
			return err
		}
		scanned++
		page.After = epoch + item.Position
		if l.keeps(item.Conversation) {
			v := view(l.clerk, item.Conversation)
			v.Position = page.After
			page.Conversations = append(page.Conversations, v)
		}
	}
	return nil
}

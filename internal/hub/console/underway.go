package console

import (
	"context"
	"net/http"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/underway"
)

// underWayWait keeps a page quick while the journals are read for the first time.
const underWayWait = 2 * time.Second

// underWay is a list of conversations that have not ended.
type underWay struct {
	Rows  []underway.Conversation
	Count int
	// Incomplete means that some parties' journals have not been read.
	Incomplete bool

	refs map[protocol.Ref]bool // of all that are counted
}

func readUnderWay(v service.View, r *http.Request, limit int, keep func(underway.Conversation) bool) underWay {
	ctx, cancel := context.WithTimeout(r.Context(), underWayWait)
	defer cancel()
	all, err := v.UnderWay(ctx)
	u := underWay{Incomplete: err != nil, refs: map[protocol.Ref]bool{}}
	for _, c := range all {
		if keep == nil || keep(c) {
			u.Rows, u.refs[c.Ref] = append(u.Rows, c), true
		}
	}
	u.Count, u.Rows = len(u.Rows), u.Rows[:min(len(u.Rows), limit)]
	return u
}

// countWith counts these conversations and some open agreements, each conversation once.
func (u underWay) countWith(open []agreement.Status) int {
	count := u.Count
	for _, s := range open {
		if ref, _, _, isSync := protocol.ParseScope(s.Terms); !isSync || !u.refs[ref] {
			count++
		}
	}
	return count
}

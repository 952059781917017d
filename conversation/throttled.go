package conversation

import (
	"context"
	"time"

	"github.com/synservice/synservice/internal/exchange/protocol"
)

// throttledTimeout keeps an outage from holding up the subscription to refusals.
const throttledTimeout = 10 * time.Second

// repeatSoon has the outcomes of conversations repeated after a pause. If that fails, they are repeated when overdue.
func (m *Manager) repeatSoon(conversations []*Conversation) {
	ctx, cancel := context.WithTimeout(context.Background(), throttledTimeout)
	defer cancel()
	for _, c := range conversations {
		_, _ = m.runner.Append(ctx, protocol.Command{Verb: protocol.Throttled, Ref: protocol.Ref(c.Ref)}.Encode(nil))
	}
}

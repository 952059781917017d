package conversation_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestOneCounterpartsHangingHandlersBlockNoOtherCounterpart(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends hundreds of documents, and large ones")
	}
	sized := func(size int) []byte { return fmt.Appendf(nil, `{"p":"%s"}`, strings.Repeat("x", size-8)) }
	for name, c := range map[string]struct{ count, size, hanging, otherSize int }{
		"slots":  {count: 520, size: 100, hanging: 336, otherSize: 100},
		"memory": {count: 2, size: 48 << 20, hanging: 1, otherSize: 49 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var hanging atomic.Int32
			w.open(conversation.Config{Party: "seller",
				Handle: func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
					if doc.From == "slow" {
						hanging.Add(1)
						<-ctx.Done()
					}
					return confirmation, ctx.Err()
				}})
			slow, document := w.open(conversation.Config{Party: "slow"}), sized(c.size)
			for i := range c.count {
				must(slow.Start(w.ctx, conversation.Request{ID: fmt.Sprint(i), To: "seller", PIP: "3A4", Document: document}))
			}
			hubtest.Eventually(t, "the handlers hang", func() bool { return int(hanging.Load()) >= c.hanging })

			request := orderRequest()
			request.Document = sized(c.otherSize)
			if ended := must(w.buyer().Send(w.ctx, request)); ended.State != agreement.StateSuccess {
				t.Errorf("the other order ended with %s: %s", ended.State, ended.Reason)
			}
			if got := int(hanging.Load()); got != c.hanging {
				t.Errorf("%d handlers hang, want %d", got, c.hanging)
			}
		})
	}
}

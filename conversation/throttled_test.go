package conversation_test

import (
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/queue/machine"
)

// The test stands in for the hub's refusal, since a real one takes 100,000 open agreements.
func TestAnOutcomeThatIsRefusedForALimitIsRepeatedLongBeforeItsDeadline(t *testing.T) {
	testRepeatAfter(t, agreement.CodeLimit)
}

// A key's overlap can end while an outcome is on its way, and the party then comes back with its next key.
func TestAnOutcomeThatIsRefusedForItsSignatureIsRepeatedLongBeforeItsDeadline(t *testing.T) {
	testRepeatAfter(t, agreement.CodeSignature)
}

func testRepeatAfter(t *testing.T, code agreement.Code) {
	if testing.Short() {
		t.Skip("it waits for the pause of two seconds")
	}
	w := newWorld(t)
	nc := w.Connect()
	outcomes := must(nc.SubscribeSync("syn.outcome.buyer"))
	must(0, nc.Flush())
	w.open(new(erp).config("seller", func(*conversation.Received) error { return conversation.ErrLater }))
	buyer, request := w.buyer(), invoiceRequest()
	request.TimeToAck = 4 * time.Second
	ref := must(buyer.Start(w.ctx, request))
	w.until(buyer, ref, "the first sync has its result", func(c *conversation.Conversation) bool {
		return c.Deadline.After(time.Now().Add(time.Hour)) || c.Until.After(time.Now().Add(time.Hour))
	})
	for seen := 0; seen < 2; {
		seen += len(machine.Split(must(outcomes.NextMsgWithContext(w.ctx)).Data))
	}

	refusal := agreement.Refusal{Code: code, ID: request.ID, Party: "buyer"}
	must(0, nc.Publish("syn.refused.buyer", must(json.Marshal(&refusal))))
	// Without the refusal, it would be repeated after a day.
	repeat := machine.Split(must(outcomes.NextMsgWithContext(w.ctx)).Data)
	var o agreement.Outcome
	must(0, o.UnmarshalJSON(repeat[len(repeat)-1]))
	if o.ID != request.ID || o.Outcome != agreement.Success {
		t.Errorf("the repeat is %+v", o)
	}
}

package conversation_test

import (
	"testing"
	"time"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/syntest"
)

func TestAnIdleManagerNamesItsNextDeadlineOnlyIfItHasOne(t *testing.T) {
	m := syntest.NewHub(t).Manager(conversation.Config{Party: "buyer"})
	if idle, until := m.Idle(t.Context()); !idle || !until.IsZero() {
		t.Fatalf("without conversations: idle %v, until %v", idle, until)
	}
	request := conversation.Request{ID: "INV-1", To: "seller", PIP: "3C3", Document: []byte("{}")}
	if _, err := m.Start(t.Context(), request); err != nil {
		t.Fatal(err)
	}
	hubtest.Eventually(t, "it is idle until the Ack is due", func() bool {
		idle, until := m.Idle(t.Context())
		return idle && until.After(time.Now())
	})
}

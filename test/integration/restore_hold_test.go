package integration

import (
	"testing"
	"time"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestWithoutCredentialsTheFirstPartyBackTimesOutOnlyAfterResume(t *testing.T) {
	m := newMarket(t, false, "buyer", "seller")
	m.close("buyer", "seller")
	m.backUp("backup")
	m.restore("backup")
	m.open("buyer")
	m.close("buyer")
	m.open("buyer") // a restart during the hold waits for nothing
	m.write("invoice.json", `{"total": 1}`)
	const send = "partner send invoice.json --party buyer --to seller --pip 3C3 --id I --time-to-ack 100ms"
	m.run(4, send+" --wait 0")
	hubtest.Receive(t, "the last resend's deadline", time.After(time.Second))
	m.run(4, send+" --wait 200ms")
	m.run(0, "synservice resume")
	m.run(3, send)
}

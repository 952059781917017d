package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestAnOpenConversationOfPartnerSendOutlastsARestore(t *testing.T) {
	withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
		m := newMarket(t, secured, "buyer", "seller")
		m.backUp("backup")
		d := deal{"buyer", "seller", "3A9", "sent-by-command"}
		m.write("order.json", d.request())
		send := m.start("partner send order.json --to seller --pip 3A9 --id " + d.id + m.as("buyer"))
		m.read(d.atReceiver("pending"))
		hubtest.Eventually(t, "the buyer has kept it", func() bool {
			return slices.ContainsFunc(m.files("buyer/.state/history"), func(name string) bool {
				return strings.Contains(m.read("buyer/.state/history/"+name), d.id)
			})
		})
		m.restore("backup")
		send.exits(4).printsErr("the hub was restored", "safe to run the same command again")
		m.awaitHandBack(1, "buyer", "seller")
		m.write(d.atReceiver("respond"), confirmation)
		m.sameBooks(d)
	})
}

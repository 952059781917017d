package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const ordersFromShop = "partner send order.json --to shop --pip 3A4 --creds buyer.creds"

func TestAHostedPartyOutlastsTheHubAndMovesToItsOwnServerWithItsOpenConversations(t *testing.T) {
	s := hostedSite(t, "shop", "rival")
	s.run(0, "synservice party list --data hub").prints("hosted")
	s.serve("partner serve --creds buyer.creds --dir buyer")
	shop, rival := s.trader("shop", s.http), s.trader("rival", s.http)
	s.trader("buyer", s.http).get("conversations").is(http.StatusNotFound, "not-hosted")
	operator := *shop
	operator.token = s.bareToken("hub/operator.creds")
	operator.post("conversations?to=buyer&pip=3C3&id=FORGED", "{}").is(http.StatusForbidden)

	for _, id := range []string{"PO-1", "PO-2"} {
		s.run(4, ordersFromShop+" --wait 0 --id "+id)
		shop.awaits("id=" + id)
	}
	rival.get("documents?id=PO-1").is(http.StatusNotFound)
	shop.post("conversations?to=rival&pip=3C3&id=INV-1&time_to_validate=3s", "{}").is(http.StatusAccepted)
	s.hub.kill()
	s.startHub()
	// Nobody asks for either party, and the hub still keeps their deadlines.
	s.eventually("synservice status INV-1"+asOperator, "failure")
	shop.post("answers?id=PO-1&wait=1m", confirmation).is(http.StatusOK, `"agreed":true`)
	s.holds("buyer/agreed/shop/3A4/PO-1.json", confirmation)

	s.write("proof", shop.get("evidence?id=PO-1").is(http.StatusOK, `"hosted":true`).body)
	for _, party := range []string{"shop", "buyer"} {
		s.run(0, "partner verify proof order.json --creds "+party+".creds").prints("the signature is the hub's")
	}
	for _, line := range []string{"partner keys --creds shop.creds", "partner keys shop --creds buyer.creds"} {
		s.write("shop.keys", s.run(0, line).printsErr("the hub hosts shop").prints("# shop U").stdout.String())
		s.run(0, "partner verify proof --keys shop.keys").prints("the signature is the hub's")
	}

	s.write("buyer/outbox/shop/3C3/INV-2.json", "{}")
	shop.awaits("id=INV-2")
	s.serve("partner serve --creds shop.creds --dir shop").printsErr("has hosted this party until now")
	s.holds("shop/pending/buyer/3C3/INV-2.json", "{}") // nobody has accepted it
	s.holds("shop/pending/buyer/3A4/PO-2.json", order)
	shop.get("conversations").is(http.StatusNotFound, "not-hosted")
	s.write("shop/respond/buyer/3A4/PO-2.json", confirmation)
	s.holds("shop/agreed/buyer/3A4/PO-2.json", order)
	s.write("shop.keys", s.run(0, "partner keys --creds shop.creds").stdout.String())
	s.run(3, "partner verify proof --keys shop.keys").printsErr("signed by the hub, which hosted it")
	s.write("hosted.evidence", s.read("proof"))
	s.run(0, "partner evidence PO-2 --out proof --creds shop.creds")
	s.write("own.evidence", s.read("proof"))
	s.run(0, "partner verify hosted.evidence own.evidence --creds shop.creds").prints("signed with its pinned key")
	s.run(0, "partner verify proof --keys shop.keys").prints("signed with its pinned key").lacks("the hub's\n")
	s.run(0, "partner status PO-1 --creds shop.creds").prints("success")
	s.run(0, "synservice audit"+asOperator)
}

func TestAHostedPartyMovesWithTheServiceInACluster(t *testing.T) {
	s := newSite(t)
	lines := s.cluster()
	s.add("n0", "party buyer", "party shop --hosted")
	s.write("order.json", order)
	var addresses []string
	for i := range lines {
		addresses = append(addresses, hubtest.FreeAddress(t))
		lines[i] = strings.Replace(lines[i], "--http ''", "--http "+addresses[i], 1)
		if i > 0 {
			s.write(fmt.Sprintf("n%d/trust.json", i), s.read("n0/trust.json"))
		}
	}
	nodes := s.serveAll(lines, "")
	s.serve("partner serve --creds buyer.creds --dir buyer")
	leader := slices.IndexFunc(nodes, func(p *process) bool { return strings.Contains(p.stderr.String(), "deciding agreements") })
	s.run(4, ordersFromShop+" --wait 0 --id PO-1")
	s.trader("shop", addresses[leader]).awaits("id=PO-1")
	nodes[leader].kill()

	// Only the new leader can acknowledge this one, since nobody asks for the shop.
	s.write("buyer/outbox/shop/3A4/PO-2.json", `{"id": "PO-2"}`)
	s.eventually("partner list PO-2 --creds buyer.creds", "shop to respond")
	shop := s.trader("shop", addresses[(leader+1)%3])
	for _, id := range []string{"PO-1", "PO-2"} {
		hubtest.Eventually(t, "the order is agreed", func() bool {
			return shop.post("answers?wait=10s&id="+id, confirmation).status == http.StatusOK
		})
		s.holds("buyer/agreed/shop/3A4/"+id+".json", confirmation)
	}
}

func TestAnOperatorWhoHostsAPartyUnaskedCannotUnpinItsKey(t *testing.T) {
	s := hostedSite(t)
	s.run(0, "synservice party invite own --data hub --out own.invitation")
	s.run(0, "partner join own.invitation --out own.creds")
	s.add("hub", "party given")
	s.serve("partner serve --creds buyer.creds --dir buyer")
	for _, name := range []string{"own", "given"} {
		s.write(name+".keys", s.output("partner keys --creds "+name+".creds")+"\n")
		s.run(0, "synservice party set "+name+" --hosted --data hub")
		s.trader(name, s.http).post("conversations?to=buyer&pip=3C3&id=INV-1&wait=1m", "{}").is(http.StatusOK, `"agreed":true`)
		s.run(0, "partner evidence INV-1 --with "+name+" --out "+name+".evidence --creds buyer.creds")
		s.run(3, fmt.Sprintf("partner verify %s.evidence --creds %[1]s.creds --keys %[1]s.keys", name)).printsErr("hosted it")
	}
	s.run(0, "partner verify given.evidence --creds given.creds")
	s.run(3, "partner verify own.evidence --creds own.creds").printsErr("hosted it")
	s.run(0, "partner keys --creds own.creds").printsErr("warning: the hub hosts own").prints("\nown U")
}

func TestARestoredHubDoesNotWaitForAHostedPartyAndKeepsWhatItsCounterpartHasAgreed(t *testing.T) {
	s := hostedSite(t, "shop", "idle")
	s.serve("partner serve --creds buyer.creds --dir buyer")
	shop := s.trader("shop", s.http)
	for _, id := range []string{"PO-1", "PO-2"} {
		s.write("buyer/outbox/shop/3A4/"+id+".json", `{"id": "`+id+`"}`)
		shop.awaits("id=" + id)
	}
	s.run(0, "synservice backup hub.backup"+asOperator)
	shop.post("answers?id=PO-1&wait=1m", confirmation).is(http.StatusOK)
	s.holds("buyer/agreed/shop/3A4/PO-1.json", confirmation)
	for _, id := range []string{"INV-1", "INV-2"} {
		s.write("buyer/outbox/shop/3C3/"+id+".json", "{}")
		shop.awaits("id=" + id)
		shop.post("answers?wait=1m&id="+id, "").is(http.StatusOK, `"agreed":true`)
		s.holds("buyer/sent/shop/3C3/"+id+".json", "{}")
	}
	shop.get("conversations?state=ended&after=1").is(http.StatusOK, "INV-1")
	s.loseHubAndRestore()
	s.hub.printsErr("all parties have handed back")
	shop.ends("id=PO-1").is(http.StatusOK, `"state":"success"`)
	shop.post("answers?id=PO-2&wait=1m", confirmation).is(http.StatusOK, `"agreed":true`)
	shop.get("conversations?state=ended&after=1").is(http.StatusConflict, "before a restore")

	// The backup has nothing of the invoice, so the buyer sends it again.
	shop.awaits("id=INV-1")
	s.run(0, "partner attention --creds shop.creds").prints("agreed before the hub was restored")
	shop.post("answers?id=INV-1&wait=1m", "").is(http.StatusOK, `"agreed":true`)
	s.run(0, "partner attention --creds shop.creds").lacks("INV-1")

	shop.awaits("id=INV-2")
	shop.post("rejections?id=INV-2&wait=1m", "we have it already").is(http.StatusOK, `"agreed":true`)
	s.run(0, "partner attention --creds shop.creds").prints("INV-2", "has not counted").lacks("lacks its documents")
}

func TestALateRepeatOfARejectedOrderDoesNotReplaceItsCorrection(t *testing.T) {
	s := hostedSite(t, "shop", "buyer-2")
	shop, buyer := s.trader("shop", s.http), s.trader("buyer-2", s.http)
	const send = "conversations?to=shop&pip=3A4&id=PO-1&await_correction=true"
	for _, body := range []string{`{"v": 1}`, `{"v": 2}`} {
		buyer.post(send, body).is(http.StatusAccepted)
		shop.awaits("id=PO-1")
		shop.post("rejections?id=PO-1", "not "+body).is(http.StatusAccepted)
		buyer.awaits("id=PO-1")
	}
	buyer.post(send, `{"v": 1}`).is(http.StatusConflict, "a corrected one")
	buyer.get("documents?id=PO-1").is(http.StatusOK, `{"v": 2}`)
	buyer.get("conversations?with=no+party").is(http.StatusUnprocessableEntity)
}

func TestAPartyIsToldWhatAwaitsItAndTheConsoleFindsWhatIsUnderWay(t *testing.T) {
	s := hostedSite(t, "shop", "rival")
	shop := s.trader("shop", s.http)
	address, next := endpoint(t)
	s.run(0, "synservice webhook set shop "+address+" --reminders --final --out secret"+asOperator)
	s.run(0, "synservice webhook list"+asOperator).prints("and reminders")
	told := func(texts ...string) {
		t.Helper()
		p := next(http.StatusNoContent)
		answer{t, 0, "", string(p.body)}.is(0, texts...)
		if err := must(standardwebhooks.NewWebhook(strings.TrimSpace(s.read("secret")))).Verify(p.body, p.header); err != nil {
			t.Error(err)
		}
	}

	shop.get("agreements?awaiting=me&wait=50ms").is(http.StatusOK, `{"agreements":[]}`)
	s.run(4, outcomeCommand("buyer", "success", "DEAL-1", "shop --timeout 1h --wait 0"))
	s.run(4, outcomeCommand("buyer", "success", "DEAL-2", "rival --timeout 1h --wait 0"))
	shop.get("agreements?awaiting=me&wait=1m").is(http.StatusOK, "DEAL-1").lacks("DEAL-2")
	s.run(0, "partner awaiting --creds shop.creds").prints("DEAL-1").lacks("DEAL-2")
	s.run(0, "partner awaiting --creds buyer.creds").lacks("DEAL")
	told(`"type":"synservice.awaiting.v1"`, `"id":"DEAL-1"`)
	shop.post("outcomes?wait=1m", string(outcome("DEAL-1", "success", "buyer", "shop"))).is(http.StatusOK)
	told(`"type":"synservice.result.v1"`)
	shop.get("agreements?awaiting=me").is(http.StatusOK, `[]`)

	s.run(4, ordersFromShop+" --wait 0 --id PO-1")
	told(`"type":"synservice.awaiting.v1"`, `"pip":"3A4"`, `"initiator":"buyer"`, `"id":"PO-1"`)
	// The buyer runs no manager, so this one waits in its mailbox.
	shop.post("conversations?to=buyer&pip=3C3&id=INV-1", "{}").is(http.StatusAccepted)
	console := func(file string) visitor {
		v := visit(t, "http://"+s.http)
		v.logIn(s.bareToken(file), "/")
		return v
	}
	console("hub/operator.creds").awaits("/", `<b id="open">3</b>`, "PO-1", "Waiting for shop", "INV-1", "Waiting for buyer")
	console("buyer.creds").awaits("/agreements?id=INV-1", "Conversations under way", "shop to buyer")
	console("buyer.creds").get("/inbox").is(http.StatusNotFound, "Only a party that the hub hosts")
	console("rival.creds").awaits("/agreements", "DEAL-2").lacks("PO-1")
	console("rival.creds").get("/document?id=PO-1&pip=3A4&initiator=buyer&responder=shop&action=request").is(http.StatusNotFound)

	// A restart repeats no reminder.
	s.hub.stop()
	s.startHub()
	s.run(4, ordersFromShop+" --wait 0 --id PO-2 --time-to-perform 12s --time-to-ack 1s")
	told(`"type":"synservice.awaiting.v1"`, `"id":"PO-2"`)
	told(`"type":"synservice.deadline.v1"`, `"id":"PO-2"`, `"near":true`)
	s.run(0, "synservice audit"+asOperator)
}

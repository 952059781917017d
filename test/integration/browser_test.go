//go:build browser

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestBrowserFindsAnOrderByKeyboardAndShowsBothSides(t *testing.T) {
	consoles := newSite(t).keptDemo()
	b := openTab(t, consoles["hub"])
	b.shows("Overview", "Due next", "INV-2", "Waiting for buyer", "Recent failures", "Refused input", "SHIP-2", "timout").look("overview")
	b.tabTo("#find").enter("PO-4711").shows("differ in their parties", "Waiting for seller", "Waiting for buyer, shipper").look("search")
	b.tabTo("#live a.id").enter("").shows("PO-4711", "Waiting for", "awaited", "Other agreements with this id", "Differs in its parties").look("agreement")
	b.tabTo("#find").enter("4711").shows("These ids contain it", "PO-4711").look("part")
	b.do(chromedp.Navigate(consoles["hub"]+"/agreements?id=SHIP-2")).shows("Refused input with this id", "timout").look("search-refused")
	b.do(chromedp.Navigate(consoles["hub"]+"/refused")).shows("unknown-field", "shipper").look("refused")

	b.do(chromedp.Navigate(consoles["seller"] + "/conversations"))
	b.shows("Conversations", "Ended", "PO-3", "PO-1").look("conversations")
	b.tabTo("#find").enter("PO-3").tabTo("#live a.id").enter("")
	b.shows("PO-3", "failure", "request", "Ack", "response", "response again, attempt 2", "outcome: failure", "result: failure").look("conversation")
	b.do(chromedp.Navigate(consoles["buyer"] + "/?id=PO-1")).tabTo("#live a.id").enter("")
	b.shows("Agreed with seller", "request", "response", "communication result: success", "application result: success").look("agreed")
}

func TestBrowserUpdatesLiveAndKeepsFocusAndTypedText(t *testing.T) {
	s := startSite(t)
	s.run(4, "partner outcome success --party buyer --with seller --id PO-1 --wait 0")
	b := openTab(t, "http://"+s.http+"/agreements").shows("PO-1", "Waiting for seller")
	b.tabTo("#find").do(chromedp.KeyEvent("half typed")).tabTo("#live a.id")

	s.run(3, "partner outcome failure --party seller --with buyer --id PO-1 --reason 'out of stock'")
	b.shows("PO-1", "Refused by seller: out of stock")
	if got := evaluate[string](b, "document.getElementById('find').value + ', ' + document.activeElement.innerText"); got != "half typed, PO-1" {
		t.Errorf("after the update the field and the focus are %q", got)
	}
	s.hub.kill()
	b.shows("The server does not answer")
	s.startHub()
	hubtest.Eventually(t, "the warning goes", func() bool { return evaluate[string](b, "document.getElementById('stale').innerText") == "" })
}

func TestBrowserShowsUsersTextAsText(t *testing.T) {
	s := startSite(t)
	id := `<img src=x onerror="document.title='run'">&amp;"'/../?a=#` + strings.Repeat("W", 150)
	reason := `</td><script>document.title='run'</script>{{.}}`
	s.call("/v1/parties/buyer/outcomes?wait=10s", fmt.Sprintf(`{"id": %q, "scope": %[2]q, "parties": ["buyer", "seller"], "outcome": "failure", "reason": %[2]q}`, id, reason)).is(http.StatusOK)

	b := openTab(t, "http://"+s.http).shows(id, reason).look("text-overview")
	b.tabTo("#find").enter(id).shows("Decided", id).tabTo("#live a.id").enter("").shows(id, "Refused by buyer: "+reason).look("text-agreement")
	if evaluate[bool](b, "document.title == 'run' || document.querySelector('main img, main script') != null") {
		t.Error("the text has become part of the page")
	}
}

func TestBrowserLogsInAndOut(t *testing.T) {
	s := securedSite(t)
	s.run(4, outcomeCommand("buyer", "success", "PO-1", "seller")+" --wait 0")
	b := openTab(t, "http://"+s.http+"/agreements?id=PO-1").shows("Log in").look("login")
	b.tabTo("[name=token]").enter("syn_wrong").shows("That token is unknown")
	b.tabTo("[name=token]").enter(s.bareToken("buyer.creds")).shows("Log out buyer", "PO-1", "Waiting for seller")
	b.tabTo("button.quiet").enter("").shows("Log in")
	b.tabTo("[name=token]").enter(s.bareToken("seller.creds")).shows("Log out seller")
	s.run(0, "synservice party revoke seller --data hub")
	b.shows("Log in", "Token")
}

//go:build browser

package integration

import (
	"fmt"
	"html"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// press clicks a form's button, and waits for the next page.
func (b tab) press(value string) tab {
	b.t.Helper()
	return b.tabTo("button[value=" + value + "]").enter("")
}

func TestBrowserAClerkWorksThroughTheMorningsList(t *testing.T) {
	s := securedSite(t)
	const markup = `<img src=x onerror="document.title='run'">`
	name := func(role, name string) string {
		return fmt.Sprintf("<cac:%s><cac:Party><cac:PartyName><cbc:Name>%s</cbc:Name></cac:PartyName></cac:Party></cac:%[1]s>",
			role, name)
	}
	details := name("AccountingSupplierParty", "Example Tools") + name("AccountingCustomerParty", "Sample Works")
	for _, item := range []string{"Washer, 8 mm", html.EscapeString(markup)} {
		details += `<cac:InvoiceLine><cbc:ID>1</cbc:ID><cbc:InvoicedQuantity unitCode="C62">2</cbc:InvoicedQuantity>
			<cbc:LineExtensionAmount>50.00</cbc:LineExtensionAmount><cac:Item><cbc:Name>` + item + `</cbc:Name></cac:Item>
			<cac:Price><cbc:PriceAmount>25.00</cbc:PriceAmount></cac:Price></cac:InvoiceLine>`
	}
	invoice := strings.Replace(invoiceFor("INV-1", "119.00"), "</Invoice>", details+"</Invoice>", 1)
	s.write("invoice.xml", invoice)
	s.write("buyer.yaml", approvals)
	buyers, sellers := hubtest.FreeAddress(t), hubtest.FreeAddress(t)
	s.serve(buyerServes + " --config buyer.yaml --http " + buyers)
	s.serve(sellerServes + " --http " + sellers)
	s.write("buyer/outbox/seller/3A4/PO-1.xml", ubl("Order", "PO-1", "2026-03-01", ""))
	s.write("buyer/outbox/seller/3A4/PO-2.json", `{"id": "PO-2", "item": "washers"}`)
	s.write("buyer/outbox/seller/9Z9/lost.xml", "<lost/>")

	b := openTab(t, "http://"+sellers).tabTo("[name=token]").enter(s.bareToken("seller.creds"))
	b.shows("Attention", "Awaiting our answer", "Order PO-1", "due in")
	b.tabTo("a.id[href*=PO-1]").enter("").tabTo("[name=name]").do(chromedp.KeyEvent("Sales desk")).press("respond")
	b.shows("That was not done", "Choose the file").look("clerk-order")
	b.do(chromedp.SetUploadFiles("[name=file]", []string{s.path("confirmation.json")})).press("respond")
	b.shows("Agreed with buyer", "accepted, by Sales desk (console)")

	s.run(4, billBuyer+"invoice.xml --wait 0")
	b.do(chromedp.Navigate("http://" + buyers)).tabTo("[name=token]").enter(s.bareToken("buyer.creds"))
	b.shows("Awaiting our answer", "Invoice INV-1", "Files that were not taken", "lost.xml").look("clerk-attention")
	b.tabTo("a.id[href*=INV-1]").enter("")
	b.shows("Invoice INV-1", "Example Tools", "Sample Works", "Washer", markup, "119.00 EUR", "Related", "Order PO-1")
	b.look("clerk-invoice")
	if evaluate[bool](b, "document.title == 'run' || document.querySelector('main img') != null") {
		t.Error("the document has become part of the page")
	}
	b.do(chromedp.Evaluate[chromedp.Void](`void fetch(document.querySelector("a[download]").href).then(r => r.text())
		.then(text => document.querySelector("footer").append(text.length + " bytes fetched"))`))
	b.shows(fmt.Sprint(len(invoice), " bytes fetched"))
	b.tabTo("[name=reason]").do(chromedp.KeyEvent("wrong price"+kb.Enter)).press("reject").shows("failure", "wrong price")

	b.do(chromedp.Navigate("http://"+sellers)).shows("Failed, and not retried",
		"wrong price").tabTo("a.id[href*=INV-1]").enter("")
	b.press("retry").shows("Invoice INV-1", "attempt 2", "request, by Sales desk")
	b.do(chromedp.Navigate("http://" + buyers)).shows("INV-1_attempt-2").tabTo("a.id[href*=attempt-2]").enter("")
	b.press("accept").shows("Agreed with seller")
	s.holds("buyer/agreed/seller/3C3/INV-1.xml", invoice)
	b.tabTo("#find").enter("PO-1").shows("Timeline of PO-1", "Order PO-1", "Invoice INV-1", "retried", "success")
	b.look("clerk-timeline")

	b.do(chromedp.Navigate("http://" + buyers + "/conversations?kind=order&state=open&since=2026-01-01"))
	b.tabTo("#live a.id").enter("")
	b.shows("Order PO-2", `"item": "washers"`).press("withdraw").shows("failure", "withdrew the conversation")
	b.do(chromedp.Navigate("http://" + buyers)).tabTo("[name=dismiss]").enter("").shows("Nothing needs attention")
}

//go:build browser

package integration

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestBrowserASupplierWithNoServerConfirmsAnOrderAndSendsItsInvoice(t *testing.T) {
	s := hostedSite(t, "shop")
	s.serve("partner serve --creds buyer.creds --dir buyer --rules answers")
	s.write("buyer/outbox/shop/3A4/PO-1.xml", ubl("Order", "PO-1", "2026-03-01", ""))
	s.write("buyer/outbox/shop/3A4/PO-2.json", `{"id": "PO-2", "item": "washers"}`)
	s.write("response.json", confirmation)
	s.write("wrong.xml", ubl("Invoice", "INV-1", "yesterday", ""))
	s.write("invoice.xml", invoiceFor("INV-1", "119.00"))
	choose := func(name string) chromedp.Action[chromedp.Void] {
		return chromedp.SetUploadFiles("[name=file]", []string{s.path(name)})
	}

	b := openTab(t, "http://"+s.http).tabTo("[name=token]").enter(s.bareToken("shop.creds"))
	b.shows("Inbox", "Awaiting our answer", "Order PO-1").shows("Order PO-2").look("inbox")
	b.tabTo("a.id[href*=PO-2]").enter("").shows(`"item": "washers"`).tabTo("[name=name]").do(chromedp.KeyEvent("Sales desk"))
	b.do(choose("response.json")).press("respond").shows("Agreed with buyer")
	b.tabTo("nav a[href='/inbox']").enter("").tabTo("a.id[href*=PO-1]").enter("").look("inbox-order")
	b.press("confirm").shows("Agreed with buyer", "Order response")
	if got := s.read("buyer/agreed/shop/3A4/PO-1.xml"); !strings.Contains(got, "<OrderResponse") {
		t.Errorf("the buyer has got %s", got)
	}

	b.tabTo("main a[href^='/send']").enter("").shows("Send a document").do(choose("wrong.xml"))
	b.tabTo(".actions button").enter("").shows("The document is invalid", "/Invoice/IssueDate",
		"yesterday").look("inbox-findings")
	b.do(choose("invoice.xml")).tabTo(".actions button").enter("").shows("Invoice INV-1", "Agreed with buyer", "by Sales desk")
	s.holds("buyer/agreed/shop/3C3/INV-1.xml", s.read("invoice.xml"))
	b.tabTo("nav a[href='/inbox']").enter("").shows("Nothing needs attention")
}

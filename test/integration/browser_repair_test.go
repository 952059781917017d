//go:build browser

package integration

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestAClerkRepairsAnIncidentInTheBrowser(t *testing.T) {
	s := startSite(t)
	console := s.partnerConsole("seller", "")
	const definition = `{process: p, incidents: true, tasks: {picked: {wait: picked},
  ship: {when: picked.done, set: =picked.output.data.quantity}, bill: {when: ship.done, set: =input.price}}}`
	s.write("p.yaml", definition)
	s.run(0, `partner process signal PO-1 picked --party seller --data '{"qty": "<b>3</b>"}'`)
	s.run(4, "partner process run p.yaml --party seller --id PO-1 --input '{}'").printsErr("incident: PO-1")

	openTab(t, console).shows("Processes that wait for a repair", "task ship")
	b := openTab(t, console+"/process?id=PO-1&process=p").
		shows("Waiting for ship: a repair", `{"qty":"<b>3</b>"}`).look("incident")
	b.do(chromedp.SendKeys("input[name=name]", "ann")).press("discard").shows("event picked with key PO-1", "by ann (console)")
	s.run(0, `partner process signal PO-1 picked --party seller --data '{"quantity": 3}'`)
	b.shows("Waiting for bill: a repair")
	b.do(chromedp.SendKeys("input[name=data]", "{no")).press("skip").shows("the data is")
	s.write("v2/p.yaml", strings.Replace(definition, "=input.price", "12", 1))
	s.run(0, "partner process add v2/p.yaml --party seller")
	b.shows("Migrate to version 2").press("migrate").shows("Ended just now", "from version 1 to 2")
}

//go:build browser

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

// drawingDefects measures the drawing as the browser has laid it out.
const drawingDefects = `(() => {
  const shown = [...document.querySelectorAll('.graph')].filter(g => g.checkVisibility());
  if (shown.length != 1) return [shown.length + ' drawings are shown'];
  const svg = shown[0], faults = [], all = (selector) => [...svg.querySelectorAll(selector)];
  const area = (e) => e.getBoundingClientRect(), name = (e) => e.parentNode.querySelector('title').textContent;
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  if (svg.getScreenCTM().a < 0.8) faults.push('it is shrunk to ' + svg.getScreenCTM().a);
  const boxes = all('rect');
  for (const a of boxes) for (const b of boxes) {
    if (!a.parentNode.contains(b) && !b.parentNode.contains(a) && meet(area(a), area(b))) faults.push(name(a) + ' covers ' + name(b));
  }
  for (const text of all('text')) {
    if (area(text).right > area(text.parentNode.querySelector('rect')).right) faults.push(text.textContent + ' leaves its box');
  }
  for (const path of all('.edge > path:not(.tip)')) {
    const beside = [...path.parentNode.parentNode.querySelectorAll(':scope > .task > rect')].map(area), matrix = path.getScreenCTM();
    for (let at = 3; at < path.getTotalLength(); at += 8) {
      const p = path.getPointAtLength(at).matrixTransform(matrix);
      if (beside.some(box => meet(box, {left: p.x, right: p.x, top: p.y, bottom: p.y}))) faults.push(name(path) + ' crosses a box');
    }
  }
  return [...new Set(faults)];
})()`

func (b tab) lookAtDrawing(name string) tab {
	b.t.Helper()
	for _, width := range []int64{360, 1200} {
		if faults := evaluate[[]string](b.do(chromedp.EmulateViewport(width, 760)), drawingDefects); len(faults) > 0 {
			b.t.Errorf("%s at %d pixels: %q", name, width, faults)
		}
	}
	return b.look(name)
}

func TestBrowserDrawsAnInstanceAndFollowsItLive(t *testing.T) {
	s := startSite(t)
	console := s.partnerConsole("seller", "")
	const id = `<img src=x onerror="alert(1)">&</title></svg>`
	s.startClaim("'" + id + "'")
	visit(t, console).awaits("/processes", "a person")

	b := openTab(t, console).tabTo(`nav [href="/processes"]`).enter("").shows("Running", id, "claim").look("instances")
	b.tabTo("#live a.id").enter("").shows(id, "Tasks", "approve", "Waiting for a person: Pay "+id+"?").lookAtDrawing("instance-text")
	if evaluate[bool](b, "document.querySelector('main img') != null") {
		t.Error("the text has become part of the page")
	}
	s.run(0, "partner task complete '"+id+"' settle/approve --party seller --as ann")
	b.shows("Waiting for settle: pay: handler pay")
	if got := evaluate[string](b, "[...document.querySelectorAll('.wide .open > .name')].map(e => e.textContent).join()"); got != "settle,pay" {
		t.Errorf("the drawing shows %q as executing", got)
	}
	drawsExamplesAndAWideFork(s, b)
}

// drawsExamplesAndAWideFork reuses a tab, since starting Chromium takes longer than these checks.
func drawsExamplesAndAWideFork(s *site, b tab) {
	console := s.partnerConsole("buyer", "")
	for _, file := range []string{"patient/patient.yaml", "patient/lab.yaml", "purchase/buy.yaml"} {
		s.write(filepath.Base(file), string(must(os.ReadFile("../../examples/"+file))))
	}
	fork, branches := "process: fork\ntasks:\n  first: {set: {}}\n", []string{}
	for i := range 12 {
		name := fmt.Sprint("branch_", strings.Repeat("w", 2*i), i)
		fork, branches = fork+fmt.Sprintf("  %s: {when: first.done, wait: go}\n", name), append(branches, name+".done")
	}
	s.write("fork.yaml", fork+fmt.Sprintf("  last: {when: %s, set: {}}\n", strings.Join(branches, " && ")))
	s.run(4, "partner process run fork.yaml --party buyer --id F-1 --wait 0")
	s.run(4, `partner process run buy.yaml --party buyer --id PO-1 --wait 0 --input '{"item": "bolt", "quantity": 1, "price": 2, "period": "1h"}'`)
	s.run(4, `partner process run patient.yaml --party buyer --id P-1 --wait 0 --input '{"complaint": "cough"}'`)
	v := visit(s.t, console)
	v.awaits("/process?id=P-1&process=patient", "handler register")
	s.run(0, "partner task complete P-1 register --party buyer --as ann")
	s.run(0, `partner task complete P-1 diagnose --party buyer --as ann --output '{"tests": ["blood", "x-ray"], "severe": false}'`)
	v.awaits("/process?id=P-1&process=patient", "handler scan")

	b.do(chromedp.Navigate(console + "/process?id=P-1&process=patient")).shows("in lab / tests / item 1").lookAtDrawing("patient")
	b.do(chromedp.Navigate(console + "/process?id=PO-1&process=buy")).lookAtDrawing("buy")
	b.do(chromedp.Navigate(console + "/process?id=F-1&process=fork")).lookAtDrawing("fork")
}

package integration

import (
	"fmt"
	"html"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	processes "github.com/synservice/synservice/process"
)

// claimProcess loops once, and then waits with one task of each kind that the console describes.
const claimProcess = `
process: claim
tasks:
  assess:
    when: file.done || review.done && !review.output.fair
    set: {offer: =assess.round}
  file: {set: {}}
  review:
    when: assess.done
    set: {fair: =assess.round > 1}
  receipt: {wait: receipt, timeout: 1ms}
  remind: {when: receipt.timed_out, set: {}}
  settle:
    when: review.done && review.output.fair
    tasks:
      approve: {ask: '="Pay " + id + "?"', timeout: 48h}
      estimate: {pattern: estimate}
      pay: {when: approve.done && estimate.done, call: pay}
`

const estimatePattern = `
pattern: estimate
implementations:
  - name: by-table
    tasks:
      look_up: {set: 120}
`

// fareProcess is stuck for a fare above 900, fails for one below 0, and waits if there is none.
const fareProcess = `
process: fare
input: {fare: int}
tasks:
  quote: {set: =input.fare}
  ask: {when: quote.done && input.fare == 0, wait: fare}
  pay: {when: quote.done && input.fare != 0 && input.fare <= 900, set: {}}
done: pay.done && input.fare > 0
fail: pay.done && input.fare < 0
`

// partnerConsole serves a party, and returns the address of its console.
func (s *site) partnerConsole(party, flags string) string {
	address := hubtest.FreeAddress(s.t)
	s.serve(fmt.Sprintf("partner serve --party %s --dir %[1]s --http %s %s", party, address, flags))
	return "http://" + address
}

// startClaim starts an instance. The id must be quoted for the shell.
func (s *site) startClaim(id string) {
	s.write("claim.yaml", claimProcess)
	s.write("estimate.yaml", estimatePattern)
	s.run(0, "partner pattern add estimate.yaml --party seller")
	s.run(4, "partner process run claim.yaml --party seller --wait 0 --id "+id)
}

// awaits returns a page once it has these texts.
func (v visitor) awaits(path string, texts ...string) (page answer) {
	v.t.Helper()
	defer func() { page.is(http.StatusOK, texts...) }()
	hubtest.Eventually(v.t, path+" is up to date", func() bool {
		page = v.get(path)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page.body, text) })
	})
	return page
}

func TestTheConsoleSaysWhatAnInstanceWaitsForAndLinksItsConversations(t *testing.T) {
	s := startSite(t)
	v := visit(t, s.partnerConsole("seller", ""))
	s.write("order.json", "{}")
	s.run(0, "partner send order.json --party buyer --to seller --pip 3C3 --id C-1")
	const conversation, instance = "/conversation?id=C-1&pip=3C3&initiator=buyer&responder=seller", "/process?id=C-1&process=claim"
	for _, path := range []string{"/conversations", "/?id=C-1", "/?id=c", conversation} {
		if page := v.awaits(path, "C-1").body; strings.Contains(strings.ToLower(page), "process") {
			t.Errorf("%s speaks of processes to a party that has none: %s", path, page)
		}
	}

	s.startClaim("C-1")
	v.awaits(instance, "Waiting for a person: Pay C-1?, until <time", "(in 48 h)", "set, round 2", "Pattern estimate, as by-table by seller",
		"in settle / estimate", "<title>receipt timed_out: remind</title>", "<title>review done, if !review.output.fair: assess again</title>",
		`href="`+html.EscapeString(conversation))
	s.run(0, "partner process signal C-1 receipt --party seller --source post")
	s.run(0, "partner task take C-1 settle/approve --party seller --as ann")
	v.awaits(instance, "Event receipt from post came too late", "Waiting for ann: Pay C-1?")
	v.get(conversation).is(http.StatusOK, `href="`+html.EscapeString(instance), `href="/processes"`)
	for _, path := range []string{"/?id=C-1", "/?id=c-", "/processes?id=C-1"} {
		v.finds(path, "C-1", "C-1")
	}
	v.finds("/?id=C-1&party=buyer", "C-1")
	v.get("/process?id=C-1&process=other").is(http.StatusNotFound)
	v.get("/process").is(http.StatusNotFound)

	s.run(0, "partner task fail C-1 settle/approve --party seller --as ann --reason 'not covered'")
	v.awaits(instance, `<span class="badge failure">failed</span></h1>`, "not covered")
	v.get("/").is(http.StatusOK, `href="/processes"`)
}

func TestTheConsoleSearchesInstancesByIDProcessAndStateInPages(t *testing.T) {
	s := startSite(t)
	v := visit(t, s.partnerConsole("seller", ""))
	s.write("fare.yaml", fareProcess)
	s.run(0, "partner process add fare.yaml --party seller")
	nc := must(nats.Connect("nats://" + s.listen))
	defer nc.Close()
	engine := must(processes.Open(t.Context(), nc, processes.Config{Party: "seller"}))
	defer engine.Close()
	start := func(prefix string, count, fare int) (ids []string) {
		for i := range count {
			ids = append(ids, fmt.Sprintf("%s %02d", prefix, i))
			must(engine.Start(t.Context(), processes.Request{Process: "fare", ID: ids[i], Input: fmt.Appendf(nil, `{"fare": %d}`, fare)}))
		}
		return ids
	}
	waiting, stuck, done := start("W", 26, 0), start("S", 26, 901), start("D", 26, 900)
	start("F", 1, -1)
	slices.Reverse(done)
	s.startClaim("C-1")

	v.awaits("/processes", "C-1", "F 00", "Waiting for ask: event fare with key W 00", "Waiting for the gate of")
	v.finds("/processes?state=stuck", stuck...)
	v.finds("/processes?state=executing&process=Fare", waiting...)
	v.finds("/processes?state=done", done...)
	v.finds("/processes?state=failed", "F 00")
	v.finds("/processes?process=claim", "C-1")
	v.finds("/processes?id=17", "S 17", "W 17", "D 17")
	v.finds("/processes?id=w+&state=executing", waiting...)
	v.finds("/processes?id=S+03", "S 03")
	v.finds("/processes?id=S+03&state=done")
	v.finds("/?id=D+03", "D 03")
	v.get("/processes?state=open").is(http.StatusOK, "unknown state")
	v.get("/process?id=S+03&process=fare").is(http.StatusOK, "Nothing can happen any more", "the gate of pay (quote.done")
}

func TestTheConsoleShowsWhereATaskRuns(t *testing.T) {
	s := startSite(t)
	v := visit(t, s.partnerConsole("seller", ""))
	s.write("split.yaml", "{process: split, tasks: {here: {set: {}}, there: {when: here.done, set: {}}}}")
	s.run(4, "partner process run split.yaml --party seller --id X-1 --site there=depot --wait 0")
	v.awaits("/process?id=X-1&process=split", "set at depot", ">at depot</text>")
}

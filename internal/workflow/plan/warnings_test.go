package plan

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWarnings(t *testing.T) {
	const (
		answer = "stop: {cancel: ship.done, answer: {pip: 3C3, from: b}}"
		ship   = "ship: {cancel: stop.done, wait: shipped}"
		vote   = "stop: {cancel: ship.done, transaction: two-phase, parties: [b], tasks: {x: {set: 1}}}"
		bill   = "bill: {when: ship.done, call: bill}"
		race   = "p.yaml:3: stop can still be done after ship has opened its cancel gate, " +
			"since another party has a say in its end: "
		guard = race + "add && stop.failed to the gate of bill"
		join  = race + "add a task for stop.done && ship.done"
		wary  = "bill: {when: ship.done && stop.failed, call: bill}"
		other = "p.yaml:3: x can be woken by any party's "
	)
	started := func(start, wait string) File {
		return File{"p.yaml", tasks("x: {wait: "+wait+"}", "order: {answer: {pip: 3C3}}").Text + "start: " + start}
	}
	const sharing = "p.yaml:3: two counterparts that use one id would share "
	shared := func(task string) File {
		return File{"p.yaml", tasks("x: {"+task+"}", "order: {answer: {pip: 3C3}}").Text + "start: {answer: order}"}
	}
	answered := func(wait string) File { return started("{answer: order}", wait) }
	for name, c := range map[string]struct {
		file File
		want string
	}{
		"an answer":    {tasks(answer, ship, bill), guard},
		"one way":      {tasks(answer, "ship: {wait: shipped}", bill), guard},
		"a send":       {tasks("stop: {cancel: ship.done, send: {pip: 3C3, to: b, document: 1}}", ship, bill), guard},
		"a gateway":    {tasks("stop: {cancel: ship.done, pattern: x, gateway: b}", ship, bill), guard},
		"two-phase":    {tasks(vote, ship, bill), guard},
		"two sites":    {tasks("stop: {cancel: ship.done, site: b, wait: stop}", "ship: {wait: shipped}", bill), guard},
		"no follower":  {tasks(answer, ship), join},
		"a zone":       {tasks(`x: {set: '=now.getHours("Local")'}`), `p.yaml:3: unknown time zone "Local"`},
		"half safe":    {tasks(answer, ship, wary), join},
		"negated":      {tasks(answer, ship, "bill: {when: ship.done && !stop.done, call: bill}"), join},
		"further on":   {tasks(answer, ship, wary, "file: {when: bill.done, call: file}"), join},
		"safe":         {tasks(answer, ship, wary, "recall: {when: ship.done && stop.done, call: recall}"), ""},
		"by output":    {tasks(answer, ship, wary, "recall: {when: ship.done && stop.output.late, call: recall}"), ""},
		"two waits":    {tasks("stop: {cancel: ship.done, wait: stop}", ship, bill), ""},
		"in order":     {tasks(answer, "ship: {when: stop.failed, wait: shipped}", bill), ""},
		"other branch": {tasks(answer, "ship: {wait: shipped}", "sorry: {when: ship.failed, call: sorry}"), ""},
		"known zone":   {tasks(`x: {set: '=now.getHours("Europe/Berlin") + now.getHours(id)'}`), ""},

		"no source":      {answered(`{event: conversation, if: event.data.pip == "3C6"}`), other + "conversation with the same id: add source: =sender"},
		"one of several": {answered("{any: [paid, conversation]}"), other + "conversation"},
		"event start":    {started("{event: ordered}", "conversation"), other + "conversation with the same id: name the party"},
		"a result":       {answered("result"), other + "agreement with the same id: test event.data.parties"},
		"a source":       {answered("{event: conversation, source: =sender}"), ""},
		"source in if":   {answered("{event: conversation, if: event.source == sender}"), ""},
		"parties in if":  {answered("{event: result, if: sender in event.data.parties}"), ""},
		"a third party":  {shared(`send: {pip: 3B12, to: shipper, document: 1}`), sharing + "the conversation of x with shipper"},
		"an object":      {shared(`write: {type: order, id: =id, value: 1}`), sharing + "the object that x writes"},
		"an agreement": {shared(`transaction: two-phase, parties: [bank], tasks: {y: {set: 1}}`),
			sharing + "the agreement of x"},
		"the sender": {shared(`send: {pip: 3B2, to: =sender, document: 1}`), ""},
		"own object": {shared(`write: {type: order, id: =sender + id, value: 1}`), ""},
		"own scope":  {shared(`transaction: two-phase, parties: [bank], scope: =sender, tasks: {y: {set: 1}}`), ""},
		"own ids":    {tasks("x: {wait: conversation}"), ""},
	} {
		got := compiled(t, c.file).Warnings
		if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || !strings.HasPrefix(got.Error(), c.want)) {
			t.Errorf("%s: got %q, want %q", name, got.Error(), c.want)
		}
	}
}

func TestTheExamplesHaveNoWarnings(t *testing.T) {
	names, _ := filepath.Glob("../../../examples/*/*.yaml") // the pattern is well formed
	checked := 0
	for _, name := range names {
		d, err := LoadFile(os.Open, name)
		if err != nil {
			continue // patterns and configurations are there too, and each example's test loads its processes
		}
		checked++
		same(t, name, d.Warnings.Error(), "")
	}
	if checked == 0 {
		t.Error("no example was found")
	}
}

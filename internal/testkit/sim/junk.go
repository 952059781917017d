package sim

import (
	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

var junkKept = newKind("junk refused and kept")

// junk is refused by every machine, from any sender. The last ones are nearly outcomes, envelopes or results.
var junk = []string{
	``, `not JSON`, "\xff\x00", `[]`, `[{"id":"A"},`, `null`, `7`, `{}`, `{"version":9}`,
	`{"id":"A","parties":["buyer","seller"],"outcome":"failure","timeuot":"1s"}`,
	`{"id":"A","parties":["buyer","seller"],"outcome":"perhaps"}`,
	`{"id":"A","parties":["nobody","else"],"outcome":"failure"}`,
	`{"type":"nack","id":"PO-1","pip":"3A4","initiator":"buyer","responder":"seller","digest":"short","attempt":1}`,
	`{"id":"PO-1","scope":"pip/3A4/buyer/full","parties":["buyer","seller"],"rule":"all","result":"success"}`,
}

func sendJunk(w *world) {
	for range w.rng.IntN(3) {
		q := pick(w, w.queues...)
		pattern := pick(w, q.layout.Subjects...)
		subject, data := pattern[:len(pattern)-1]+pick(w, "buyer", "seller", "stranger", "HUB"), pick(w, junk...)
		w.after(w.moment(), func() {
			q.junk = append(q.junk, machine.Position{Sequence: q.append(subject, []byte(data))})
		})
	}
}

func (q *queue) checkJunk() {
	for _, at := range q.junk {
		if q.refusal(at) == "" {
			nothingVanishes.broken("%s has not kept its junk input %v", q.name, at)
		}
		q.w.counts[junkKept]++
	}
}

// refusal returns the code with which an input is kept, or "" if it is not kept with a reason.
func (q *queue) refusal(at machine.Position) string {
	var kept struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	entry, ok, err := q.truth.Get(deadletter.Key(at))
	if !must(ok, err) || json.Unmarshal(entry.Value, &kept) != nil || kept.Message == "" {
		return ""
	}
	return kept.Code
}

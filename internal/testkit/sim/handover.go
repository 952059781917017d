package sim

import (
	"fmt"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
)

var (
	partDone      = newProcessKind("part: done")
	partNotBegun  = newProcessKind("part: failed without an effect")
	partWithdrawn = newProcessKind("part: failed after its effect, and undone")
)

// A handOver is the scene of a part that a gateway does for a submitter.
type handOver struct {
	ref                engine.Ref
	submitter, gateway *firm
}

func newHandOver(hub *service) []scene {
	definition := fmt.Sprintf("process: job\ntasks: {part: {pattern: work, gateway: gateway, timeout: %s}}", pick(hub.w, "1s", "4s", "20s"))
	h := &handOver{engine.Ref{ID: "J-1", Process: "job"}, newFirm(hub, "submitter", definition), newFirm(hub, "gateway", "")}
	h.gateway.pattern = "process: work\ntransaction: saga\ntasks: {work: {call: work, undo: undo}}"
	h.submitter.begin(engine.Start{Ref: h.ref})
	return []scene{h, h.submitter, h.gateway}
}

func (h *handOver) finish() {
	var there engine.Node
	check(h.gateway.truth.Feed(engine.FeedEnded, 0, func(_ uint64, c machine.Change) bool {
		ref, _ := engine.RefOf(c.Key)
		there = h.gateway.instance(ref)
		return true
	}))
	done := isDone(h.submitter.instance(h.ref), "part")
	if done != (there.State == "done") || done != h.gateway.resource.stands("work") {
		oneResult.broken("they disagree about the part: the submitter has %s, and the gateway %s", states(h.submitter.instance(h.ref)), states(there))
	}
	switch counts := h.gateway.w.counts; {
	case done:
		counts[partDone]++
	case h.gateway.resource.effects["work"] != nil:
		counts[partWithdrawn]++
	default:
		counts[partNotBegun]++
	}
}

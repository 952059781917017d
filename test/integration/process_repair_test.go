package integration

import (
	"net/http"
	"strings"
	"testing"
)

// fulfilProcess ships what is picked, in rounds, and recalls all of it if it fails.
const fulfilProcess = `process: fulfil
incidents: true
start: {answer: order}
tasks:
  order: {answer: {pip: 3A4, response: {confirmed: true}}}
  deliver:
    when: order.done
    transaction: saga
    tasks:
      picked:
        when: start || tally.done && tally.output.sum < 5
        wait: picked
      ship: {when: picked.done, call: ship, undo: recall, with: {n: =picked.output.data.quantity}}
      tally: {when: ship.done, set: {sum: '=(tally.round > 1 ? tally.output.sum : 0) + ship.output.n'}}
`

// heldOrders has two buyers' orders PO-1 at a seller with credentials. Each has one shipment, and then a mistyped event.
func heldOrders(t *testing.T, definition string) (s *site, seller func(command string) string) {
	s = newSite(t)
	s.add("hub", "party acme", "party globex", "party seller")
	s.startHub()
	s = s.withPartnerHTTP()
	s.write("fulfil.yaml", definition)
	s.write("handle.sh", `echo "$SYN_SENDER $SYN_HANDLER" >> calls; cat`)
	s.write("seller.yaml", `{processes: [fulfil.yaml], handlers: {"*": {command: sh handle.sh}}}`)
	s.write("order.json", "{}")
	s.serve("partner serve --creds seller.creds --dir seller --config seller.yaml --http " + s.http)
	seller = func(command string) string { return "partner " + command + " --creds seller.creds" }
	for _, buyer := range []string{"acme", "globex"} {
		s.run(0, "partner send order.json --to seller --pip 3A4 --id PO-1 --creds "+buyer+".creds")
		s.run(0, seller(`process signal PO-1 picked --data '{"quantity": 2}' --from `+buyer))
		s.run(0, seller(`process signal PO-1 picked --data '{"qty": 3}' --from `+buyer))
	}
	return s, seller
}

func (s *site) called(want map[string]int) {
	s.t.Helper()
	for call, n := range want {
		if got := strings.Count(s.read("calls"), call+"\n"); got != n {
			s.t.Errorf("%s was called %d times, want %d", call, got, n)
		}
	}
}

func TestAMistypedEventHoldsAnOrderUntilItIsRepaired(t *testing.T) {
	s, seller := heldOrders(t, fulfilProcess)
	for _, buyer := range []string{"acme", "globex"} {
		s.eventually(seller("process status PO-1 --from "+buyer), "a repair, since picked.output.data.quantity")
	}
	s.run(3, seller("attention --check")).prints("incident", "task deliver/ship", "acme", "globex")
	s.run(0, seller("process list --state incident")).prints("VERSION", "globex")
	s.run(2, seller("process discard PO-1 picked")).printsErr("several instances")
	s.run(1, seller("process skip PO-1 order --from acme")).printsErr("ends only with a result")

	s.run(0, seller("process discard PO-1 picked --from acme --as ann --reason typo")).prints("waiting for event picked")
	s.run(0, seller(`process signal PO-1 picked --data '{"quantity": 3}' --from acme`))
	s.eventually(seller("process status PO-1 --from acme"), "(fulfil, from acme): done")
	s.run(0, seller("process history PO-1 --from acme")).prints(`{"qty":3}`, "incident", "discard", "ann", "typo")
	s.run(1, seller("process retry PO-1 --from acme")).printsErr("only an instance that has failed")

	token := []string{"Authorization", s.token("seller.creds")}
	const globex = "?id=PO-1&process=fulfil&from=globex"
	const retry = `{"task": "ship", "input": {"n": 3}, "by": "erp", "key": "1"}`
	s.call("/v1/instance/retry"+globex, retry, token...).is(http.StatusOK, `"id":"PO-1"`)
	s.call("/v1/instance/retry"+globex, retry, token...).is(http.StatusOK, `"repeat":true`)
	s.call("/v1/instance/skip"+globex, `{"task": "ship", "key": "1"}`, token...).is(http.StatusConflict, "another repair")
	s.run(1, seller("process cancel PO-2 --from nobody")).printsErr("the hub does not know nobody")
	s.run(0, seller("process cancel PO-2 --from acme")).prints("remembered")
	s.call("/v1/instance"+globex+"&wait=1m", "", token...).is(http.StatusOK, `"state":"done"`)
	s.call("/v1/instance/history"+globex, "", token...).is(http.StatusOK, `"what":"retry"`, `"by":"erp (HTTP)"`)
	s.called(map[string]int{"acme ship": 2, "globex ship": 2, "acme recall": 0, "globex recall": 0})
	s.run(0, seller("attention --check"))
}

func TestACorrectedDefinitionReachesTheInstancesThatCanMove(t *testing.T) {
	s, seller := heldOrders(t, fulfilProcess)
	s.eventually(seller("process status PO-1 --from globex"), "a repair")
	s.run(0, seller("process discard PO-1 picked --from globex"))
	s.write("v2/fulfil.yaml", strings.Replace(fulfilProcess, "wait: picked", "wait: picked\n        returns: {quantity: int}", 1))
	s.run(0, seller("process add v2/fulfil.yaml"))
	s.run(0, seller("process migrate --all --process fulfil --dry-run")).prints("deliver/picked has started, and is different")
	s.run(1, seller("process migrate PO-1 --from acme")).printsErr("has started")

	s.write("v3/fulfil.yaml", strings.NewReplacer(
		"=picked.output.data.quantity", `'=has(picked.output.data.qty) ? picked.output.data.qty : picked.output.data.quantity'`,
		"      picked:", "      note: {call: note}\n      picked:").Replace(fulfilProcess))
	s.run(0, seller("process add v3/fulfil.yaml"))
	s.run(0, seller("process migrate --all --process fulfil --dry-run")).prints("can move to 3")
	s.run(0, seller("process status PO-1 --from acme")).prints("incident", "version 1")
	s.run(0, seller("process migrate --all --process fulfil")).prints("moved to 3")
	s.run(0, seller(`process signal PO-1 picked --data '{"qty": 3}' --from globex`))
	for _, buyer := range []string{"acme", "globex"} {
		s.eventually(seller("process status PO-1 --from "+buyer), "(fulfil, from "+buyer+"): done")
		s.called(map[string]int{buyer + " ship": 2, buyer + " note": 1, buyer + " recall": 0})
	}
	if got := s.run(0, seller("process show fulfil --version 1")).stdout.String(); got != fulfilProcess {
		t.Errorf("version 1 is %q", got)
	}
	s.call("/v1/definition?process=fulfil", "", "Authorization", s.token("seller.creds")).is(http.StatusOK, "call: note")
	s.run(1, seller("process migrate PO-1 --from acme --to 9")).printsErr("no version 9")
}

func TestWithoutIncidentsAnOrderFailsAndCanRunAgain(t *testing.T) {
	s, seller := heldOrders(t, strings.Replace(fulfilProcess, "incidents: true\n", "", 1))
	s.run(0, "partner process check fulfil.yaml").prints(`add the line "incidents: true"`)
	s.eventually(seller("process status PO-1 --from acme"), "(fulfil, from acme): failed")
	s.run(0, seller("process history PO-1 --from acme")).prints("undone", `handler recall {"n":2}`)
	s.run(0, seller("process retry PO-1 --from acme"))
	s.run(0, seller(`process signal PO-1 picked --data '{"quantity": 5}' --from acme`))
	s.eventually(seller("process status PO-1 --from acme"), "(fulfil, from acme): done")
	s.called(map[string]int{"acme ship": 2, "acme recall": 1})
	s.run(0, seller("process list --from acme")).prints("done").lacks("failed")
}

func TestAWrongEventIsTurnedAwayAnEarlyCancelCountsAndTasksHaveRoles(t *testing.T) {
	s := startSite(t)
	s.write("p.yaml", `{process: p, tasks: {paid: {wait: paid, returns: {amount: decimal}},
  check: {ask: "Right?", role: Accounts}, sign: {ask: "Signed?", role: board}}}`)
	s.run(0, "partner process cancel A --party shop --reason early").prints("remembered")
	s.run(3, "partner process run p.yaml --party shop --id A").printsErr("cancelled: early")
	s.run(0, "partner process cancel B --party shop --from acme")
	s.run(4, "partner process run p.yaml --party shop --id B --wait 0")
	s.run(0, "partner task list --party shop --role accounts").prints("Right?").lacks("Signed?")
	s.run(1, `partner process signal B paid --party shop --id 7 --data '{"amt": 1}'`).printsErr("data.amount is missing")
	s.run(0, "partner refused --party shop").prints("turned away")
	s.run(0, `partner process signal B paid --party shop --id 7 --data '{"amount": 1}'`).printsErr("stored")
	s.run(0, "partner process history B --party shop").prints("turned-away", `paid 7 {"amount":1}`)
}

func TestARetryOpensNoGateUnlessItIsToldTo(t *testing.T) {
	s := startSite(t)
	s.write("p.yaml", `{process: p, incidents: true, tasks: {ship: {when: input.okay, ask: "Ship?"},
  refuse: {when: "!input.okay", ask: "Refuse?"}, lines: {each: =input.lines, set: =item.n}}}`)
	s.run(4, `partner process run p.yaml --party shop --id A --input '{"lines": [{"n": 1}, {}]}' --wait 0`)
	s.eventually("partner process status A --party shop", "no such key: n")
	s.run(1, "partner process retry A --party shop").printsErr("still cannot be computed", "--open-gate")
	s.run(1, "partner process retry A lines --party shop").printsErr("such as lines/1")
	s.run(0, "partner process retry A ship --open-gate --party shop --key k")
	s.run(0, "partner process retry A ship --open-gate --party shop --key k").printsErr("was made before")
	s.run(0, "partner task list --party shop").prints("Ship?").lacks("Refuse?")
}

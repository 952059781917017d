package integration

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// eventually repeats a command until it prints a text.
func (s *site) eventually(line, text string) {
	s.t.Helper()
	hubtest.Eventually(s.t, line+" prints "+text, func() bool {
		p := s.start(line)
		return p.wait() == 0 && strings.Contains(p.stdout.String(), text)
	})
}

func (s *site) copyExample(names ...string) {
	for _, name := range names {
		s.write(name[strings.LastIndex(name, "/")+1:], string(must(os.ReadFile("../../examples/"+name))))
	}
}

func TestARunWithCommandsEndsFailsOrIsStuck(t *testing.T) {
	s := startSite(t)
	s.write("trip.widl", `struct Room : WFL_Data { long nights; double rate; };
interface Stay : Compound_TTask {
    long Execute ();
    long Abort ();  enabled by ([Hold, Abort] || [Charge, Abort]);
    long Commit (); enabled by ([Charge, Commit]);
};
interface Hold : TTask {
    long Execute (in Room asked) enabled by ([Stay, Execute]);
    long Abort ();
    long Commit (out Room got);
};
interface Charge : TTask {
    long Execute (in Room got) enabled by ([Hold, Commit] && got.rate <= 250.00);
    long Abort ();
    long Commit ();
};`)
	s.write("handle.sh", `echo "$SYN_ID $SYN_HANDLER" >> calls
case $SYN_HANDLER in
hold) sed s/asked/got/ ;;
charge) [ "$SYN_ID" != declined ] || { echo the card is declined >&2; exit 3; }; cat ;;
esac`)
	run := func(code int, id, rate string) *process {
		return s.run(code, `partner process run trip.widl --party agency --exec 'sh handle.sh' --id `+id+` --input '{"asked": {"nights": 2, "rate": `+rate+`}}'`)
	}
	for range 2 {
		run(0, "fine", "250.00").prints(`{"got":{"nights":2,"rate":250.00}}`)
	}
	s.write("next/trip.widl", strings.Replace(s.read("trip.widl"), "250.00", "100.00", 1))
	s.run(0, "partner process add next/trip.widl --party agency")
	run(0, "fine", "250.00")
	s.run(0, "partner process definitions --party agency").prints("2 of 2")
	run(1, "fine", "1").printsErr("other input")
	run(3, "declined", "100").printsErr("Charge: the card is declined")
	run(4, "dear", "250.01").printsErr("stuck", "the gate of Charge", "rate <= 250.00")
	s.run(0, "partner process list --party agency --state stuck").prints("dear")
	s.run(0, "partner process cancel dear --party agency --reason 'too dear'").prints("handler hold-abort, to undo Hold")
	run(3, "dear", "250.01").printsErr("cancelled: too dear")
	s.holds("calls", "fine hold\nfine charge\ndeclined hold\ndeclined charge\ndeclined hold-abort\ndear hold\ndear hold-abort\n")
	s.run(0, "partner process status declined --party agency --json").prints(`"state":"failed"`, `"name":"Hold"`, `"state":"aborted"`)
	s.run(0, "partner process graph fine --party agency").prints("Hold: committed")
	s.run(1, "partner process status fine --party agnecy").printsErr("has never had a process")
}

func TestMirroredProcessesWithCredentialsOutliveAKill(t *testing.T) {
	s := newSite(t)
	s.add("hub", "party buyer", "party seller", "party shipper")
	s.startHub()
	s.copyExample("purchase/buy.yaml", "purchase/sell.yaml", "purchase/ship.yaml")
	tours := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Syn-Key") == "" || r.Header.Get("Syn-Id") != "buyer%2FPO%2F1" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
		_, _ = io.Copy(w, r.Body)
	}))
	defer tours.Close()
	s.write("shipper.yaml", "processes: [ship.yaml]\nhandlers:\n  plan-tour: {url: "+tours.URL+"}")
	s.write("seller.yaml", "processes: [sell.yaml]")
	const serveSeller = "partner serve --creds seller.creds --dir seller --config seller.yaml"
	seller := s.serve(serveSeller)

	buy := `partner process run buy.yaml --creds buyer.creds --exec true --id PO/1 --input '{"item": "pump", "quantity": 3, "price": 19.90, "period": "1ms"}'`
	buyer := s.start(buy)
	s.eventually("partner process status PO/1 --creds seller.creds", "the result of conversation buyer/PO/1 (3B12) with shipper")
	seller.kill()
	buyer.kill()
	s.serve("partner serve --creds shipper.creds --dir shipper --config shipper.yaml")
	s.serve(serveSeller)
	s.run(0, buy).prints(`"paid 59.70"`)
	s.eventually("partner process status PO/1 --creds seller.creds", `output: "invoiced"`)
	s.run(0, "partner object get order buyer/PO/1 --creds seller.creds").prints(`{"item":"pump","state":"open"}`)
	s.run(0, "partner process events --creds seller.creds --type object").prints("order/buyer/PO/1")
	s.write("late.json", "{}")
	s.run(3, "partner send late.json --creds buyer.creds --to seller --pip 3A9 --id PO/1").prints("too late")
}

func TestEventsPeopleAndTheTimeoutHandler(t *testing.T) {
	s := securedSite(t)
	s.write("claim.yaml", `process: claim
start: {event: claimed}
tasks:
  check: {call: hang, timeout: 1ms}
  approve: {when: check.done, ask: '="Pay " + string(input.amount) + "?"', returns: {ok: bool}}
  payment: {when: approve.done && approve.output.ok, wait: {all: [paid, booked]}}
output: =payment.output.map(e, e.source)`)
	s.write("config.yaml", `processes: [claim.yaml]
timeouts:
  - {if: task == "check" && retries < 2, do: retry}
  - {if: input.amount < 100, do: ignore}
  - {do: abort}`)
	s.serve("partner serve --creds seller.creds --dir seller --config config.yaml")
	s.env = append(s.env, "NATS_CREDS=seller.creds")
	nc := s.as("seller.creds")
	must(nc.Request("syn.event.seller", []byte(
		`[{"type": "Claimed", "key": "C-1", "data": {"amount": 12.50}}, {"type": "claimed", "kye": "C-3"}]`), hubtest.Timeout))
	s.run(0, `partner process signal C-2 claimed --data '{"amount": 100}'`)
	s.eventually("partner process status C-2", "check: timeout")
	s.eventually("partner task list", "Pay 12.50?")
	s.run(0, "partner refused").prints("unknown-field", "kye")

	s.run(0, `partner task save C-1 approve --as clerk --draft '{"note": "asked for the receipt"}'`)
	s.run(1, "partner task take C-1 approve --as manager").printsErr("clerk has taken approve")
	s.run(0, "partner task leave C-1 approve --as clerk")
	s.run(0, "partner task take C-1 approve --as manager").prints("asked for the receipt")
	s.run(1, "partner task complete C-1 approve --as manager --output '{}'").printsErr("output.ok is missing")
	s.run(0, "partner process signal C-1 booked --source ledger")
	s.run(0, `partner task complete C-1 approve --as manager --output '{"ok": true}'`)
	s.run(0, "partner process status C-1").prints("waiting for event paid with key C-1")
	s.run(0, "partner process signal C-1 paid --source bank")
	s.run(0, "partner process status C-1").prints(`output: ["bank","ledger"]`)
}

func TestPatternsWorkersAndAGatewayWithCredentials(t *testing.T) {
	s := securedSite(t)
	s.write("patterns.yaml", `pattern: count-all
about: Counts the items of a long list
input: [any]
implementations:
  - name: in-parts
    pattern: map-reduce
    with: {items: =input, map: count, reduce: total}
`)
	s.write("count.yaml", "{process: count, tasks: {all: {pattern: count-all}}}")
	s.write("list.json", "["+strings.Repeat(`"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",`, 4999)+`"x"]`)
	s.write("buyer.yaml", "gateways: {seller: {hand: [count]}}\nhandlers: {total: {command: 'echo $(( $(tr , + | tr -d []) ))'}}")
	s.write("seller.yaml", "gateways: {buyer: {accept: [count]}}")
	s.run(0, "partner pattern add patterns.yaml --creds seller.creds")
	s.run(0, "partner pattern search long LIST --creds buyer.creds").prints("count-all")
	s.run(0, "sh -c 'partner pattern export --author seller --creds buyer.creds | partner pattern import - --creds buyer.creds'")
	s.run(0, "partner pattern show count-all --creds buyer.creds").prints("# by buyer", "# by seller", "reduce: total")
	s.run(0, "partner pattern remove count-all --creds seller.creds")
	if list := s.run(0, "partner pattern list --creds seller.creds --json").stdout.String(); strings.Count(list, "\n") != 3 || strings.Contains(list, `"author":"seller"`) {
		t.Errorf("the registry has %s", list)
	}

	s.serve("partner serve --creds seller.creds --dir seller --config seller.yaml")
	for _, party := range []string{"buyer", "seller"} {
		s.serve("partner worker --creds " + party + `.creds --handler 'count=echo >> ` + party + `.calls; tr , "\n" | grep -c x'`)
	}
	s.run(0, "partner process run count.yaml --creds buyer.creds --config buyer.yaml --id all --input @list.json").prints("5000\n")
	s.run(0, "partner process status all --creds buyer.creds").prints("count-all, as in-parts by buyer", "map-reduce: 5000 items in 8 parts", "count, at gateway seller")
	s.holds("buyer.calls", "\n\n\n\n")
	s.holds("seller.calls", "\n\n\n\n")
}

func TestTheFallbackHandlerCanBeACommand(t *testing.T) {
	s := startSite(t)
	s.write("p.yaml", "{process: p, output: =a.output, tasks: {a: {call: unnamed}}}")
	worker := s.serve("partner worker --party firm --handler '*=echo 1'")
	s.run(0, "partner process run p.yaml --party firm --id A").prints("1\n")
	worker.stop()
	s.write("firm.yaml", `handlers: {"*": {command: echo 2}}`)
	s.run(0, "partner process run p.yaml --party firm --id B --config firm.yaml").prints("2\n")
	s.run(2, "partner worker --party firm --handler 'a b=echo 1'").printsErr(`--handler: `, `"a b"`)
}

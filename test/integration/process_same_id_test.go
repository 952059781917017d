package integration

import (
	"strings"
	"testing"
)

func TestProcessCommandsTellTwoBuyersWithOneIDApart(t *testing.T) {
	s := newSite(t)
	s.add("hub", "party acme", "party globex", "party seller", "party bank")
	s.startHub()
	s.write("sell.yaml", `process: sell
start: {answer: order}
tasks:
  order: {answer: {pip: 3A4, response: {ok: true}}}
  approve: {when: order.done, ask: "Ship it?"}
  paid: {when: approve.done, wait: paid}
  pay: {when: paid.done, transaction: two-phase, parties: [bank], tasks: {x: {set: =order.output.total}}}`)
	s.write("seller.yaml", "processes: [sell.yaml]")
	s.serve("partner serve --creds seller.creds --dir seller --config seller.yaml")
	for buyer, total := range map[string]string{"acme": "10", "globex": "99999"} {
		s.write(buyer+".json", `{"total": `+total+`}`)
		s.run(0, "partner send "+buyer+".json --creds "+buyer+".creds --to seller --pip 3A4 --id PO-2")
		s.eventually("partner task list --creds seller.creds --from "+buyer, buyer)
	}
	s.env = append(s.env, "NATS_CREDS=seller.creds")
	for _, line := range []string{"task complete PO-2 approve --as clerk", "process cancel PO-2", "process graph PO-2"} {
		s.run(2, "partner "+line).printsErr("--process sell --from acme", "--process sell --from globex")
	}
	s.run(2, "partner process signal PO-2 paid").printsErr("acme, globex", "--from")
	s.run(1, "partner process status PO-2 --from seller").printsErr("--from acme")

	s.run(0, "partner task complete PO-2 approve --as clerk --from acme")
	s.run(0, "partner task complete PO-2 approve --as clerk --from globex")
	s.run(0, "partner process signal PO-2 paid --id 1 --from acme").printsErr("stored")
	s.run(0, "partner process signal PO-2 paid --id 1 --from acme").printsErr("a repeat")
	s.run(0, "partner process signal PO-2 paid --id 1 --source acme --from acme --json").prints(`"repeat":true`)
	s.eventually("partner process status PO-2 --from acme", "the result of agreement process/pay")
	s.run(0, "partner process status PO-2 --from globex").prints("event paid with key PO-2")
	s.run(0, "partner process signal PO-2 paid --id 1 --from globex").printsErr("stored")
	s.eventually("partner process status PO-2 --from globex", "belongs to another instance")
	s.run(2, "partner process cancel PO-2").printsErr("--from globex (failed)")

	s.run(0, "partner outcome success --creds bank.creds --id PO-2 --with seller --scope process/pay")
	s.eventually("partner process status PO-2 --from acme", "output: 10")
}

func TestARestartKeepsWhatWasAddedAndTakesAnEditedFile(t *testing.T) {
	s := startSite(t)
	s.env = append(s.env, "SYN_PARTY=firm")
	text := func(n string) string { return "{process: p, tasks: {x: {set: " + n + "}}}" }
	s.write("p.yaml", text("1"))
	s.write("next/p.yaml", text("2"))
	s.write("firm.yaml", "processes: [p.yaml]")
	restart := func(says, current string) {
		t.Helper()
		s.serve("partner serve --dir firm --config firm.yaml").printsErr(says).stop()
		s.run(0, "partner process definitions").prints(current)
	}
	restart("ready", "1 of 1")
	s.run(0, "partner process add next/p.yaml")
	restart("stays current", "2 of 2")
	s.write("p.yaml", text("3"))
	restart("ready", "3 of 3")
	s.run(0, "partner process remove p")
	restart("stays removed", "removed")
}

func TestExecGetsOnlyTheCallsOfItsOwnInstance(t *testing.T) {
	s := startSite(t)
	s.env = append(s.env, "SYN_PARTY=firm")
	s.write("p.yaml", "{process: p, output: =y.output, tasks: {x: {call: h}, go: {wait: go, when: x.done}, y: {call: h, when: go.done}}}")
	s.run(4, "partner process run p.yaml --id idle --wait 0")
	run := func(id string) *process {
		return s.start("partner process run p.yaml --id " + id + ` --exec 'echo $SYN_ID >> ` + id + `.calls; echo \"by ` + id + `\"'`)
	}
	a := run("a")
	s.eventually("partner process status a", "event go")
	b, again := run("b"), run("b")
	s.eventually("partner process status b", "event go")
	s.run(0, "partner process signal b go")
	b.exits(0).prints(`"by b"`)
	again.exits(0).prints(`"by b"`)
	s.run(0, "partner process status idle").prints("no running program or worker has h")
	s.run(0, "partner process signal a go")
	a.exits(0).prints(`"by a"`)
	// A call may come twice when programs come and go, but never for another instance.
	for _, id := range []string{"a", "b"} {
		if calls := s.read(id + ".calls"); strings.ReplaceAll(calls, id+"\n", "") != "" {
			t.Errorf("the command of %s was called for %q", id, calls)
		}
	}

	s.write("firm.yaml", `handlers: {h: {command: "echo 7"}}`)
	s.serve("partner serve --dir firm --config firm.yaml")
	s.run(0, "partner process signal c go")
	run("c").exits(0).prints("7")
}

func TestRunStartsAnOlderTextWithoutMakingItCurrent(t *testing.T) {
	s := startSite(t)
	s.env = append(s.env, "SYN_PARTY=firm")
	s.write("old.yaml", "{process: p, tasks: {x: {set: old}}}")
	s.write("new.yaml", "{process: p, tasks: {x: {set: new}}}")
	s.run(0, "partner process run old.yaml --id 1").prints(`"old"`)
	s.run(0, "partner process add new.yaml")
	s.run(0, "partner process run old.yaml --id 2").prints(`"old"`).printsErr("version 2 stays the current one")
	s.run(0, "partner process definitions").prints("2 of 2")
	s.run(0, "partner process remove p")
	s.run(0, "partner process run old.yaml --id 3").prints(`"old"`)
}

func TestExecTakesTheCallsOfAPattern(t *testing.T) {
	s := startSite(t)
	s.env = append(s.env, "SYN_PARTY=firm")
	s.write("p.yaml", "{process: p, tasks: {x: {pattern: work}}}")
	const exec = ` --exec 'echo \"$SYN_HANDLER\"'`
	s.run(0, "partner process run p.yaml --id alone"+exec).prints(`"work"`)
	s.serve("partner serve --dir firm")
	s.run(0, "partner process run p.yaml --id beside-serve"+exec).prints(`"work"`)
}

func TestASecondTieToOneAgreementSuggestsAScope(t *testing.T) {
	s := startSite(t)
	s.run(0, "partner object tie acme --party seller --id PO-1 --with bank")
	s.run(0, "partner object tie globex --party seller --id PO-1 --with bank").printsErr("warning: transaction acme", "--scope")
}

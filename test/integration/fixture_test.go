package integration

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A fixture is the data that one release has stored, with work left open. It is never written again: a new format gets a new one.
var writeFixture = flag.String("write-fixture", "", "write a fixture of this version to `testdata/NAME.zip`")

const fixtureProcess = `process: claim
transaction: saga
tasks:
  stage: {write: {type: claim, id: =id, value: =input}}
  hold: {when: stage.done, call: hold, undo: release}
  approve: {when: hold.done, ask: "Pay?"}
  lines: {when: approve.done, each: =input.lines, set: =item * 2}
  payment: {when: lines.done, wait: paid}
output: =sum(lines.output)
`

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("only with -write-fixture")
	}
	s := securedSite(t)
	afterBackup := s.storeSecondFormats()
	s.leaveWorkOpen()
	// A restored folder is on hold, so its deadlines wait for the test, however many years that takes.
	s.run(0, "synservice backup hub.backup"+asOperator)
	afterBackup()
	s.hub.stop()
	must(0, os.Rename(s.path("hub/operator.creds"), s.path("operator.creds")))
	must(0, os.RemoveAll(s.path("hub")))
	s.run(0, "synservice restore hub.backup --data hub")

	var b bytes.Buffer
	w := zip.NewWriter(&b)
	must(0, w.AddFS(os.DirFS(s.dir)))
	must(0, w.Close())
	must(0, os.MkdirAll("testdata", 0o777))
	must(0, os.WriteFile(filepath.Join("testdata", *writeFixture+".zip"), b.Bytes(), 0o666))
}

// leaveWorkOpen stores work of every kind on a secured site, for finishFixture.
func (s *site) leaveWorkOpen() {
	s.write("claim.yaml", fixtureProcess)
	s.write("pattern.yaml", "{pattern: twice, implementations: [{set: =input * 2}]}")
	s.write("remote.yaml", "{process: remote, tasks: {a: {pattern: twice, gateway: buyer}}}")
	s.write("large.json", `{"pad": "`+strings.Repeat("x", 600<<10)+`"}`)
	seller := s.serve("partner serve --creds seller.creds --dir seller --exec 'cat confirmation.json'")
	s.run(0, sendOrder+" --creds buyer.creds --notify shipper")
	s.run(0, "partner evidence PO-1 --creds buyer.creds --out proof")
	seller.stop()
	s.run(4, outcomeCommand("buyer", "success", "open", "seller --wait 0"))
	s.run(4, "partner send large.json --creds buyer.creds --to seller --pip 3C3 --id unread --wait 0")
	s.run(0, `partner object put stock pump '{"count": 3}' --creds seller.creds`)
	s.run(0, `partner object put stock pump '{"count": 2}' --creds seller.creds --tx sale`)
	s.run(0, "partner object tie sale --creds seller.creds --id open --with buyer")
	s.run(0, "partner pattern add pattern.yaml --creds buyer.creds")
	for _, id := range []string{"C-1", "C-2"} {
		run := s.start(
			`partner process run claim.yaml --creds seller.creds --exec true --input '{"lines": [1.25, 2]}' --id ` + id).
			printsErr("a person")
		run.signal(os.Interrupt)
		run.exits(4)
	}
	run := s.start("partner process run remote.yaml --creds seller.creds --input 21 --id R-1").printsErr("gateway buyer")
	run.signal(os.Interrupt)
	run.exits(4)
	s.write("messages.txt", `syn.outcome.seller {"id": "open", "parties": ["buyer", "seller"], "outcome": "success", "timeout": "PT2H"}
syn.event.seller {"type": "paid", "key": "C-1", "id": "1", "source": "bank", "data": {"amount": 6.50}, "keep": "P30D"}
`)
}

func TestWhatAReleaseHasStoredOpensAndItsWorkIsFinished(t *testing.T) {
	t.Parallel()
	fixtures := must(filepath.Glob("testdata/*.zip"))
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, name := range fixtures {
		t.Run(filepath.Base(name), func(t *testing.T) {
			s, fixture := newSite(t), must(zip.OpenReader(name))
			defer fixture.Close()
			must(0, os.CopyFS(s.dir, fixture))
			s.run(0, "synservice restore hub.backup --data again")
			s.run(0, "partner verify proof order.json confirmation.json --creds buyer.creds")
			s.startHub()
			if filepath.Base(name) != "format-1.zip" {
				s.openSecondFormats()
			}
			s.finishFixture()
			s.run(0, "synservice audit --creds operator.creds")
		})
	}
}

func (s *site) finishFixture() {
	s.run(0, sendOrder+" --creds buyer.creds --notify shipper")
	s.run(0, "partner watch --creds shipper.creds --count 1").prints("success: PO-1")
	s.run(0, "partner object get stock pump --creds seller.creds").prints(`{"count":3}`)
	nc := must(must(agreement.LoadCredentials(s.path("seller.creds"))).Connect(s.listen))
	defer nc.Close()
	for line := range strings.Lines(s.read("messages.txt")) {
		subject, body, _ := strings.Cut(line, " ")
		must(nc.Request(subject, []byte(body), hubtest.Timeout))
	}
	s.write("seller.yaml", "handlers: {release: {command: 'echo $SYN_ID >> released'}}")
	s.write("buyer.yaml", "gateways: {seller: {accept: [twice]}}")
	s.serve("partner serve --creds seller.creds --dir seller --config seller.yaml")
	s.serve("partner serve --creds buyer.creds --dir buyer --config buyer.yaml")
	s.holds("seller/agreed/buyer/3C3/unread.json", s.read("large.json"))
	s.eventually("synservice status R-1 --creds operator.creds", "success (agreed)")

	s.run(0, "synservice resume --creds operator.creds")
	s.eventually("partner object get stock pump --creds seller.creds", `{"count":2}`)
	s.eventually("partner process status R-1 --creds seller.creds", "output: 42")
	s.run(0, "partner task complete C-1 approve --as clerk --creds seller.creds")
	s.run(0, "partner process cancel C-2 --creds seller.creds")
	s.eventually("partner process status C-1 --creds seller.creds", "output: 6.50")
	s.eventually("partner process status C-2 --creds seller.creds", "(claim): failed")
	s.holds("released", "C-2\n")
	if list := s.run(0, "partner object list claim --creds seller.creds").prints("C-1").stdout.String(); strings.Contains(list, "C-2") {
		s.t.Errorf("the cancelled claim is public:\n%s", list)
	}
}

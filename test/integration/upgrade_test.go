package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A dealer orders from the next one without pause, and confirms the orders of another with a process.
type dealer struct {
	*site        // with the release that it runs
	name, to     string
	server, load *process
	agreed       []string       // the orders that its earlier loads have reported
	delivered    map[string]int // how often each order has appeared in its folder
}

const confirmProcess = `process: confirm
start: {answer: order}
tasks:
  order: {answer: {pip: 3A4, response: {confirmed: true}}}
  book: {when: order.done, write: {type: order, id: =id, value: {booked: true}}}
`

func (d *dealer) as() string { return " --creds " + d.name + ".creds" }

// open starts the dealer's programs. A send that meets a node's restart may be repeated, but none may end in failure.
func (d *dealer) open() {
	must(0, os.RemoveAll(d.path(d.name+".stop")))
	// The server must be ready first: without one, a send takes the confirmation itself, and the folder gets none.
	d.server = d.serve("partner serve --config dealer.yaml --dir " + d.name + d.as())
	d.load = d.shell(fmt.Sprintf(`i=%d; until [ -e %s.stop ] || [ ! -e order.json ]; do i=$((i+1))
		until partner send order.json --to %s --pip 3A4 --notify carrier --id %[2]s-$i %[4]s >/dev/null; do
			[ $? != 3 ] && [ -e order.json ] || exit 1
		done
		echo %[2]s-$i
	done`, len(d.agreed), d.name, d.to, d.as()))
}

func (d *dealer) reported() []string { return strings.Fields(d.load.stdout.String()) }

func (d *dealer) stopOrdering() {
	d.write(d.name+".stop", "")
	d.load.exits(0)
	d.agreed = append(d.agreed, d.reported()...)
}

// take empties the folder of confirmations, as an ERP does, so that a second delivery would show.
func (d *dealer) take() {
	dir := d.name + "/agreed/" + d.to + "/3A4/"
	for _, file := range d.files(dir) {
		d.delivered[strings.TrimSuffix(file, ".json")]++
		must(0, os.Remove(d.path(dir+file)))
	}
}

// restart replaces all programs of the dealer by those of a release.
func (d *dealer) restart(release *site) {
	d.stopOrdering()
	d.server.stop()
	d.take()
	d.site = release
	d.open()
}

// keepTrading waits until each dealer has begun and finished another order.
func keepTrading(after string, dealers []*dealer) {
	var before []int
	for _, d := range dealers {
		before = append(before, len(d.reported()))
	}
	for i, d := range dealers {
		hubtest.Eventually(d.t, d.name+" trades after "+after, func() bool {
			return d.load.ended() || len(d.reported()) >= before[i]+2
		})
		if d.load.ended() {
			d.t.Fatalf("an order of %s has failed after %s", d.name, after)
		}
		d.take()
	}
}

func (s *site) awaitNode(address string) {
	s.t.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(s.read("operator.creds")))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}, Timeout: hubtest.Timeout}
	defer client.CloseIdleConnections()
	hubtest.Eventually(s.t, address+" is ready", func() bool {
		response, err := client.Get("https://" + address + "/readyz")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

// The steps are those of "Upgrades" in docs/installing.md.
func TestAClusterAndPartnersOfTheFirstReleaseAreUpgradedUnderLoad(t *testing.T) {
	s := newSite(t)
	lines, addresses := s.cluster(), make([]string, 3)
	old := s.withFirstRelease()
	s.write("order.json", order)
	s.write("confirmation.json", confirmation)
	s.write("confirm.yaml", confirmProcess)
	s.write("dealer.yaml", "processes: [confirm.yaml]")
	old.add("n0", "party buyer", "party seller", "listener shipper")
	old.add("n0", "party early", "party late", "party never", "listener carrier")
	s.write("operator.creds", s.read("n0/operator.creds"))
	const operator = " --creds operator.creds"
	for i := range lines {
		addresses[i] = hubtest.FreeAddress(t)
		lines[i] = strings.Replace(lines[i], "--http ''", "--tls --http "+addresses[i], 1)
		if i > 0 {
			s.write(fmt.Sprintf("n%d/trust.json", i), s.read("n0/trust.json"))
		}
	}
	nodes := old.serveAll(lines, "")
	old.leaveWorkOpen()
	early := &dealer{site: old, name: "early", to: "late", delivered: map[string]int{}}
	late := &dealer{site: old, name: "late", to: "never", delivered: map[string]int{}}
	never := &dealer{site: old, name: "never", to: "early", delivered: map[string]int{}}
	dealers := []*dealer{early, late, never}
	for _, d := range dealers {
		d.open()
	}
	keepTrading("the start", dealers)
	old.run(0, "partner evidence never-1 --out first.proof"+never.as())
	s.write("never.keys", old.output("partner keys"+never.as())+"\n")
	old.run(0, "synservice backup old.backup"+operator)

	for i := range nodes {
		nodes[i].stop()
		nodes[i] = s.start(lines[i])
		s.awaitNode(addresses[i])
		keepTrading(fmt.Sprint("the upgrade of node ", i), dealers)
	}
	// One partner is upgraded before the rotation, one after it, and one not at all.
	early.restart(s)
	keepTrading("the upgrade of a partner", dealers)
	s.run(0, "synservice keys rotate --data n0")
	for _, node := range []string{"n1", "n2"} {
		hubtest.Eventually(t, node+" has the new keys in force", func() bool { return s.keyring(node).InForce == 1 })
	}
	keepTrading("the rotation", dealers)
	s.run(0, "synservice backup new.backup"+operator)
	late.restart(s)
	// Release 0.1.0 cannot learn the new keys, so docs/keys.md has it edit its file.
	own, _, _ := strings.Cut(s.read("never.creds"), "hub-key:")
	s.write("never.creds", own+s.output("synservice keys export --data n0")+"\n")
	never.restart(old)
	keepTrading("the last step", dealers)

	for _, d := range dealers {
		d.stopOrdering()
	}
	s.bookedOnce(dealers)
	s.finishFixture()
	s.run(0, "synservice audit"+operator).prints("mismatches: 0")

	s.run(0, "partner verify proof order.json confirmation.json"+asBuyer)
	s.run(0, "partner verify first.proof order.json"+early.as())
	old.run(0, "partner verify first.proof order.json --keys never.keys")
	s.run(0, "partner evidence --out last.proof "+never.agreed[len(never.agreed)-1]+early.as())
	old.run(0, "partner verify last.proof order.json"+never.as())

	s.run(0, "synservice audit new.backup").prints("mismatches: 0")
	s.run(0, "synservice restore old.backup --data restored")
	address := hubtest.FreeAddress(t)
	s.serve("synservice serve --tls --data restored --trust-from n0 --http '' --listen " + address)
	s.run(0, "partner evidence PO-1 --server "+address+asBuyer).prints(s.read("proof"))
	s.run(0, "synservice audit --server "+address+operator).prints("mismatches: 0")
}

// bookedOnce checks that each order is once in its sender's folder, in its receiver's objects, and in the listener's feed.
func (s *site) bookedOnce(dealers []*dealer) {
	var all []string
	same := func(where string, got, want []string) {
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			s.t.Errorf("%s has %v, want %v", where, got, want)
		}
	}
	ids := func(p *process) (ids []string) {
		for _, l := range p.lines() {
			ids = append(ids, l.ID)
		}
		return ids
	}
	for i, d := range dealers {
		all = append(all, d.agreed...)
		hubtest.Eventually(s.t, d.name+" has every confirmation", func() bool {
			d.take()
			return len(d.delivered) >= len(d.agreed)
		})
		receiver := dealers[(i+1)%len(dealers)]
		var objects *process
		hubtest.Eventually(s.t, receiver.name+" has booked every order", func() bool {
			objects = receiver.run(0, "partner object list order --json"+receiver.as())
			return len(objects.lines()) >= len(d.agreed)
		})
		same("the list of objects of "+receiver.name, ids(objects), d.agreed)
		objects.lacks(`"version":2`)
	}
	for _, d := range dealers {
		d.server.stop()
		d.take()
		same("the folder of "+d.name, slices.Collect(maps.Keys(d.delivered)), d.agreed)
		if slices.Max(slices.Collect(maps.Values(d.delivered))) > 1 {
			s.t.Errorf("%s has got a confirmation twice: %v", d.name, d.delivered)
		}
		s.holdsOnly(d.name + "/failed")
	}
	// A last result marks the end of the feed.
	s.run(3, outcomeCommand("early", "failure", "end", "late --notify carrier"))
	feed := s.run(0, fmt.Sprint("partner watch --creds carrier.creds --json --count ", len(all)+1))
	same("the feed", ids(feed), append(all, "end"))
}

package integration

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// handlerScript notes each call in a file. It rejects ids with "bad", and never gives the same response twice.
const handlerScript = `echo "$SYN_SENDER $SYN_PIP $SYN_ID" >> "$SYN_PARTY.calls"
case "$SYN_ID" in *bad*) echo unwanted >&2; exit 3;; esac
echo "{\"confirmation\": $$}"
`

// A clerk answers PIP 3A9 through the folders.
const firmConfig = `counterparts: {"*": {receive: {3A9: {folders: true}, "*": {}}}}`

// A market is a hub, and firms that trade through folders and whose ERPs empty those folders.
type market struct {
	*site
	secured bool
	firms   map[string]*process
	// taken is what the ERPs have taken, by path.
	taken map[string]string
}

func newMarket(t *testing.T, secured bool, firms ...string) *market {
	m := &market{site: newSite(t), secured: secured, firms: map[string]*process{}, taken: map[string]string{}}
	m.write("handler.sh", handlerScript)
	m.write("firm.yaml", firmConfig)
	for _, firm := range firms {
		if secured {
			m.add("hub", "party "+firm)
		}
	}
	m.startHub()
	if secured {
		m.write("operator.creds", m.read("hub/operator.creds"))
	}
	m.open(firms...)
	return m
}

func withAndWithoutCredentials(t *testing.T, story func(t *testing.T, secured bool)) {
	t.Parallel()
	t.Run("with credentials", func(t *testing.T) { story(t, true) })
	t.Run("without", func(t *testing.T) { story(t, false) })
}

func (m *market) as(name string) string {
	switch {
	case m.secured:
		return " --creds " + name + ".creds"
	case name == "operator":
		return ""
	}
	return " --party " + name
}

func (m *market) open(firms ...string) {
	m.t.Helper()
	for _, firm := range firms {
		m.firms[firm] = m.serve("partner serve --config firm.yaml --exec 'sh handler.sh' --dir " + firm + m.as(firm))
	}
}

func (m *market) close(firms ...string) {
	m.t.Helper()
	for _, firm := range firms {
		m.firms[firm].stop()
	}
}

func (m *market) backUp(file string) { m.run(0, "synservice backup "+file+m.as("operator")) }

func (m *market) restore(file string) {
	m.t.Helper()
	m.hub.kill()
	must(0, os.RemoveAll(m.path("hub")))
	m.run(0, "synservice restore --data hub "+file)
	m.startHub()
}

// awaitHandBack waits until firms that kept running have handed back so many times.
func (m *market) awaitHandBack(times int, firms ...string) {
	m.t.Helper()
	for _, firm := range firms {
		hubtest.Eventually(m.t, firm+" has handed back", func() bool {
			return strings.Count(m.firms[firm].stderr.String(), "msg=ready") > times
		})
	}
}

// A deal is one conversation. Its id says how it must end.
type deal struct{ from, to, pip, id string }

func (d deal) fails() bool { return strings.Contains(d.id, "bad") }

func (d deal) request() string {
	padding := ""
	if strings.Contains(d.id, "large") {
		padding = strings.Repeat("x", 600<<10)
	}
	return fmt.Sprintf(`{"from": %q, "id": %q, "padding": %q}`, d.from, d.id, padding)
}

func (d deal) atSender(folder string) string {
	return fmt.Sprintf("%s/%s/%s/%s/%s.json", d.from, folder, d.to, d.pip, d.id)
}

func (d deal) atReceiver(folder string) string {
	return fmt.Sprintf("%s/%s/%s/%s/%s.json", d.to, folder, d.from, d.pip, d.id)
}

// deals are a single-action and a two-action conversation that succeed, and two that fail.
func deals(from, stage string) []deal {
	return []deal{
		{from, "seller", "3C3", stage}, {from, "seller", "3A4", stage},
		{from, "seller", "3C3", stage + "-bad"}, {from, "seller", "3A4", stage + "-bad"},
	}
}

// send returns once the senders have removed the files from their outboxes.
func (m *market) send(deals ...deal) {
	m.t.Helper()
	for _, d := range deals {
		m.write(d.atSender("outbox"), d.request())
	}
	for _, d := range deals {
		m.awaitEmpty(d.from + "/outbox")
		m.awaitEmpty(d.from + "/.state/claimed")
	}
}

// take acts as the firms' ERPs. No name may come twice.
func (m *market) take() {
	for firm := range m.firms {
		for _, folder := range []string{"agreed", "sent", "failed"} {
			for _, file := range m.files(firm + "/" + folder) {
				name := firm + "/" + folder + "/" + file
				if _, twice := m.taken[name]; twice {
					m.t.Errorf("%s is delivered twice", name)
				}
				m.taken[name] = m.read(name)
				must(0, os.Remove(m.path(name)))
			}
		}
	}
}

func (m *market) awaitTaken(names ...string) {
	m.t.Helper()
	for _, name := range names {
		hubtest.Eventually(m.t, name+" is delivered", func() bool {
			m.take()
			return m.taken[name] != ""
		})
	}
}

// files are those that a deal's end delivers on both sides.
func (d deal) files() []string {
	reason := func(name string) string { return strings.TrimSuffix(name, "json") + "reason.txt" }
	switch {
	case d.fails():
		return []string{d.atSender("failed"), d.atReceiver("failed"), reason(d.atSender("failed")),
			reason(d.atReceiver("failed"))}
	case d.pip == "3C3":
		return []string{d.atSender("sent"), d.atReceiver("agreed")}
	}
	return []string{d.atSender("sent"), d.atReceiver("agreed"), d.atSender("agreed"), d.atReceiver("sent")}
}

func (m *market) awaitEnds(deals ...deal) {
	m.t.Helper()
	for _, d := range deals {
		m.awaitTaken(d.files()...)
	}
}

// sameBooks checks that the deals, and nothing else, have ended alike in the folders, the lists and the reconciliations
// of all firms, and that no handler was asked twice.
func (m *market) sameBooks(deals ...deal) {
	m.t.Helper()
	m.awaitEnds(deals...)
	var want []string
	books := map[string][]string{}
	for _, d := range deals {
		files := d.files()
		want = append(want, files...)
		if m.taken[files[0]] != d.request() || m.taken[files[1]] != d.request() {
			m.t.Errorf("%v: a side has another request", d)
		}
		if !d.fails() && m.taken[d.atSender("agreed")] != m.taken[d.atReceiver("sent")] {
			m.t.Errorf("%v: the responses are %q and %q", d, m.taken[d.atSender("agreed")], m.taken[d.atReceiver("sent")])
		}
		state := map[bool]string{true: "failure", false: "success"}[d.fails()]
		books[d.from] = append(books[d.from], strings.Join([]string{d.id, state, d.to, d.pip}, ","))
		books[d.to] = append(books[d.to], strings.Join([]string{d.id, state, d.from, d.pip}, ","))
	}
	for firm, rows := range books {
		m.write(firm+".csv", "id,status,party,pip\n"+strings.Join(rows, "\n"))
		m.run(0, "partner reconcile --check "+firm+".csv"+m.as(firm))
		if listed := m.run(0, "partner list --json"+m.as(firm)).lines(); len(listed) != len(rows) {
			m.t.Errorf("%s lists %v, and has booked %v", firm, listed, rows)
		}
		// Once no record of a delivery is left, every end has been taken, and nothing more will come.
		m.awaitEmpty(firm + "/.state/placed")
		m.holdsOnly(firm + "/pending")
		calls, _ := os.ReadFile(m.path(firm + ".calls")) // a firm may have had none
		sorted := slices.Sorted(strings.Lines(string(calls)))
		if len(slices.Compact(sorted)) != len(sorted) {
			m.t.Errorf("the handler of %s was asked twice:\n%s", firm, calls)
		}
	}
	m.take()
	slices.Sort(want)
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(m.taken))); diff != "" {
		m.t.Errorf("the folders (-want +got):\n%s", diff)
	}
}

func TestRunningPartnersKeepTheirBooksThroughTwoRestores(t *testing.T) {
	withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
		m := newMarket(t, secured, "buyer", "rival", "seller")
		m.backUp("empty")
		ended, clerk := deals("buyer", "ended"), deal{"buyer", "seller", "3A9", "pending-at-backup"}
		m.send(append(ended, clerk)...)
		m.awaitEnds(ended...)
		m.read(clerk.atReceiver("pending"))
		m.backUp("later")

		// Two buyers use the same ids.
		lost := slices.Concat(deals("buyer", "lost"), deals("rival", "lost"), []deal{{"buyer", "seller", "3A4", "large"}, clerk})
		waiting := deal{"rival", "seller", "3A9", "pending-at-loss"}
		m.write(clerk.atReceiver("respond"), confirmation)
		m.send(append(lost[:len(lost)-1:len(lost)-1], waiting)...)
		m.awaitEnds(lost...)
		m.read(waiting.atReceiver("pending"))
		must(0, os.Remove(m.path(waiting.atReceiver("pending"))))

		m.restore("later")
		m.awaitHandBack(1, "buyer", "rival", "seller")
		between := deals("rival", "between")
		m.send(between...)
		m.awaitEnds(between...)
		m.awaitEmpty("buyer/.state/placed")

		m.restore("empty")
		m.awaitHandBack(2, "buyer", "rival", "seller")
		m.holdsOnly("seller/pending")
		m.write(waiting.atReceiver("respond"), confirmation)
		m.sameBooks(slices.Concat(ended, lost, between, []deal{waiting})...)
		m.run(0, "synservice audit"+m.as("operator"))
	})
}

// The firms take turns, so that each turn moves every open conversation on by one stage. So the backup, and later the
// loss, find conversations at every stage, some with their result on one side only.
func TestStoppedPartnersFinishWhateverStageABackupAndALossFind(t *testing.T) {
	for _, back := range [][]string{{"buyer", "seller"}, {"seller", "buyer"}} {
		t.Run(back[0]+" returns first", func(t *testing.T) {
			withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
				m := newMarket(t, secured, "buyer", "seller")
				m.close("buyer", "seller")
				var all []deal
				buyersTurn := func(stage string) {
					m.open("buyer")
					all = append(all, deals("buyer", stage)...)
					m.send(deals("buyer", stage)...)
					m.close("buyer")
				}
				sellersTurn := func(stage string) {
					m.open("seller")
					hubtest.Eventually(t, "the seller has answered", func() bool {
						return strings.Contains(m.read("seller.calls"), "3A4 "+stage+"\n")
					})
					m.awaitAnswers("seller")
					m.close("seller")
				}
				buyersTurn("a")
				sellersTurn("a")
				buyersTurn("b")
				m.backUp("backup")
				sellersTurn("b")
				buyersTurn("c")
				sellersTurn("c")
				buyersTurn("d")
				if back[0] == "seller" {
					sellersTurn("d")
				}
				m.take()
				m.restore("backup")
				m.open(back...)
				m.sameBooks(all...)
			})
		})
	}
}

// awaitAnswers waits until none of a firm's conversations waits for that firm.
func (m *market) awaitAnswers(firm string) {
	m.t.Helper()
	hubtest.Eventually(m.t, firm+" owes nothing", func() bool {
		list := m.run(0, "partner list --json"+m.as(firm)).stdout.String()
		return !strings.Contains(list, "of "+firm+" to") && !strings.Contains(list, firm+" to respond")
	})
}

func TestAResultThatContradictsWhatWasDeliveredIsFiledAsAConflict(t *testing.T) {
	withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
		m := newMarket(t, secured, "buyer", "seller")
		m.backUp("backup")
		d := deal{"buyer", "seller", "3A4", "PO-1"}
		m.send(d)
		m.awaitEnds(d)
		m.close("buyer", "seller")
		m.restore("backup")
		m.run(0, "synservice resume"+m.as("operator"))
		m.run(3, "partner outcome failure --with seller --id PO-1 --scope pip/3A4/buyer/full/application --reason cancelled"+
			m.as("buyer"))

		m.open("buyer", "seller")
		for firm, other := range map[string]string{"buyer": "seller", "seller": "buyer"} {
			m.firms[firm].printsErr("conflict: both versions")
			stem := firm + "/failed/" + other + "/3A4/PO-1~conflict."
			m.explains(stem+"reason.txt", "ended in success before the hub was restored, and its result is now failure")
			m.explains(stem+"before.result.json", `"result":"success"`)
			m.explains(stem+"now.result.json", "cancelled")
			m.holds(stem+"before.request.json", d.request())
			m.holds(stem+"before.response.json", m.taken[d.atSender("agreed")])
			m.holdsOnly(firm + "/agreed")
			m.holdsOnly(firm + "/sent")
			m.write("books.csv", "id,status\nPO-1,failure\n")
			m.run(3, "partner reconcile books.csv --check --json"+m.as(firm)).prints(`"difference":"conflict"`)
			m.run(0, "partner list"+m.as(firm)).prints("conflict: it ended in success")
		}
	})
}

// The second backup lacks more than its age shows, since the partners had not handed back when it was taken.
func TestPartnersThatMissOneRestoreHandBackAfterTheNext(t *testing.T) {
	m := newMarket(t, true, "buyer", "seller")
	m.backUp("first")
	all := deals("buyer", "old")
	m.send(all...)
	m.awaitEnds(all...)
	m.close("buyer", "seller")
	for firm := range m.firms {
		history := m.path(firm+"/.state/history") + "/"
		for i, day := range must(os.ReadDir(history)) {
			must(0, os.Rename(history+day.Name(), fmt.Sprint(history, "2020-01-0", i+1)))
		}
	}
	m.restore("first")
	m.backUp("second")
	m.restore("second")
	m.open("seller", "buyer")
	m.sameBooks(all...)
}

func TestAPartyWithoutAFolderSaysByCommandThatItHasHandedBack(t *testing.T) {
	m := newMarket(t, true, "buyer", "seller")
	m.close("buyer")
	m.backUp("backup")
	m.restore("backup")
	m.awaitHandBack(1, "seller")
	const outcome = "partner outcome failure --with seller --id PO-1 --creds buyer.creds"
	m.run(4, outcome+" --wait 200ms")
	m.run(0, "partner reinstate --done --creds buyer.creds")
	m.run(3, outcome)
}

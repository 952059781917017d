package integration

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

// A tally is what a customer has got. It takes a repeated Message-ID for a resend, as a real one does.
type tally struct {
	mu        sync.Mutex
	wires     map[string]string // by Message-ID
	documents []string
}

// answerAll makes a customer accept each invoice with a 997, which it sends until it has an MDN.
func (c *customer) answerAll() *tally {
	got := &tally{wires: map[string]string{}}
	var answers sync.WaitGroup
	c.t.Cleanup(answers.Wait)
	c.t.Cleanup(c.Close)
	c.Behave(func(w http.ResponseWriter, m *firm.Message) {
		got.mu.Lock()
		defer got.mu.Unlock()
		if first, repeat := got.wires[m.ID]; repeat && first != string(m.Wire) {
			c.t.Errorf("the resend of %s has other bytes", m.ID)
		} else if !repeat {
			got.wires[m.ID], got.documents = string(m.Wire), append(got.documents, m.Document)
			if strings.Contains(m.Document, "ST*810") {
				answers.Go(func() { c.insist(c.interchange(firm.Answer(m.Document, true))) })
			}
		}
		firm.Confirm(w, m)
	})
	return got
}

func (c *customer) insist(document string) {
	for p := must(c.Prepare(document)); c.Deliver(c.t.Context(), p) != nil && retry.Sleep(c.t.Context(), 50*time.Millisecond); {
		c.t.Log("sending again:", p.ID)
	}
}

// has waits for so many documents with a text, and checks that no control number has come twice.
func (g *tally) has(t *testing.T, count int, text string) {
	t.Helper()
	var found, controls []string
	hubtest.Eventually(t, fmt.Sprintf("%d documents with %s have come", count, text), func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		found, controls = nil, nil
		for _, d := range g.documents {
			controls = append(controls, controlOf(d))
			if strings.Contains(d, text) {
				found = append(found, d)
			}
		}
		return len(found) >= count
	})
	slices.Sort(controls)
	if len(found) != count || len(slices.Compact(controls)) != len(controls) {
		t.Errorf("%d documents have %s, want %d; the control numbers are %v", len(found), text, count, controls)
	}
}

// take empties the folders as an ERP does, until it has so many files. None may come twice, and none may have failed.
func (s *supplier) take(taken map[string]bool, count int) {
	s.t.Helper()
	hubtest.Eventually(s.t, fmt.Sprint(count, " files are delivered"), func() bool {
		for _, folder := range []string{"erp/agreed/", "erp/sent/", "erp/failed/"} {
			for _, name := range s.files(folder) {
				if taken[folder+name] || folder == "erp/failed/" {
					s.t.Fatalf("%s%s is delivered twice, or has failed: %s", folder, name, s.read(folder+name))
				}
				taken[folder+name] = true
				must(0, os.Remove(s.path(folder+name)))
			}
		}
		return len(taken) >= count
	})
}

// Each kill comes when a number of the documents are through, so that the others are at every stage.
func TestKillsOfTheBridgeAndTheHubUnderLoadLoseNothingAndRepeatNothing(t *testing.T) {
	s := newSupplier(t, true, "acme", "globex")
	s.configure(s.as2To("acme", "", "", ""), "  globex: {bridge: {files: {in: van/in, out: van/out}}, receive: {3A19: {}}}\n")
	s.open()
	acme := s.firms["acme"]
	got, taken, written := acme.answerAll(), map[string]bool{}, map[string]bool{}
	const rounds, each = 12, 10
	var senders sync.WaitGroup
	t.Cleanup(senders.Wait)
	collect := func() bool {
		for _, name := range must(filepath.Glob(s.path("van/out/*.edi"))) {
			group := regexp.MustCompile(`AK1[^~]*`).FindString(string(must(os.ReadFile(name))))
			if written[group] {
				t.Fatalf("%s is written twice", group)
			}
			written[group] = true
			must(0, os.Remove(name))
		}
		return len(written) == rounds*each
	}
	for round := range rounds {
		for i := round * each; i < (round+1)*each; i++ {
			senders.Go(func() { acme.insist(acme.interchange(orderSet(fmt.Sprint("PO-", i)))) })
			s.write(fmt.Sprint("erp/outbox/acme/3C3/INV-", i, ".edi"), ourX12(1+i/2, invoiceSet(fmt.Sprint("INV-", i))))
			s.write(fmt.Sprint("van/in/", i), firm.X12("GLOBEX", "SUPPLIER", i+1, orderSet(fmt.Sprint("PO-", i))))
		}
		s.take(taken, 3*round*each+[]int{0, 1, 5, 11, 15, 25}[round%6])
		collect()
		if round%4 == 3 {
			s.hub.kill()
			s.startHub()
		}
		s.running.kill()
		s.open()
	}
	s.take(taken, 3*rounds*each)
	got.has(t, rounds*each, "AK9*A*1*1*1")
	got.has(t, rounds*each, "ST*810")
	hubtest.Eventually(t, "globex has its acknowledgements", collect)
	s.awaitEmpty("erp/.state/placed")
	s.take(taken, 0)
	s.run(0, "synservice audit --creds hub/operator.creds")
}

func TestARestoreForgetsNoMessageIDAndNoControlNumber(t *testing.T) {
	withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
		s := newSupplier(t, secured, "acme")
		s.configure(s.as2To("acme", "", "", `receive: {3A19: {}, 3C3: {approval: true}}`))
		s.open()
		acme, operator := s.firms["acme"], ""
		if secured {
			s.write("operator.creds", s.read("hub/operator.creds"))
			operator = " --creds operator.creds"
		}
		acme.send(acme.interchange(orderSet("PO-0")))
		controls := []string{controlOf(acme.gets("AK9*A").Document)}
		s.run(0, "synservice backup backup"+operator)

		order := must(acme.Prepare(acme.interchange(orderSet("PO-1") + "~MSG*" + strings.Repeat("large ", 100_000))))
		_, mdn := acme.post(order.Message)
		controls = append(controls, controlOf(acme.gets("AK9*A").Document))
		acme.send(acme.interchange(invoiceSet("WAITS")))
		s.read("erp/pending/acme/3C3/WAITS.edi")
		s.write("erp/outbox/acme/3C3/INV-1.edi", ourX12(7, invoiceSet("INV-1")))
		acme.answer(acme.gets("INV-1"), true)
		s.write("erp/outbox/acme/3C3/INV-2.edi", ourX12(8, invoiceSet("INV-2")))
		open, taken := acme.gets("INV-2"), map[string]bool{}
		s.take(taken, 3)
		s.awaitEmpty("erp/.state/claimed")

		s.hub.kill()
		must(0, os.RemoveAll(s.path("hub")))
		s.run(0, "synservice restore --data hub backup")
		s.startHub()
		hubtest.Eventually(t, "it has handed back",
			func() bool { return strings.Count(s.running.stderr.String(), "msg=ready") > 1 })
		if _, again := acme.post(order.Message); !bytes.Equal(again.Body, mdn.Body) {
			t.Error("a repeat gets another MDN after the restore")
		}
		fresh := func(text string) *firm.Message { // the MDN for the open invoice may not have been kept yet
			m := acme.gets()
			for m.ID == open.ID && bytes.Equal(m.Wire, open.Wire) {
				m = acme.gets()
			}
			if control := controlOf(m.Document); !strings.Contains(m.Document, text) || slices.Contains(controls, control) {
				t.Fatalf("after the restore, and with the numbers %v used, comes %s", controls, m.Document)
			}
			controls = append(controls, controlOf(m.Document), "000000007")
			return m
		}
		acme.answer(open, true)
		s.write("erp/respond/acme/3C3/WAITS.txt", "")
		fresh("AK1*IN*3~AK2*810*0001~AK5*A")
		s.write("erp/outbox/acme/3C3/INV-3.edi", ourX12(7, invoiceSet("INV-3")))
		acme.answer(fresh("INV-3"), true)
		s.take(taken, 6)
		s.run(0, "partner attention --check"+s.as)
		s.run(0, "partner evidence INV-1 --out proof"+s.as)
		s.run(0, "partner verify proof --certificate acme.crt")
		acme.getsNothing()
	})
}

func TestTheBridgeWorksWithSlowLinksToTheHubAndToItsCustomer(t *testing.T) {
	s := newSupplier(t, true, "acme")
	acme, shape := s.firms["acme"], shaper.Shape{Rate: 250_000, RoundTrip: 100 * time.Millisecond}
	slow := func(address string) string {
		proxy := must(shaper.Start(address, shape))
		t.Cleanup(proxy.Close)
		return strings.TrimPrefix(proxy.URL(), "nats://")
	}
	host := must(url.Parse(acme.Station.URL)).Host
	s.configure(strings.Replace(s.as2To("acme", "", "", ""), host, slow(host), 1))
	acme.Partner.URL = "http://" + slow(s.bridge) + "/as2"
	s.serve(s.serveLine() + " --server nats://" + slow(s.listen))
	got, padding := acme.answerAll(), "~MSG*"+strings.Repeat("x", 300<<10)
	s.write("erp/outbox/acme/3C3/INV-1.edi", ourX12(1, invoiceSet("INV-1")+padding))
	acme.send(acme.interchange(orderSet("PO-1") + padding))
	s.take(map[string]bool{}, 2)
	got.has(t, 1, "AK9*A")
}

package integration

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A supplier is a party with a bridge, on a hub of its own.
type supplier struct {
	*site
	as              string // its flag
	bridge, console string
	firms           map[string]*customer
	running         *process
}

// A customer is a firm that speaks AS2.
type customer struct {
	*firm.Firm
	t       *testing.T
	control atomic.Int64
}

// newSupplier starts the hub and the customers. The names without a firm of their own are reached through files.
func newSupplier(t *testing.T, secured bool, names ...string) *supplier {
	s := &supplier{site: newSite(t), as: " --party supplier", firms: map[string]*customer{}}
	s.bridge, s.console = hubtest.FreeAddress(t), hubtest.FreeAddress(t)
	s.run(0, "partner bridge key SUPPLIER --out ours").prints("Give your partner", "ours.crt", "SHA-256")
	if secured {
		s.as = " --creds supplier.creds"
		s.add("hub", "party supplier")
	}
	for _, name := range names {
		if secured {
			s.run(0, "synservice party add "+name+" --stand-in-for supplier --data hub")
		}
		f := must(firm.Start(strings.ToUpper(name), s.dir, "SUPPLIER", must(smime.ReadCertificates(s.path("ours.crt")))[0],
			s.bridge))
		t.Cleanup(f.Close)
		s.firms[name] = &customer{Firm: f, t: t}
	}
	s.startHub()
	return s
}

// as2To is the entry of a counterpart. Each argument is more settings, for its level.
func (s *supplier) as2To(name, transport, link, counterpart string) string {
	return fmt.Sprintf("  %s:\n    bridge: {as2: {name: %s, url: %q, %s}, certificates: [%[1]s.crt], %[5]s}\n    %s\n",
		name, strings.ToUpper(name), s.firms[name].Station.URL, transport, link, cmp.Or(counterpart, `receive: {"*": {}}`))
}

func (s *supplier) configure(counterparts ...string) {
	s.write("supplier.yaml", fmt.Sprintf("bridge:\n  as2: SUPPLIER\n  url: http://%s/as2\n  keys: [{key: ours.key, "+
		"certificate: ours.crt}]\n"+
		"counterparts:\n%s", s.bridge, strings.Join(counterparts, "")))
}

// rejectsBad is a handler that rejects the documents with BAD in their id.
const rejectsBad = `--exec 'case $SYN_ID in *BAD*) echo unwanted >&2; exit 3;; esac'`

func (s *supplier) serveLine() string {
	return "partner serve --config supplier.yaml --dir erp --bridge " + s.bridge + " --http " + s.console + " " + rejectsBad +
		s.as
}

func (s *supplier) open() {
	s.t.Helper()
	s.running = s.serve(s.serveLine())
}

func (s *supplier) attention(text string) {
	s.t.Helper()
	s.eventually("partner attention --json"+s.as, text)
}

func orderSet(number string) string {
	return "850*BEG*00*SA*" + number + "**20260302~PO1*1*120*EA*12.5"
}

func invoiceSet(number string) string { return "810*BIG*20260304*" + number + "**PO-1~TDS*150000" }

func ourX12(control int, sets ...string) string {
	return firm.X12("SUPPLIER", "ACME", control, sets...)
}

func (c *customer) interchange(sets ...string) string {
	return firm.X12(c.Station.Name, "SUPPLIER", int(c.control.Add(1)), sets...)
}

func (c *customer) send(document string) {
	c.t.Helper()
	if err := c.Send(c.t.Context(), document); err != nil {
		c.t.Fatal(err)
	}
}

func (c *customer) answer(m *firm.Message, accept bool) {
	c.t.Helper()
	c.send(c.interchange(firm.Answer(m.Document, accept)))
}

// gets waits for the next message, which must have some texts in its document.
func (c *customer) gets(texts ...string) *firm.Message {
	c.t.Helper()
	m := hubtest.Receive(c.t, "a message to "+c.Station.Name, c.Messages)
	for _, text := range texts {
		if !strings.Contains(m.Document, text) {
			c.t.Fatalf("%s gets %.2000q, which lacks %q", c.Station.Name, m.Document, text)
		}
	}
	return m
}

func (c *customer) getsNothing() {
	c.t.Helper()
	select {
	case m := <-c.Messages:
		c.t.Errorf("%s gets %.500q", c.Station.Name, m.Document)
	default:
	}
}

// post returns the MDN for a message, which must be signed.
func (c *customer) post(message smime.Entity) (as2.MDN, smime.Entity) {
	c.t.Helper()
	status, reply, err := c.Post(c.t.Context(), message)
	m, readErr := c.Read(c.t.Context(), reply)
	if err != nil || readErr != nil || status != http.StatusOK {
		c.t.Fatalf("the answer is %d %.300q: %v", status, reply.Body, errors.Join(err, readErr))
	}
	return m, reply
}

// controlOf returns ISA13.
func controlOf(interchange string) string { return strings.Split(interchange, "*")[13] }

// withField replaces a field of a message's header.
func withField(e smime.Entity, name, value string) smime.Entity {
	line := regexp.MustCompile(`(?m)^` + name + `: .*\n`)
	return smime.Entity{Header: name + ": " + value + "\r\n" + line.ReplaceAllString(e.Header, ""), Body: e.Body}
}

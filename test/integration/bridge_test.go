package integration

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/testkit/firm"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestTwoCustomersOverAS2UseTheSameNumbersAndGetOneAnswerForEachDocument(t *testing.T) {
	withAndWithoutCredentials(t, func(t *testing.T, secured bool) {
		s := newSupplier(t, secured, "acme", "globex")
		s.configure(s.as2To("acme", "", "", ""), s.as2To("globex", "compress: before-signing", "", ""))
		s.open()
		for name, c := range s.firms {
			order := c.interchange(orderSet("PO-1"))
			p := must(c.Prepare(order))
			p.Message = withField(p.Message, "Message-ID", "1@same")
			first, raw := c.post(p.Message)
			if _, again := c.post(p.Message); !first.Positive() || first.ID != "1@same" || !bytes.Equal(again.Body, raw.Body) {
				t.Errorf("the MDN is %+v, and that of its repeat %s", first, again.Body)
			}
			s.holds("erp/agreed/"+name+"/3A19/PO-1.edi", order)
			c.gets("*ZZ*SUPPLIER       *ZZ*"+c.Station.Name, "AK1*PO*1~AK2*850*0001~AK5*A~AK9*A*1*1*1~")

			// In a new envelope the order gets the same answer, and is not booked again.
			c.send(c.interchange(orderSet("PO-1"), orderSet("PO-BAD"), "850*BEG*00*SA", "940*W05*N", orderSet("PO-2")))
			c.gets("0001~AK5*A~", "0002~AK5*R*5~", "0003~AK5*R*5~", "AK2*940*0004~AK5*R*1~", "0005~AK5*A~AK9*P*5*5*2~")
			s.read("erp/agreed/" + name + "/3A19/PO-2.edi")
			s.holdsOnly("erp/agreed/"+name, "3A19/PO-1.edi", "3A19/PO-2.edi")

			// A rejected order comes again, corrected, and a changed one with a booked number is a duplicate.
			c.send(c.interchange(orderSet("PO-2") + "~CTT*1"))
			c.gets("AK9*A")
			s.attention("a duplicate of PO-2")
			s.sendsTwoInvoices(name, c)
		}
		s.attention("no single-action PIP takes a document of this type")
		s.run(0, "partner status PO-1 --with acme"+s.as).prints("inferred from:", "AS2 message 1@same, sha256 ")
		s.run(0, "partner list"+s.as).prints("inferred")
		s.write("books.csv", "id,status,party\nINV-1,success,acme\nINV-2,failure,acme\n")
		s.run(0, "partner reconcile books.csv --check --with acme --pip 3C3"+s.as)
		s.checksEvidence(secured)
		s.run(0, "synservice audit"+map[bool]string{true: " --creds hub/operator.creds"}[secured])
	})
}

// sendsTwoInvoices drops one group of two. They travel apart, so the second needs new control numbers.
func (s *supplier) sendsTwoInvoices(name string, c *customer) {
	s.t.Helper()
	s.write("erp/outbox/"+name+"/3C3/batch.edi", ourX12(17, invoiceSet("INV-1"), invoiceSet("INV-2")))
	a, b := c.gets(), c.gets()
	if strings.Contains(a.Document, "INV-2") {
		a, b = b, a
	}
	if x, y := controlOf(a.Document), controlOf(b.Document); x == y || x != "000000017" && y != "000000017" {
		s.t.Errorf("the control numbers are %s and %s", x, y)
	}
	s.run(0, "partner status INV-1 --with "+name+s.as).prints("in doubt")
	c.send(c.interchange(firm.Answer(a.Document, true), firm.Answer(b.Document, false)))
	s.read("erp/sent/" + name + "/3C3/INV-1.edi")
	s.explains("erp/failed/"+name+"/3C3/INV-2.reason.txt", "its 997 says AK3*TDS*3**3 AK5*R*5")
	c.getsNothing()
}

func (s *supplier) checksEvidence(secured bool) {
	s.t.Helper()
	for name, want := range map[string][]string{
		"PO-1": {"a message that has the request in it: signed"}, "PO-2": {"a message that has the request in it: signed"},
		"INV-1": {"with the MIC of the request: signed", `a 997 that says "accepted"`}, "INV-2": {`a 997 that says "rejected"`},
	} {
		for party, other := range map[string]string{"acme": "globex", "globex": "acme"} {
			folder := map[string]string{"P": "agreed/%s/3A19/%s.edi", "I": "sent/%s/3C3/%s.edi"}[name[:1]]
			document := "erp/" + fmt.Sprintf(strings.Replace(folder, "sent",
				map[bool]string{true: "failed", false: "sent"}[name == "INV-2"], 1), party, name)
			s.run(0, "partner evidence --out proof --with "+party+" --attempt 1 "+name+s.as)
			verify := "partner verify proof " + document + map[bool]string{true: s.as}[secured]
			s.run(0, verify+" --certificate "+party+".crt").prints(want...).prints("inferred by a bridge from")
			s.run(3, verify+" --certificate "+other+".crt").printsErr("not pinned")
			s.run(2, verify).printsErr("--certificate")
		}
	}
	// The messages of one result prove nothing of another.
	proof := func(name string) []string {
		return strings.SplitN(s.run(0, "partner evidence --with acme "+name+s.as).stdout.String(), `,"bridge":`, 2)
	}
	s.write("mixed", proof("INV-1")[0]+`,"bridge":`+proof("INV-2")[1])
	s.run(3, "partner verify mixed --certificate acme.crt").printsErr("what was sent is not the request")

	// Without the hub's key anybody can rewrite the result, so a document that the firm has not signed never counts.
	genuine := strings.Join(proof("INV-1"), `,"bridge":`)
	var parsed struct {
		Conversation evidence.Preimage `json:"conversation"`
	}
	must(0, json.Unmarshal([]byte(genuine), &parsed))
	c, added := parsed.Conversation, protocol.Sum([]byte(order))
	s.write("order.json", order)
	s.write("forged", strings.NewReplacer(
		c.Terms.OutcomeDigest(c.Request, ""), c.Terms.OutcomeDigest(c.Request, added),
		`"request_sha256":"`+string(c.Request), `"request_sha256":"`+string(c.Request)+`","response_sha256":"`+string(added),
	).Replace(genuine))
	s.run(0, "partner verify forged --certificate acme.crt").prints("an unverified result").lacks(string(added))
	s.run(3, "partner verify forged order.json --certificate acme.crt").printsErr("only what the other firm has signed")
}

func TestWhatWasNeverAnsweredOrAnsweredLateIsShownApartAndIsRetriedOnlyOnAnExplicitWord(t *testing.T) {
	s := newSupplier(t, true, "acme")
	s.configure(s.as2To("acme", "", "", ""))
	s.open()
	acme := s.firms["acme"]
	s.write("invoice.edi", ourX12(5, invoiceSet("INV-1")))
	send := "partner send invoice.edi --to acme --pip 3C3 --time-to-validate 3s" + s.as
	s.run(3, send).prints("unanswered, so acme may or may not have the document").printsErr("--retry --anyway")
	first := acme.gets("INV-1")
	s.attention(`"cause":"unanswered"`)
	s.run(1, send+" --retry").printsErr("acme may have it already")
	s.run(1, send+" --id other").printsErr("acme may have it already")
	s.write("erp/retry/acme/3C3/INV-1.edi", ourX12(5, invoiceSet("INV-1")))
	s.explains("erp/failed/acme/3C3/INV-1~not-taken.reason.txt", "--anyway")
	v := visit(t, "http://"+s.console)
	v.logIn(s.bareToken("supplier.creds"), "/")
	v.awaits("/conversation?id=INV-1&pip=3C3&initiator=supplier&responder=acme", "inferred by the bridge from", `name="anyway"`)

	acme.answer(first, true)
	s.attention("acme has accepted it after the result")
	s.run(0, "partner attention"+s.as).prints("answered-late").lacks("unanswered")
	s.run(0, "partner status INV-1"+s.as).prints("failure, unanswered")

	retry := s.start(send + " --retry --anyway --time-to-validate 1h --json")
	second := acme.gets("INV-1")
	if second.ID == first.ID || controlOf(second.Document) == controlOf(first.Document) {
		t.Errorf("the retry has the Message-ID %s and the control number %s again", second.ID, controlOf(second.Document))
	}
	acme.answer(second, true)
	retry.exits(0).prints(`"inferred":"997 in AS2 message `)
	s.run(0, "partner attention"+s.as).lacks("answered-late")
	acme.answer(second, false)
	s.attention("after it had said otherwise")
	s.run(3, "partner send invoice.edi --to acme --pip 3C3 --id X --sync communication --anyway"+s.as).prints("need sync full")
	s.write("order.json", order)
	s.run(3, "partner send order.json --to acme --pip 3A4 --id PO-1"+s.as).prints("such as 3A19")
}

func TestAnMDNDecidesOnlyIfItIsSignedAndHasOurMIC(t *testing.T) {
	s := newSupplier(t, true, "acme")
	s.configure(s.as2To("acme", "", "counts: receipt", ""))
	s.open()
	acme := s.firms["acme"]
	stranger := as2.Station{Name: "ACME", Keys: []smime.Key{must(smime.NewKey("ACME", 2048, time.Hour))}}
	for id, c := range map[string]struct {
		mdn  func(*firm.Message) smime.Entity
		code int
		says string
	}{
		"good": {func(m *firm.Message) smime.Entity { return m.Receipt }, 0, "inferred from MDN for <"},
		"refused": {func(m *firm.Message) smime.Entity {
			return must(stranger.Refuse(m.Envelope, as2.Fail("decryption-failed", errors.New("no key"))))
		}, 3, "processed/error: decryption-failed"},
		"duplicate": {func(m *firm.Message) smime.Entity {
			return must(acme.Station.Refuse(m.Envelope, as2.Fail("duplicate-document", errors.New("seen"))))
		}, 3, "unanswered"},
		"forged": {func(m *firm.Message) smime.Entity { return must(stranger.Accept(m.Envelope, m.Unpacked)) }, 3,
			"unanswered"},
		"unsigned": {func(m *firm.Message) smime.Entity { return must(as2.Station{}.Accept(m.Envelope, m.Unpacked)) }, 3,
			"unanswered"},
		"other-mic": {func(m *firm.Message) smime.Entity {
			return must(acme.Station.Accept(m.Envelope, &as2.Unpacked{Content: smime.Entity{Body: []byte("other")}}))
		}, 3, "unanswered"},
	} {
		acme.Behave(func(w http.ResponseWriter, m *firm.Message) { firm.Reply(w, c.mdn(m)) })
		s.write("invoice.json", fmt.Sprintf(`{"id": %q}`, id))
		limit := map[bool]string{true: "2s", false: "1h"}[c.says == "unanswered"]
		s.run(c.code, "partner send invoice.json --to acme --pip 3C3 --time-to-validate "+limit+" --id "+id+s.as).prints(c.says)
		acme.gets(id)
		acme.getsNothing()
		if c.says == "unanswered" {
			s.attention("the receipts of acme prove nothing")
		}
	}
}

func TestAsynchronousMDNsGoOnlyToTheConfiguredURLAndAMissingOneBringsAResend(t *testing.T) {
	s := newSupplier(t, true, "acme")
	acme := s.firms["acme"]
	s.configure(s.as2To("acme", fmt.Sprintf("mdn: async, mdn-url: %q", acme.Station.URL+"/mdn"),
		"counts: receipt, acknowledge: none", ""))
	s.open()
	s.write("invoice.edi", ourX12(5, invoiceSet("INV-1")))
	send := s.start("partner send invoice.edi --to acme --pip 3C3 --time-to-ack 2s" + s.as)
	first, second := acme.gets("INV-1"), acme.gets("INV-1")
	if first.ID != second.ID || !bytes.Equal(first.Wire, second.Wire) || first.ReplyTo != acme.Partner.URL {
		t.Errorf("the resend differs, or asks for its MDN at %q", first.ReplyTo)
	}
	// Peers drop the brackets of the id, and give their MDN no id of its own.
	first.ID = as2.BareID(first.ID)
	unsigned := must(as2.Station{}.Accept(first.Envelope, first.Unpacked))
	if status, _, _ := acme.Post(t.Context(), unsigned); status != http.StatusBadRequest {
		t.Errorf("an unsigned MDN gets %d", status)
	}
	mdn := withField(must(acme.Station.Accept(first.Envelope, first.Unpacked)), "Message-ID", "")
	if status, _, err := acme.Post(t.Context(), mdn); status != http.StatusOK {
		t.Fatal(status, err)
	}
	send.exits(0)

	p := must(acme.Prepare(acme.interchange(orderSet("PO-1"))))
	var bodies []string
	for range 2 {
		status, reply, err := acme.Post(t.Context(),
			withField(p.Message, "Receipt-Delivery-Option", acme.Station.URL+"/elsewhere"))
		m := acme.gets()
		for !m.IsMDN() { // a third copy of the invoice
			m = acme.gets()
		}
		if status != http.StatusOK || len(reply.Body) > 0 || m.Path != "/in/mdn" || !bytes.Equal(must(m.MDN()).MIC, p.MIC) {
			t.Fatalf("the answer is %d %q (%v), and the MDN goes to %s", status, reply.Body, err, m.Path)
		}
		bodies = append(bodies, string(m.Wire))
	}
	s.read("erp/agreed/acme/3A19/PO-1.edi")
	if bodies[0] != bodies[1] {
		t.Error("a repeat gets another MDN")
	}
}

func TestFilesOfAnotherGatewayAreAcknowledgedOnlyOnceAllOfTheirDocumentsHaveEnded(t *testing.T) {
	s := newSupplier(t, true, "acme")
	s.write("supplier.yaml", `counterparts:
  acme:
    bridge: {files: {in: van/in, out: van/out}}
    receive: {3A19: {}, 3C3: {approval: true}}
`)
	s.open()
	next := func(texts ...string) (content string) {
		t.Helper()
		var names []string
		hubtest.Eventually(t, "a file goes out", func() bool {
			names = must(filepath.Glob(s.path("van/out/*.edi")))
			return len(names) > 0
		})
		content = string(must(os.ReadFile(names[0])))
		must(0, os.Remove(names[0]))
		for _, text := range texts {
			if !strings.Contains(content, text) || len(names) > 1 {
				t.Fatalf("of %v, the first lacks %q: %s", names, text, content)
			}
		}
		return content
	}
	message := func(reference, kind, number string) string {
		return fmt.Sprintf("UNH+%s+%s:D:96A:UN'BGM+380+%s+9'DTM+137:20260302:102'UNT+4+%[1]s'", reference, kind, number)
	}
	both := "UNB+UNOC:3+ACME:ZZ+SUP?+PLIER:ZZ+260302:0900+77'" + message("1", "ORDERS", "PO-1") +
		message("2", "INVOIC", "I-1") + "UNZ+2+77'"
	s.write("van/in/a.edi", both[:100]) // the gateway is still writing
	s.write("van/in/b.edi", firm.X12("ACME", "SUPPLIER", 1, orderSet("PO-9")))
	next("AK9*A*1*1*1")
	s.write("van/in/a.edi", both)
	s.read("erp/agreed/acme/3A19/PO-1.edi")
	s.read("erp/pending/acme/3C3/I-1.edi")
	s.holdsOnly("van")
	s.write("erp/reject/acme/3C3/I-1.txt", "not ours")
	const verdicts = "UCI+77+ACME:ZZ+SUP?+PLIER:ZZ+7'UCM+1+ORDERS:D:96A:UN+7'UCM+2+INVOIC:D:96A:UN+4+18'"
	first := next("UNB+UNOC:3+SUP?+PLIER:ZZ+ACME:ZZ+", verdicts)
	s.write("van/in/a.edi", both)
	if next(verdicts) == first {
		t.Error("a control number is used twice")
	}

	s.write("van/in/c.edi", strings.Replace(firm.X12("ACME", "SUPPLIER", 2, orderSet("PO-3")), "GE*1", "GE*2", 1))
	next("AK9*R*2*2*0*5")
	s.write("van/in/d.edi", strings.Replace(firm.X12("ACME", "SUPPLIER", 3, orderSet("PO-3")), "IEA*1", "IEA*2", 1))
	next("TA1*000000003*260302*0900*R*021")
	s.attention("GE01")

	s.write("invoice.edi", "UNB+UNOC:3+SUPPLIER+ACME+260302:0900+5'"+message("M1", "INVOIC", "I-7")+"UNZ+1+5'")
	send := s.start("partner send invoice.edi --to acme --pip 3C3" + s.as)
	if next() != s.read("invoice.edi") {
		t.Error("the invoice has not travelled byte for byte")
	}
	contrl := func(action string) string {
		return "UNB+UNOC:3+ACME+SUPPLIER+260302:0900+8'UNH+1+CONTRL:D:3:UN'UCI+5+SUPPLIER+ACME+" + action + "'UNT+3+1'UNZ+1+8'"
	}
	s.write("van/in/received.edi", contrl("8"))
	s.awaitEmpty("van/in")
	s.run(0, "partner status I-7"+s.as).prints("in doubt")
	s.write("van/in/accepted.edi", contrl("7"))
	send.exits(0).prints(`CONTRL in file "accepted.edi"`)
	s.run(0, "partner evidence I-7 --out proof"+s.as)
	s.run(0, "partner verify proof invoice.edi"+s.as).prints("not signed, so it proves nothing to others")
	// A certificate for one file must bear on it. In a folder it may be meant for another firm.
	s.run(3, "partner verify proof --certificate acme.crt"+s.as).printsErr("is not signed")
	s.write("month/I-7.evidence", s.read("proof"))
	s.run(0, "partner verify month --certificate acme.crt"+s.as).prints("not signed, so it proves nothing to others")
	s.run(3, "partner verify month --certificate acme.crt").printsErr("is not signed")
	s.holdsOnly("van")
}

func TestAStandInTradesOnlyWithItsPartyUntilItsFirmJoins(t *testing.T) {
	s := newSupplier(t, true, "acme")
	acme := s.firms["acme"]
	s.add("hub", "party rival", "party globex")
	s.run(1, "synservice party add globex --stand-in-for supplier --data hub").printsErr("exists")
	s.run(1, "synservice party add acme --stand-in-for rival --data hub").printsErr("rival could then read")
	s.run(0, "synservice party list --data hub").prints("stand-in")
	s.configure(s.as2To("acme", "", "", ""), "  globex: {bridge: {files: {in: a, out: b}}}\n")
	s.run(1, s.serveLine()).printsErr("globex is a party of its own", "--stand-in-for supplier")
	s.configure(s.as2To("acme", "", "", ""))
	s.open()
	s.write("invoice.edi", ourX12(1, invoiceSet("INV-1")))
	s.run(1, "partner send invoice.edi --to acme --pip 3C3 --creds rival.creds").printsErr("rival may not trade with acme")
	s.run(1, "partner outcome success --id X --with acme --creds rival.creds").printsErr("may not trade")
	// A party of its own cannot disown its outcome as inferred.
	must(s.site.as("rival.creds").Request("syn.outcome.rival",
		[]byte(`{"id": "Y", "parties": ["rival", "globex"], "outcome": "failure", "inferred": "a rumour"}`), time.Minute))
	s.run(3, "partner outcome success --json --id Y --with rival --creds globex.creds").lacks("rumour")

	acme.send(acme.interchange(orderSet("PO-1")))
	acme.gets("AK9*A")
	s.running.stop()
	s.add("hub", "party acme")
	s.write("supplier.yaml", "counterparts:\n  acme:\n    receive: {\"*\": {}}\n")
	s.serve("partner serve --config supplier.yaml --dir erp" + s.as)
	s.serve("partner serve --dir acme --creds acme.creds")
	s.run(0, "partner send invoice.edi --to acme --pip 3C3 --json"+s.as).lacks("inferred")
	s.holds("acme/agreed/supplier/3C3/INV-1.edi", s.read("invoice.edi"))
	s.run(0, "partner status PO-1 --creds acme.creds").prints("success", "inferred from")
	s.run(0, "partner evidence PO-1"+s.as).prints(`"bridge":`)
}

func TestTheTestOfAConnectionSaysWhatIsWrongAndCertificatesRollOver(t *testing.T) {
	s := newSupplier(t, false, "acme", "globex")
	acme := s.firms["acme"]
	const test = "partner bridge test acme --config supplier.yaml"
	good := s.as2To("acme", "", "", "")
	s.configure(good)
	s.run(0, test).prints("signed with a pinned certificate", "it is the sha-256 of what we sent")
	acme.gets("test of the AS2 connection")
	s.configure(strings.Replace(good, "acme.crt", "globex.crt", 1))
	s.run(3, test).prints("authentication-failed", "whether its certificate above is its present one")
	s.configure(strings.Replace(good, acme.Station.URL, "http://"+hubtest.FreeAddress(t), 1))
	s.run(3, test).prints("connection refused", "firewall")
	s.configure(strings.Replace(good, acme.Station.URL, "http://"+s.http+"/nowhere", 1))
	s.run(3, test).prints("Check the URL's path")

	// Both sides have an old and a new certificate, and ours is in a PKCS#12 file. The listener has TLS.
	ours, theirs := must(smime.NewKey("SUPPLIER", 2048, 48*time.Hour)), must(smime.NewKey("ACME", 2048, -time.Hour))
	must(0, theirs.Write(s.path("old.key"), s.path("old.crt")))
	s.write("ours.p12", string(must(pkcs12.Modern.Encode(ours.Private, ours.Certificate, nil, "pass word"))))
	s.write("password", "\ufeffpass word\r\n")
	s.configure(strings.Replace(good, "[acme.crt]", "[old.crt, acme.crt]", 1))
	s.write("supplier.yaml", strings.Replace(s.read("supplier.yaml"), "ours.crt}]",
		"ours.crt}, {pkcs12: ours.p12, password-file: password}]", 1))
	s.open()
	s.attention("our certificate \\\"CN=SUPPLIER")
	s.attention("has expired on")
	behind := acme.Link
	behind.Station.Keys, behind.Partner.Certificates = []smime.Key{theirs}, []*x509.Certificate{ours.Certificate}
	must(0, acme.Deliver(t.Context(), must(behind.Pack(smime.Document{Body: []byte(acme.interchange(orderSet("PO-1")))}, "old"))))
	acme.gets("AK9*A")
	s.running.stop()

	s.configure(good)
	s.write("supplier.yaml", strings.Replace(s.read("supplier.yaml"), "  keys:",
		"  tls: {key: ours.key, certificate: ours.crt}\n  keys:", 1))
	s.open()
	hubtest.Eventually(t, "the warnings are gone", func() bool { return s.start("partner attention --check"+s.as).wait() == 0 })
	conn := must(tls.Dial("tcp", s.bridge, &tls.Config{InsecureSkipVerify: true})) //nolint:gosec // compared below
	defer conn.Close()
	if !conn.ConnectionState().PeerCertificates[0].Equal(acme.Partner.Certificates[0]) {
		t.Error("the listener has another certificate")
	}
}

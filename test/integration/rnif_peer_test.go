package integration

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

// A peerSetup is what a bridge and peers/rnif_peer.py have agreed on.
type peerSetup struct {
	ours, link, transport string // more settings: of the file's bridge, of the counterpart's bridge, and of its rnif
	ourSite, theirSite    string // "/" and a location, if any
	layers                string // what the peer must find in our actions
	style                 string // how the peer writes
	https                 bool
}

var peerSetups = map[string]peerSetup{
	"defaults": {layers: "sha256 payload binary"},
	"https": {
		ours:      `location: Leeds, contact: {name: Desk, email: desk@firm.example, telephone: "555 0199"}`,
		transport: "location: Hong Kong, sign: sha1, encrypt: aes-128-cbc, encrypted-part: container, base64: true",
		ourSite:   "/Leeds", theirSite: "/Hong Kong", https: true,
		layers: "sha1 container base64", style: "--container --base64 --xmlns --loose",
	},
	"plain": {
		link: "require: []", transport: "sign: none, encrypt: none",
		layers: "unsigned clear binary", style: "--unsigned --clear --bare --quoted-printable --no-doctype --http10",
	},
}

// A pythonPeer is a gateway together with the independent partner, which is its counterpart "peer".
type pythonPeer struct {
	*gateway
	peerSetup
	python            *process
	commands, reasons *os.File
	told              int
	expected          []string
}

// The handler confirms an order and accepts all else. For an id with BAD it waits for a reason, and then rejects.
const rejectsWhenTold = `--exec 'case $SYN_ID in *BAD*) read -r why < reasons; echo "$why" >&2; exit 3;; esac; ` +
	`sed "s/NUMBER/$SYN_ID/g" confirmation.xml'`

// awkwardBytes would not survive a change of line ends or of character set.
const awkwardBytes = "%PDF-1.4\n\x00\r\xff=\r\n--\r\n. \n"

func startPythonPeer(t *testing.T, setup peerSetup) *pythonPeer {
	s := newSite(t)
	python, openssl := testenv.Tool(t, "python3"), testenv.Tool(t, "openssl")
	p := &pythonPeer{gateway: newGateway(s, "firm", "000000001", "peer"), peerSetup: setup}
	p.run(0, "partner bridge key peer --out theirs")
	p.commands, p.reasons = p.pipe("commands"), p.pipe("reasons")
	address, scheme, web, certificates, flags := hubtest.FreeAddress(t), "http", "", "theirs.crt", ""
	if setup.https {
		p.webCertificate("ours")
		p.webCertificate("theirs")
		scheme, web = "https", "tls: {key: ours.key, certificate: ours-web.crt},"
		certificates, flags = "theirs.crt, theirs-web.crt", "--tls theirs-web.crt ours-web.crt"
	}
	p.write("confirmation.xml", confirmationFor("NUMBER"))
	p.write("drawing.pdf", awkwardBytes)
	p.write("partner.yaml", fmt.Sprintf(`bridge: {duns: "000000001", keys: [{key: ours.key, certificate: ours.crt}], %s %s}
counterparts:
  peer:
    bridge: {certificates: [%s], rnif: {duns: "000000002", url: "%s://%s/in", %s}, %s}
    receive: {3A4: {}, 3C3: {}}
`, web, setup.ours, certificates, scheme, address, setup.transport, setup.link))
	_, port, _ := strings.Cut(address, ":")
	p.python = p.start(fmt.Sprintf("%q -I %q --openssl %q --port %s --url %s://%s/rnif --key theirs "+
		"--their-certificate ours.crt --we '000000002%s' --they '000000001%s' %s < commands",
		python, must(filepath.Abs("peers/rnif_peer.py")), openssl, port, scheme, p.bridge, setup.theirSite, setup.ourSite, flags))
	t.Cleanup(p.reportFaults)
	p.open(rejectsWhenTold)
	p.python.prints("ready")
	return p
}

// pipe makes a named pipe. It is opened for reading too, so that opening it waits for nobody.
func (p *pythonPeer) pipe(name string) *os.File {
	p.run(0, "mkfifo "+name)
	f := must(os.OpenFile(p.path(name), os.O_RDWR, 0))
	p.t.Cleanup(func() { must(0, f.Close()) })
	return f
}

// webCertificate writes NAME-web.crt, a certificate of NAME.key for the loopback address.
func (p *pythonPeer) webCertificate(name string) {
	pair := must(tls.LoadX509KeyPair(p.path(name+".crt"), p.path(name+".key")))
	web := &x509.Certificate{Subject: pkix.Name{CommonName: name + "-web"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: pair.Leaf.NotBefore, NotAfter: pair.Leaf.NotAfter}
	der := must(x509.CreateCertificate(rand.Reader, web, web, pair.Leaf.PublicKey, pair.PrivateKey))
	p.write(name+"-web.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// reportFaults fails the test for each rule that the bridge has broken, and for each message that the test has not waited for.
func (p *pythonPeer) reportFaults() {
	for text := range strings.Lines(p.python.stdout.String()) {
		expected := slices.ContainsFunc(p.expected, func(start string) bool { return strings.HasPrefix(text, start) })
		if strings.HasPrefix(text, "FAULT") || strings.HasPrefix(text, "got ") && !expected {
			p.t.Errorf("the peer says: %s", text)
		}
	}
}

// says waits for a line of the peer, and returns the rest of it.
func (p *pythonPeer) says(start string) (rest string) {
	p.t.Helper()
	p.expected = append(p.expected, start)
	subject, _, _ := strings.Cut(start, ":")
	hubtest.Eventually(p.t, "the peer says "+start, func() (whole bool) {
		out := p.python.stdout.String()
		_, after, found := strings.Cut(out, "\n"+start)
		if !found && (p.python.ended() || strings.Contains(out, "FAULT that ends") ||
			strings.Contains(out, subject+": Exception") && !strings.Contains(start, "Exception")) {
			p.t.Fatalf("the peer will never say %q", start)
		}
		rest, _, whole = strings.Cut(after, "\n")
		return whole
	})
	return rest
}

// hears waits until the peer has got a message whose line starts with start and has the other texts.
func (p *pythonPeer) hears(start string, texts ...string) {
	p.t.Helper()
	rest := p.says("got " + start)
	for _, text := range texts {
		if !strings.Contains(rest, text) {
			p.t.Errorf("the peer has got %q, which lacks %q", start+rest, text)
		}
	}
}

// posts gives the peer a command, whose message must get a status.
func (p *pythonPeer) posts(status int, command string) {
	p.t.Helper()
	p.told++
	must(fmt.Fprintln(p.commands, command, p.style))
	if got := p.says(fmt.Sprint("command ", p.told, ": ")); got != fmt.Sprint(status) {
		p.t.Fatalf("%s: the status is %s, want %d", command, got, status)
	}
}

func (p *pythonPeer) does(command string) {
	p.t.Helper()
	p.posts(http.StatusAccepted, command)
}

// begins has the peer send a request, and waits for its acknowledgment.
func (p *pythonPeer) begins(pip, number, document, more string) {
	p.t.Helper()
	p.write(number+".xml", document)
	p.does(fmt.Sprintf("request %s %s %[1]s.xml %[3]s", number, pip, more))
	p.hears(number + ": acknowledgment of copy 1")
}

// isSent sends a request to the peer, and waits until it has arrived unchanged.
func (p *pythonPeer) isSent(pip, number, document string) *process {
	p.t.Helper()
	p.write(number+".xml", document)
	send := p.start("partner send " + number + ".xml --to peer --pip " + pip + p.as)
	p.hears(number+": request", p.layers)
	p.holds("got/"+number+"/action.xml", document)
	return send
}

func (p *pythonPeer) responds(number, more string) {
	p.t.Helper()
	p.write("C-"+number+".xml", confirmationFor(number))
	p.does(fmt.Sprintf("respond %s 3A4 C-%[1]s.xml %s", number, more))
	p.hears(number + ": acknowledgment of copy 1")
}

// hasDrawing checks that a document has come with the peer's attachment, and no other.
func (p *pythonPeer) hasDrawing(pip, number string) {
	p.t.Helper()
	dir := "erp/attachments/peer/" + pip + "/" + number
	files := slices.DeleteFunc(p.files(dir), func(name string) bool { return name == ".content-ids" })
	if len(files) != 1 {
		p.t.Fatalf("%s holds %q", dir, files)
	}
	p.holds(dir+"/"+files[0], awkwardBytes)
}

// rosettaNetInvoice is RosettaNet's own content, for which the headers name no standard and no binding.
func rosettaNetInvoice(number string) string {
	return "<Pip3C3InvoiceNotification><Invoice><comments><FreeFormText>für März</FreeFormText></comments></Invoice>\n" +
		"<thisDocumentIdentifier><ProprietaryDocumentIdentifier>" + number +
		"</ProprietaryDocumentIdentifier></thisDocumentIdentifier></Pip3C3InvoiceNotification>"
}

func TestAPythonPeerTradesOverRNIFInBothRoles(t *testing.T) {
	t.Parallel()
	for name, setup := range peerSetups {
		t.Run(name, func(t *testing.T) {
			p := startPythonPeer(t, setup)
			p.begins("3C3", "INV-1", invoiceFor("INV-1", "10.00"), "drawing.pdf")
			p.holds("erp/agreed/peer/3C3/INV-1.xml", invoiceFor("INV-1", "10.00"))
			p.hasDrawing("3C3", "INV-1")

			send := p.isSent("3C3", "INV-2", rosettaNetInvoice("INV-2"))
			p.does("acknowledge INV-2 --clear")
			send.exits(0)

			p.write("erp/attach/peer/3A4/PO-1~response/terms.txt", "net 30\n")
			p.begins("3A4", "PO-1", orderFor("PO-1"), "")
			p.hears("PO-1: response", p.layers)
			p.holds("got/PO-1/action.xml", confirmationFor("PO-1"))
			p.holds("got/PO-1/terms.txt", "net 30\n")
			p.does("acknowledge PO-1")
			p.holds("erp/agreed/peer/3A4/PO-1.xml", orderFor("PO-1"))

			p.write("erp/attach/peer/3A4/PO-2/plan.pdf", awkwardBytes)
			p.write("erp/attach/peer/3A4/PO-2/notes.txt", "ä\r\n")
			send = p.isSent("3A4", "PO-2", orderFor("PO-2"))
			p.holds("got/PO-2/plan.pdf", awkwardBytes)
			p.holds("got/PO-2/notes.txt", "ä\r\n")
			p.does("acknowledge PO-2")
			p.responds("PO-2", "drawing.pdf")
			send.exits(0)
			p.holds("erp/agreed/peer/3A4/PO-2.xml", confirmationFor("PO-2"))
			p.hasDrawing("3A4", "PO-2~response")
			p.run(0, "partner attention --check"+p.as)

			if !strings.Contains(p.style, "unsigned") {
				p.proves("INV-1", "INV-1.xml").prints("has the request in it")
				p.proves("INV-2", "INV-2.xml").prints("the digest of the request")
				p.proves("PO-1", "PO-1.xml got/PO-1/action.xml").prints("has the request in it", "the digest of the response")
				p.proves("PO-2", "PO-2.xml C-PO-2.xml").prints("the digest of the request", "has the response in it")
			}
		})
	}
}

func TestAPythonPeerAndTheBridgeTellEachOtherOfFailures(t *testing.T) {
	t.Parallel()
	for name, setup := range peerSetups {
		t.Run(name, func(t *testing.T) {
			p := startPythonPeer(t, setup)
			p.write("INV-1.xml", ubl("Invoice", "INV-1", "2026-03-02", ""))
			p.does("request INV-1 3C3 INV-1.xml")
			p.hears("INV-1: Exception UNP.SCON.VALERR", "LegalMonetaryTotal")

			send := p.isSent("3C3", "INV-2", invoiceFor("INV-2", "10.00"))
			p.does("refuse INV-2 UNP.SCON.VALERR 'no <tax> number'")
			send.exits(3).prints("UNP.SCON.VALERR", "no <tax> number")

			// A rejection is an Exception while the peer still waits, and a 0A1 once it has finished.
			p.begins("3A4", "PO-BAD", orderFor("PO-BAD"), "")
			must(fmt.Fprintln(p.reasons, "sold out"))
			p.hears("PO-BAD: Exception PRF.ACTN.GENERR", "sold out")

			p.begins("3C3", "INV-BAD", invoiceFor("INV-BAD", "10.00"), "")
			must(fmt.Fprintln(p.reasons, "wrong <price> & more"))
			p.hears("INV-BAD/0A1: ", "wrong <price> & more", p.layers)
			p.does("acknowledge INV-BAD/0A1")

			send = p.isSent("3A4", "PO-BAD-2", orderFor("PO-BAD-2"))
			p.does("acknowledge PO-BAD-2")
			p.responds("PO-BAD-2", "")
			must(fmt.Fprintln(p.reasons, "too late in the year"))
			p.hears("PO-BAD-2/0A1: ", "too late in the year")
			p.does("acknowledge PO-BAD-2/0A1")
			send.exits(3)

			// The peer's 0A1 fails what is open, whoever has begun it, and changes no success.
			send = p.isSent("3A4", "PO-3", orderFor("PO-3"))
			p.does("acknowledge PO-3")
			p.does("notify PO-3 'the plant is closed'")
			p.hears("PO-3/0A1: acknowledgment")
			send.exits(3).prints("the plant is closed")

			p.begins("3A4", "PO-4", orderFor("PO-4"), "")
			p.hears("PO-4: response")
			p.does("notify PO-4 'we have given up'")
			p.hears("PO-4/0A1: acknowledgment")
			p.holdsText("erp/failed/peer/3A4/PO-4.reason.txt", "we have given up")

			send = p.isSent("3C3", "INV-3", invoiceFor("INV-3", "10.00"))
			p.does("acknowledge INV-3")
			send.exits(0)
			p.does("notify INV-3 'not ours after all'")
			p.hears("INV-3/0A1: acknowledgment")
			p.attention("not ours after all")
			p.run(0, "partner status INV-3"+p.as).prints("success")
			p.holdsOnly("erp/agreed")

			// An Exception may quote its action, so it must be signed and encrypted if that was, whatever our settings.
			p.style = ""
			p.write("INV-4.xml", invoiceFor("INV-4", "confidential"))
			p.does("request INV-4 3C3 INV-4.xml")
			p.hears("INV-4: Exception UNP.SCON.VALERR", "confidential")
		})
	}
}

func TestTheBridgeReadsEveryStyleOfAPythonPeer(t *testing.T) {
	p := startPythonPeer(t, peerSetups["defaults"])
	for i, style := range []string{
		"--bare --sha1", "--xmlns --no-doctype --ber", "--quoted-printable --http10", "--utf-16 --container",
		"--bare --container --quoted-printable --loose", "--base64 --sha1 --loose --http10 --no-doctype",
	} {
		number := fmt.Sprint("INV-", i)
		p.begins("3C3", number, rosettaNetInvoice(number), "drawing.pdf "+style)
		p.holds("erp/agreed/peer/3C3/"+number+".xml", rosettaNetInvoice(number))
		p.hasDrawing("3C3", number)
		p.proves(number, number+".xml")
	}

	// A resend with a new tracking id has another digest, and so needs an acknowledgment of its own.
	must(0, os.Remove(p.path("erp/agreed/peer/3C3/INV-0.xml")))
	p.does("resend INV-0")
	p.hears("INV-0: acknowledgment of copy 2")

	// A response may overtake the acknowledgment of its request.
	send := p.isSent("3A4", "PO-1", orderFor("PO-1"))
	p.responds("PO-1", "--sha1")
	p.does("acknowledge PO-1 --sha1 --utf-16 --xmlns")
	send.exits(0)
	p.does("resend PO-1")
	p.hears("PO-1: acknowledgment of copy 2")
	p.run(0, "partner attention --check"+p.as)
	if slices.Contains(p.files("erp/agreed"), "peer/3C3/INV-0.xml") {
		t.Error("a resend is booked again")
	}

	// Base64 is only a custom for the signature, and a receiver must read both encodings.
	p.begins("3C3", "INV-QP", invoiceFor("INV-QP", "10.00"), "--quoted-signature")
}

func TestTheBridgeTakesNothingUnprovenFromAPythonPeer(t *testing.T) {
	p := startPythonPeer(t, peerSetups["defaults"])
	p.run(0, "partner bridge key peer --out stranger") // the same name, and another key
	p.write("INV-1.xml", invoiceFor("INV-1", "10.00"))
	p.posts(http.StatusForbidden, "request INV-1 3C3 INV-1.xml --stranger")
	p.posts(http.StatusForbidden, "request INV-1 3C3 INV-1.xml --unsigned")
	p.posts(http.StatusNotImplemented, "request INV-1 3C3 INV-1.xml --sync")

	// The Exception could not fail the invoice if either acknowledgment had counted.
	send := p.isSent("3C3", "INV-2", invoiceFor("INV-2", "10.00"))
	p.posts(http.StatusForbidden, "acknowledge INV-2 --stranger")
	p.does("acknowledge INV-2 --wrong-digest")
	p.attention("the digest in its acknowledgment")
	p.does("refuse INV-2 UNP.SCON.READERR unreadable")
	send.exits(3).prints("unreadable")
	p.run(0, "partner evidence INV-2 --out proof"+p.as)
	p.run(0, "partner verify proof --certificate theirs.crt"+p.as).prints("an Exception that says")
	p.run(3, "partner verify proof --certificate stranger.crt"+p.as).printsErr("not pinned")
	p.holdsOnly("erp/agreed")
}

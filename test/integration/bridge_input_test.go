package integration

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/pip"
)

func TestStrangersLearnNothingOccupyNoIdAndFillNoDisk(t *testing.T) {
	s := newSupplier(t, true, "acme", "globex")
	s.configure(s.as2To("acme", "", "", ""))
	s.open()
	acme, order := s.firms["acme"], s.firms["acme"].interchange(orderSet("PO-1"))
	good := must(acme.Prepare(order))
	pack := func(change func(*as2.Link)) smime.Entity {
		l := acme.Link
		change(&l)
		return withField(must(l.Pack(smime.Document{Body: []byte(order)}, "x")).Message, "Message-ID", good.ID)
	}
	flip := func(fromEnd int) smime.Entity {
		body := bytes.Clone(good.Message.Body)
		body[len(body)-fromEnd] ^= 1
		return smime.Entity{Header: good.Message.Header, Body: body}
	}
	answers := map[string]bool{}
	for range 4 {
		for _, message := range []smime.Entity{
			flip(1), flip(17), flip(1900), flip(len(good.Message.Body) - 200),
			pack(func(l *as2.Link) { l.Partner.Sign = "" }),
			pack(func(l *as2.Link) { l.Station.Keys = s.firms["globex"].Station.Keys }),
			pack(func(l *as2.Link) { l.Partner.Certificates = []*x509.Certificate{l.Station.Keys[0].Certificate} }),
		} {
			m, _ := acme.post(message)
			answers[fmt.Sprint(m.Disposition, m.Text, string(m.MIC))] = m.Positive()
		}
	}
	if len(answers) != 1 || slices.Contains(slices.Collect(maps.Values(answers)), true) {
		t.Errorf("the failures can be told apart: %v", answers)
	}
	s.attention("a message in the name of acme was not taken")
	if kept := s.files("erp/failed"); len(kept) > 3*16 {
		t.Errorf("28 messages have left %d files", len(kept))
	}
	if m, _ := acme.post(pack(func(l *as2.Link) { l.Partner.Encrypt = "" })); !strings.Contains(m.Disposition,
		"insufficient-message-security") {
		t.Errorf("a message that is not encrypted: %+v", m)
	}

	// None of those has used up the id. Once it is used, nobody gets a refusal of it signed.
	must(0, acme.Deliver(t.Context(), good))
	acme.gets("AK9*A")
	if status, _, _ := acme.Post(t.Context(), flip(1)); status != http.StatusBadRequest {
		t.Errorf("a forged repeat gets %d", status)
	}
	other := withField(must(acme.Prepare(acme.interchange(orderSet("PO-2")))).Message, "Message-ID", good.ID)
	if m, _ := acme.post(other); !strings.Contains(m.Text, "another content") {
		t.Errorf("another message with the id: %+v", m)
	}
	_, reply, _ := s.firms["globex"].Post(t.Context(), must(s.firms["globex"].Prepare(order)).Message)
	if !strings.Contains(string(reply.Body), "unknown-trading-partner") || reply.IsSigned() {
		t.Errorf("an unknown sender gets %s", reply.Body)
	}

	// What a known partner sends is kept, however broken.
	for document, reason := range map[string]string{"\x00\x01junk": "no single-action PIP", order[:90]: "cut off",
		`{"a": 1}`: "several PIPs"} {
		acme.send(document)
		stem := fmt.Sprintf("erp/failed/acme/~bridge/%.8x.", sha256.Sum256([]byte(document)))
		s.explains(stem+"reason.txt", reason)
		s.holds(stem+pip.Extension([]byte(document)), document)
	}
	s.holdsOnly("erp/agreed", "acme/3A19/PO-1.edi")
}

func TestTheListenerBoundsSizeInflationAndConnectionsAndServesNothingElse(t *testing.T) {
	s := newSupplier(t, false, "acme")
	s.configure(s.as2To("acme", "", "", ""))
	s.open()
	acme := s.firms["acme"]
	const head = "POST /as2 HTTP/1.1\r\nHost: x\r\nAS2-From: ACME\r\nAS2-To: SUPPLIER\r\nContent-Length: "
	status := func(request string) int {
		conn := must(net.Dial("tcp", s.bridge))
		defer conn.Close()
		must(io.WriteString(conn, request))
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	for request, want := range map[string]int{
		head + "100663297\r\n\r\n": 413, head + "0\r\nX: " + strings.Repeat("x", 24<<10) + "\r\n\r\n": 431, head +
			"0\r\n\r\n": 400,
		"GET /metrics HTTP/1.0\r\n\r\n": 404, "GET / HTTP/1.0\r\n\r\n": 404, "GET /as2 HTTP/1.0\r\n\r\n": 405,
	} {
		if got := status(request); got != want {
			t.Errorf("%.120q gets %d, want %d", request, got, want)
		}
	}
	bomb := smime.Compress(smime.Entity{Header: "\r\n", Body: make([]byte, as2.MaxMessageBytes)})
	message := withField(must(acme.Prepare("x")).Message, "Content-Type", bomb.Get("Content-Type"))
	if m, _ := acme.post(smime.Entity{Header: message.Header, Body: bomb.Body}); !strings.Contains(m.Text, "more than 96 MiB") {
		t.Errorf("a bomb gets %+v", m)
	}

	var slow []net.Conn
	for range 600 {
		conn := must(net.Dial("tcp", s.bridge))
		defer conn.Close()
		must(io.WriteString(conn, head+"1000000\r\n\r\nx"))
		slow = append(slow, conn)
	}
	acme.send(acme.interchange(orderSet("PO-1")))
	acme.gets("AK9*A")
	for _, conn := range slow { // each is cut off, at the limit or for its silence
		must(0, conn.SetReadDeadline(time.Now().Add(2*time.Minute)))
		if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("a slow sender keeps its connection")
		}
	}
}

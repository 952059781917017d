// Package firm is an AS2 partner on loopback that has installed nothing, for tests, benchmarks and examples. It shares
// package as2 with the bridge, so it proves nothing about other products.
package firm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/as2"
)

// A Firm has one partner.
type Firm struct {
	// Link is the firm's view. Change it only while nothing is under way.
	as2.Link
	// Messages gets each request that has been posted to the firm, before it is answered.
	Messages chan *Message

	behaviour atomic.Pointer[Behaviour]
	server    *http.Server
	client    *http.Client
}

// A Message is a request that the firm has got: a document, or an asynchronous MDN.
type Message struct {
	as2.Envelope
	*as2.Unpacked
	Path     string
	Wire     []byte // the request's body
	Document string
	// Receipt is the positive MDN for a document.
	Receipt smime.Entity
}

// A Behaviour answers a message. Panic with [http.ErrAbortHandler] to lose the answer.
type Behaviour func(http.ResponseWriter, *Message)

// Confirm is the behaviour of a firm that works.
func Confirm(w http.ResponseWriter, m *Message) {
	if m.ReplyTo == "" {
		Reply(w, m.Receipt)
	}
}

// Reply answers with an MDN.
func Reply(w http.ResponseWriter, mdn smime.Entity) {
	smime.ToHTTP(mdn, w.Header())
	_, _ = w.Write(mdn.Body)
}

// Start listens for a partner, which it reaches at an address. It writes its certificate to NAME.crt in dir, in lower case.
func Start(name, dir, partner string, certificate *x509.Certificate, address string) (*Firm, error) {
	key, err := smime.NewKey(name, 2048, 365*24*time.Hour)
	if err != nil {
		return nil, err
	}
	stem := filepath.Join(dir, strings.ToLower(name))
	if err := key.Write(stem+".key", stem+".crt"); err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f := &Firm{Messages: make(chan *Message, 1<<16), client: outbound.NewClient(outbound.NewTransport(), 5*time.Minute)}
	f.Station = as2.Station{Name: name, Keys: []smime.Key{key}, URL: "http://" + socket.Addr().String() + "/in"}
	f.Partner = as2.Partner{
		Name: partner, URL: "http://" + address + "/as2", Certificates: []*x509.Certificate{certificate},
		RequireSigned: true, RequireEncrypted: true, RequireSignedMDN: true, Sign: "sha-256", Encrypt: smime.AES256,
	}
	f.Behave(Confirm)
	f.server = &http.Server{Handler: http.HandlerFunc(f.serve), ReadHeaderTimeout: time.Minute}
	go func() { _ = f.server.Serve(socket) }()
	return f, nil
}

// Close stops listening.
func (f *Firm) Close() {
	f.client.CloseIdleConnections()
	_ = f.server.Close()
}

// Behave changes how the firm answers.
func (f *Firm) Behave(b Behaviour) { f.behaviour.Store(&b) }

func (f *Firm) serve(w http.ResponseWriter, r *http.Request) {
	m := &Message{Envelope: as2.ReadEnvelope(r.Header), Path: r.URL.Path}
	var err error
	if m.Wire, err = io.ReadAll(r.Body); err == nil {
		m.Unpacked, err = f.Unpack(r.Context(), smime.FromHTTP(r.Header, m.Wire))
	}
	if failure, ok := errors.AsType[*as2.Failure](err); ok {
		mdn, _ := f.Station.Refuse(m.Envelope, failure)
		Reply(w, mdn)
		return
	} else if err == nil && !m.IsMDN() {
		all, _ := m.Documents()
		m.Document = string(all[0].Body)
		m.Receipt, err = f.Station.Accept(m.Envelope, m.Unpacked)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	behave := *f.behaviour.Load()
	f.Messages <- m
	behave(w, m)
}

// Prepare packs a document.
func (f *Firm) Prepare(document string) (as2.Packed, error) {
	return f.Pack(smime.Document{Name: "../document.edi", MediaType: "application/edi-consent", Body: []byte(document)}, "firm")
}

// Post sends a message or an MDN, and returns the status and the body of the answer.
func (f *Firm) Post(ctx context.Context, message smime.Entity) (int, smime.Entity, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.Partner.URL, bytes.NewReader(message.Body))
	if err != nil {
		return 0, smime.Entity{}, err
	}
	smime.ToHTTP(message, request.Header)
	response, err := f.client.Do(request)
	if err != nil {
		return 0, smime.Entity{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, smime.FromHTTP(response.Header, body), err
}

// Deliver posts a message, and fails unless its MDN is positive and has the right MIC.
func (f *Firm) Deliver(ctx context.Context, p as2.Packed) error {
	status, reply, err := f.Post(ctx, p.Message)
	if err != nil {
		return err
	}
	m, err := f.Read(ctx, reply)
	if err != nil || !m.Positive() || !bytes.Equal(m.MIC, p.MIC) || m.ID != p.ID {
		return errors.Join(err, fmt.Errorf("the answer is %d, %q: %s", status, m.Disposition, m.Text))
	}
	return nil
}

// Send is Prepare and Deliver.
func (f *Firm) Send(ctx context.Context, document string) error {
	p, err := f.Prepare(document)
	if err != nil {
		return err
	}
	return f.Deliver(ctx, p)
}

// Read verifies and reads an MDN.
func (f *Firm) Read(ctx context.Context, reply smime.Entity) (as2.MDN, error) {
	u, err := f.Unpack(ctx, reply)
	if err != nil {
		return as2.MDN{}, err
	}
	return u.MDN()
}

// X12 returns an interchange with one group. Each set is its type and its segments, as in "850*BEG*00*SA*PO-1**20260302".
func X12(from, to string, control int, sets ...string) string {
	kind := map[string]string{"850": "PO", "855": "PR", "856": "SH", "810": "IN", "997": "FA"}[sets[0][:3]]
	text := fmt.Sprintf("ISA*00*          *00*          *ZZ*%-15s*ZZ*%-15s*260302*0900*U*00401*%09d*0*P*>~", from, to, control)
	text += fmt.Sprintf("GS*%s*%s*%s*20260302*0900*%d*X*004010~", cmp.Or(kind, "ZZ"), from, to, control)
	var b strings.Builder
	for i, set := range sets {
		fmt.Fprintf(&b, "ST*%s*%04d~%s~SE*%d*%04[2]d~", set[:3], i+1, set[4:], strings.Count(set, "~")+3)
	}
	return text + b.String() + fmt.Sprintf("GE*%d*%d~IEA*1*%09[2]d~", len(sets), control)
}

var groupHeader = regexp.MustCompile(`GS\*(\w+)\*[^*]*\*[^*]*\*\d+\*\d+\*(\d+)\*.*?~\s*ST\*(\d+)\*(\w+)`)

// Answer returns the set 997 for an interchange with one document. It names the document only if it rejects it.
func Answer(interchange string, accept bool) string {
	m := groupHeader.FindStringSubmatch(interchange)
	if accept {
		return fmt.Sprintf("997*AK1*%s*%s~AK9*A*1*1*1", m[1], m[2])
	}
	return fmt.Sprintf("997*AK1*%s*%s~AK2*%s*%s~AK3*TDS*3**3~AK5*R*5~AK9*R*1*1*0", m[1], m[2], m[3], m[4])
}

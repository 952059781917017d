package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/pip"
)

// An Archive reads the messages that a party's bridge has stored.
type Archive struct {
	own   endpoint.Endpoint
	queue func() (*runner.Reader, error)
}

// NewArchive reads nothing until it is needed.
func NewArchive(ctx context.Context, own endpoint.Endpoint) Archive {
	return Archive{own, sync.OnceValues(func() (*runner.Reader, error) {
		return runner.Read(ctx, own.Store.JS, own.Namespace.BridgeQueue(string(own.Party), 0))
	})}
}

// ErrRemoved means that retention has removed a message.
var ErrRemoved = errors.New("the hub no longer has the message that the outcome rests on")

// Exchange returns what the stand-in's outcome in a conversation rests on, or nil if that names no message.
func (a Archive) Exchange(ctx context.Context, c *conversation.Conversation) (*evidence.Exchange, error) {
	if bridging.Cited(c.Inferred) == "" || c.Result == nil || c.Result.Outcomes[c.With].Inferred != c.Inferred {
		return nil, nil
	}
	x, err := a.exchange(ctx, c)
	if errors.Is(err, runner.ErrRemoved) || errors.Is(err, documents.ErrMissing) {
		err = ErrRemoved
	}
	return x, err
}

func (a Archive) exchange(ctx context.Context, c *conversation.Conversation) (*evidence.Exchange, error) {
	queue, err := a.queue()
	if err != nil {
		return nil, err
	}
	read := func(s bridging.Stored) *evidence.Message {
		body, readErr := readBlob(ctx, queue, a.own.Store, s.Body)
		err = cmp.Or(err, readErr)
		return &evidence.Message{Header: []byte(s.Header), Body: body}
	}
	find := func(digest protocol.Digest) *evidence.Message {
		s, findErr := bridging.FindStored(queue.State().Get, c.With, digest)
		if s == nil {
			err = cmp.Or(err, findErr, ErrRemoved)
			return new(evidence.Message)
		}
		return read(*s)
	}
	x := &evidence.Exchange{Received: *find(bridging.Cited(c.Inferred))}
	out, findErr := bridging.FindOutgoing(queue.State().Get, c.With, idOf(c.Ref))
	if err := cmp.Or(err, findErr); err != nil || out == nil {
		return x, err
	}
	if out.Packed.Covered.Body.Digest != "" {
		x.Sent = read(out.Packed.Covered)
	}
	if out.Receipt != "" && out.Receipt != bridging.Cited(c.Inferred) {
		x.MDN = find(out.Receipt)
	}
	if out.Number != 0 {
		x.Number = out.Control()
	}
	if err == nil && (x.Sent == nil || x.Number != 0) {
		x.Request, err = c.Document(ctx, pip.Request)
	}
	return x, err
}

// Sent describes the message that has carried a request to the firm, in the firm's own terms. It is "" if there is none.
func (a Archive) Sent(c *conversation.Conversation) (string, error) {
	bridged := c.Inferred == agreement.NoReceipt || c.Result != nil && c.Result.Outcomes[c.With].Inferred != ""
	if !bridged || c.With != c.Responder {
		return "", nil
	}
	queue, err := a.queue()
	if err != nil {
		return "", err
	}
	out, err := bridging.FindOutgoing(queue.State().Get, c.With, idOf(c.Ref))
	if out == nil || out.Packed.ID == "" {
		return "", err
	}
	parts := []string{out.Packed.ID}
	if n := out.Numbers; n.Interchange != "" {
		parts = append(parts, strings.TrimSuffix("interchange "+n.Interchange+", group "+n.Group, ", group "))
	}
	return fmt.Sprintf("%s, transmissions: %d", strings.Join(parts, ", "), out.Arrivals), nil
}

// A Verified is one message of evidence that has been checked.
type Verified struct {
	What string `json:"what"`
	// SignedBy is the subject of the pinned certificate that has signed it. It is "" if the message is not signed.
	SignedBy    string `json:"signed_by"`
	Fingerprint string `json:"sha256,omitempty"`
	// Covers means that it has the request's bytes or their hash. An acknowledgement has only a control number.
	Covers bool `json:"covers_request"`
}

// ErrNoCertificate means that a message is signed, and that no certificate is pinned.
var ErrNoCertificate = errors.New("it holds a signed message of the other firm, and no certificate of that firm is pinned")

// Verify checks the messages in evidence: their signatures, and that they say of the request what the stand-in has inferred.
func Verify(ctx context.Context, proof evidence.Proof, pinned []*x509.Certificate) ([]Verified, error) {
	v := &verifier{Exchange: proof.Bridge, pinned: pinned, request: protocol.Digest(proof.Documents["request"])}
	ref, _, _, _ := protocol.ParseScope(proof.Result.Terms)
	for party, o := range proof.Result.Outcomes {
		if cited := bridging.Cited(o.Inferred); cited == "" {
			continue
		} else if cited != protocol.Sum(v.Received.Body) {
			break
		}
		check := v.received
		if party == ref.Responder {
			v.accepted, check = o.Outcome == agreement.Success, v.sent
		}
		err := check(ctx)
		return v.found, err
	}
	return nil, errors.New("its message is not the one that the result names")
}

type verifier struct {
	*evidence.Exchange
	pinned   []*x509.Certificate
	request  protocol.Digest
	accepted bool
	found    []Verified
}

func entityOf(m *evidence.Message) smime.Entity {
	return smime.Entity{Header: string(m.Header), Body: m.Body}
}

// open verifies a message of the other firm. With pinned certificates it must be signed.
func (v *verifier) open(ctx context.Context, m *evidence.Message) (*as2.Unpacked, error) {
	u, err := as2.Reopen(ctx, entityOf(m), append([]*x509.Certificate{}, v.pinned...))
	switch {
	case err != nil && len(v.pinned) == 0:
		return nil, ErrNoCertificate
	case err == nil && u.Signature == nil && len(v.pinned) > 0:
		return nil, errors.New("a message of the other firm is not signed")
	}
	return u, err
}

func (v *verifier) add(u *as2.Unpacked, format string, args ...any) {
	found := Verified{What: fmt.Sprintf(format, args...)}
	if s := u.Signature; s != nil {
		found.SignedBy, found.Fingerprint = s.Certificate.Subject.String(), smime.Fingerprint(s.Certificate)
	}
	v.found = append(v.found, found)
}

// received checks that the other firm's message has the request in it.
func (v *verifier) received(ctx context.Context) error {
	u, err := v.open(ctx, &v.Received)
	if err != nil {
		return err
	}
	all, err := u.Documents()
	for _, d := range all {
		has := protocol.Sum(d.Body) == v.request
		file, mark, _ := readEDI(d.Body) // what is unreadable has no parts
		for part := range edi.Split(file) {
			has = has || protocol.Sum([]byte(mark+part)) == v.request
		}
		if has {
			v.add(u, "a message that has the request in it")
			v.found[len(v.found)-1].Covers = true
			return nil
		}
	}
	return cmp.Or(err, errors.New("the request is not in its message"))
}

// sent checks that our message has the request in it, and that the other firm's receipts are about that message.
func (v *verifier) sent(ctx context.Context) error {
	document, err := v.sentDocument(ctx)
	if err != nil {
		return err
	}
	if v.MDN != nil {
		if _, err := v.mdn(ctx, v.MDN); err != nil {
			return err
		}
	}
	u, err := v.open(ctx, &v.Received)
	accepted := false
	if err == nil && u.IsMDN() {
		accepted, err = v.mdn(ctx, &v.Received)
	} else if err == nil {
		accepted, err = v.acknowledgement(u, onlyDocument(document))
	}
	if err == nil && accepted != v.accepted {
		return errors.New("the other firm's receipt does not say what the stand-in has inferred")
	}
	return err
}

func (v *verifier) sentDocument(ctx context.Context) ([]byte, error) {
	var sent []byte
	if v.Sent != nil {
		all, err := contents(ctx, entityOf(v.Sent))
		if err != nil {
			return nil, err
		}
		sent = all[0].Body
	}
	request, expected := sent, sent
	if v.Request != nil {
		request, expected = v.Request, v.Request
	}
	if v.Number != 0 {
		expected = renumbered(request, v.Number)
	}
	if protocol.Sum(request) != v.request || v.Sent != nil && !bytes.Equal(sent, expected) {
		return nil, errors.New("what was sent is not the request")
	}
	return expected, nil
}

func (v *verifier) mdn(ctx context.Context, raw *evidence.Message) (positive bool, _ error) {
	u, err := v.open(ctx, raw)
	if err != nil {
		return false, err
	}
	m, err := u.MDN()
	switch {
	case err != nil:
		return false, err
	case !m.Positive():
		v.add(u, "an MDN that says %q of the message %s", m.Disposition, text.SingleLine(m.ID))
	case v.Sent == nil || !m.Covers(entityOf(v.Sent)):
		return false, errors.New("the MIC of its MDN is not that of what was sent")
	default:
		v.add(u, "an MDN that says %q, with the MIC of the request", m.Disposition)
		v.found[len(v.found)-1].Covers = true
	}
	return m.Positive(), nil
}

// acknowledgement looks for an answer that bears the outcome out.
func (v *verifier) acknowledgement(u *as2.Unpacked, sent *edi.Document) (accepted bool, _ error) {
	all, err := u.Documents()
	if err != nil || sent == nil {
		return false, cmp.Or(err, errors.New("the request is not EDI, and its receipt is no MDN"))
	}
	numbers := sent.Numbers()
	for _, d := range all {
		file, _, _ := readEDI(d.Body) // what is unreadable has no answers
		for a := range edi.Answers(file) {
			said, control := a.For(numbers), numbers.Interchange
			if a.Form.OfGroup() {
				control = numbers.Group
			}
			positive := said.Status == edi.Accepted || said.Status == edi.Received && a.Form == edi.FormCONTRL
			if edi.SameNumber(a.Control, control) && (v.accepted && positive || !v.accepted && said.Status == edi.Rejected) {
				v.add(u, "a %s that says %q of the request, under the control number %s", a.Form, said.Status, control)
				return v.accepted, nil
			}
		}
	}
	return !v.accepted, nil
}

package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/as2"
)

// A Verified is one message of evidence that has been checked.
type Verified struct {
	What string `json:"what"`
	// SignedBy is the subject of the pinned certificate that has signed it. It is "" if the message is not signed.
	SignedBy    string `json:"signed_by"`
	Fingerprint string `json:"sha256,omitempty"`
	// Covers is the role of the document whose bytes or hash it has, or "". An acknowledgement has only a control number.
	Covers string `json:"covers,omitempty"`
}

// ErrNoCertificate means that a message is signed, and that no certificate is pinned.
var ErrNoCertificate = errors.New("it holds a signed message of the other firm, and no certificate of that firm is pinned")

// Trust says which messages of other firms count.
type Trust struct {
	Certificates []*x509.Certificate
	// Unsigned lets a message pass without a signature, although there are Certificates.
	Unsigned bool
}

func (t Trust) checkSigned(signed bool) error {
	if !signed && len(t.Certificates) > 0 && !t.Unsigned {
		return errors.New("a message of the other firm is not signed")
	}
	return nil
}

// Verify checks the messages in evidence: their signatures, and that they say of the request what the stand-in has inferred.
func Verify(ctx context.Context, proof evidence.Proof, trusted Trust) ([]Verified, error) {
	v := &verifier{Exchange: proof.Bridge, trusted: trusted, request: protocol.Digest(proof.Documents["request"])}
	ref, _, _, _ := protocol.ParseScope(proof.Result.Terms)
	for party, o := range proof.Result.Outcomes {
		if cited := bridging.Cited(o.Inferred); cited == "" {
			continue
		} else if cited != protocol.Sum(v.Received.Body) {
			break
		}
		if v.RNIF {
			err := v.rnif(proof.Documents, o.Outcome == agreement.Success)
			return v.found, err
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
	trusted  Trust
	request  protocol.Digest
	accepted bool
	found    []Verified
}

func entityOf(m *evidence.Message) smime.Entity {
	return smime.Entity{Header: string(m.Header), Body: m.Body}
}

// open verifies a message of the other firm.
func (v *verifier) open(ctx context.Context, m *evidence.Message) (*as2.Unpacked, error) {
	u, err := as2.Reopen(ctx, entityOf(m), append([]*x509.Certificate{}, v.trusted.Certificates...))
	switch {
	case err != nil && len(v.trusted.Certificates) == 0:
		return nil, ErrNoCertificate
	case err != nil:
		return nil, err
	}
	return u, v.trusted.checkSigned(u.Signature != nil)
}

func (v *verifier) add(s *smime.Signature, covers, format string, args ...any) {
	found := Verified{What: fmt.Sprintf(format, args...), Covers: covers}
	if s != nil {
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
			v.add(u.Signature, "request", "a message that has the request in it")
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
		v.add(u.Signature, "", "an MDN that says %q of the message %s", m.Disposition, text.SingleLine(m.ID))
	case v.Sent == nil || !m.Covers(entityOf(v.Sent)):
		return false, errors.New("the MIC of its MDN is not that of what was sent")
	default:
		v.add(u.Signature, "request", "an MDN that says %q, with the MIC of the request", m.Disposition)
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
				v.add(u.Signature, "", "a %s that says %q of the request, under the control number %s",
					a.Form, said.Status, control)
				return v.accepted, nil
			}
		}
	}
	return !v.accepted, nil
}

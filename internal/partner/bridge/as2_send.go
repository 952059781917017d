package bridge

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	// maxConnections is how many messages go to one partner at once. Small gateways refuse many more.
	maxConnections = 16
	// A transmission may take replyWait, and a second more for each slowestRate bytes.
	replyWait, slowestRate = 2 * time.Minute, 8 << 10
	// maxReceiptBytes is far more than an MDN with a chain of certificates.
	maxReceiptBytes = 128 << 10
)

// An as2Transport is the link to one AS2 partner.
type as2Transport struct {
	as2.Link
	name        agreement.Party
	client      *http.Client
	connections *semaphore.Weighted
	strangers   strangers
}

// newAS2 trusts the partner's pinned certificates for TLS too, besides the system's.
func newAS2(station as2.Station, c *counterpart) (*as2Transport, error) {
	partner, err := c.partner()
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	for _, certificate := range partner.Certificates {
		roots.AddCert(certificate)
	}
	t := outbound.NewTransport()
	t.TLSClientConfig, t.DisableCompression = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, true
	t.Protocols = new(http.Protocols) // HTTP/2 would change the letter case of the fields' names
	t.Protocols.SetHTTP1(true)
	return &as2Transport{
		Link: as2.Link{Station: station, Partner: partner}, name: c.name, client: outbound.NewClient(t, 0),
		connections: semaphore.NewWeighted(maxConnections),
	}, nil
}

func (t *as2Transport) pack(id bridging.ID, d as2.Document) (bridging.Packed, [2][]byte, error) {
	p, err := t.Pack(d, string(id))
	packed := bridging.Packed{ID: p.ID, Message: stored(p.Message), Covered: stored(p.Covered), MIC: p.MIC}
	return packed, [2][]byte{p.Message.Body, p.Covered.Body}, err
}

// replyURL is where an asynchronous MDN goes. Anyone can ask for any URL, so only a configured one is used.
func (t *as2Transport) replyURL(asked string) string {
	if asked == t.Partner.URL {
		return asked
	}
	return cmp.Or(t.Partner.ReceiptURL, t.Partner.URL)
}

// post sends a message once, and returns the reply to it.
func (t *as2Transport) post(ctx context.Context, address string, message smime.Entity) (smime.Entity, error) {
	if err := t.connections.Acquire(ctx, 1); err != nil {
		return smime.Entity{}, err
	}
	defer t.connections.Release(1)
	ctx, cancel := context.WithTimeout(ctx, replyWait+time.Duration(len(message.Body)/slowestRate)*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(message.Body))
	if err != nil {
		return smime.Entity{}, err
	}
	as2.ToHTTP(message, request.Header)
	response, err := t.client.Do(request)
	if err != nil {
		return smime.Entity{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReceiptBytes))
	reply := as2.FromHTTP(response.Header, body)
	if response.StatusCode/100 != 2 && !strings.HasPrefix(reply.Type(), "multipart/") {
		err = &statusError{response.StatusCode, text.Clip(text.SingleLine(string(body)), 200)}
	}
	return reply, err
}

// A statusError is an answer of HTTP that is neither a success nor an MDN.
type statusError struct {
	status int
	body   string
}

func (e *statusError) Error() string {
	return fmt.Sprintf("its server answers %d %s: %q", e.status, http.StatusText(e.status), e.body)
}

// notTaken reports whether a transmission has surely not been processed. A proxy's 502 or 504 does not say that.
func notTaken(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.status < http.StatusInternalServerError || status.status == http.StatusServiceUnavailable
	}
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || errors.As(err, new(*tls.CertificateVerificationError))
}

func (t *as2Transport) transmit(
	ctx context.Context, r *run, _ bridging.ID, out *bridging.Outgoing, body []byte,
) (bridging.Sent, []byte) {
	address := t.Partner.URL
	if out.Kind == bridging.Reply {
		address = t.replyURL(out.Packed.URL)
	}
	reply, err := t.post(ctx, address, smime.Entity{Header: out.Packed.Message.Header, Body: body})
	switch {
	case err != nil:
		return bridging.Sent{Fault: err.Error(), Unsent: notTaken(err)}, nil
	case out.Kind == bridging.Reply:
		return bridging.Sent{Final: true}, nil
	case !strings.HasPrefix(reply.Type(), "multipart/") && t.Partner.Async:
		return bridging.Sent{}, nil
	}
	m, distrust := t.readReply(ctx, reply)
	if as2.BareID(m.ID) != as2.BareID(out.Packed.ID) {
		// The message may have arrived, so it is not sent again at once. The MDN may still come by itself.
		r.log.Warn("a message was taken, and the reply is no MDN for it", "to", t.name, "message", out.Packed.ID, "error",
			distrust)
		return bridging.Sent{}, nil
	}
	receipt, err := r.judge(ctx, out, m, reply, distrust)
	if err != nil {
		return bridging.Sent{Fault: err.Error()}, nil
	}
	return bridging.Sent{Receipt: receipt}, reply.Body
}

// readReply reads a synchronous MDN, even if it is not authentic. The error then says why it is not.
func (t *as2Transport) readReply(ctx context.Context, reply smime.Entity) (as2.MDN, error) {
	u, distrust := t.Unpack(ctx, reply)
	if u == nil {
		return as2.MDN{}, distrust
	}
	m, err := u.MDN()
	return m, cmp.Or(err, distrust)
}

// judge says what an MDN proves. A refusal need not be signed if it comes from the partner's own server, since a partner that
// does not know us cannot sign for us.
func (r *run) judge(
	ctx context.Context, out *bridging.Outgoing, m as2.MDN, raw smime.Entity, distrust error,
) (*bridging.Receipt, error) {
	receipt := &bridging.Receipt{Name: "MDN for " + out.Packed.ID, Raw: stored(raw), Status: edi.Received}
	covers := len(m.MIC) > 0 && bytes.Equal(m.MIC, out.Packed.MIC)
	if m.Positive() && !covers {
		covered, err := r.entity(ctx, out.Packed.Covered)
		if err != nil && !errors.Is(err, runner.ErrRemoved) && !errors.Is(err, documents.ErrMissing) {
			return nil, err
		}
		covers = err == nil && m.Covers(covered)
	}
	switch {
	case !m.Positive() && !m.Repeated():
		receipt.Status, receipt.Reason = edi.Rejected, fmt.Sprintf("its MDN says %q: %s", m.Disposition, m.Text)
		if distrust != nil {
			receipt.Reason += " (its server has said so, without a signature that we know)"
		}
	case !m.Positive():
		receipt.Reason = fmt.Sprintf("the MDN for %s says %q, so an earlier copy may have been processed", out.Packed.ID,
			m.Disposition)
	case distrust != nil:
		receipt.Reason = fmt.Sprintf("the MDN for %s is positive, but %v", out.Packed.ID, distrust)
	case !covers:
		receipt.Reason = fmt.Sprintf("the MDN for %s is positive, but its MIC is missing, or is not that of what was sent",
			out.Packed.ID)
	default:
		receipt.Status = edi.Accepted
	}
	return receipt, nil
}

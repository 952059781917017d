package bridge

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
)

const (
	// maxConnections is how many messages go to one partner at once. Small gateways refuse many more.
	maxConnections = 16
	// A transmission may take replyWait, and a second more for each slowestRate bytes.
	replyWait, slowestRate = 2 * time.Minute, 8 << 10
	// maxReceiptBytes is far more than an MDN with a chain of certificates.
	maxReceiptBytes = 128 << 10
)

// A remote is a firm's HTTP server.
type remote struct {
	name        agreement.Party
	client      *http.Client
	connections *semaphore.Weighted
	strangers   strangers
}

// newRemote reads the firm's certificates into c. They are trusted for TLS too, besides the system's.
func newRemote(c *counterpart, encrypts bool) (*remote, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if c.pinned, err = c.certificates(encrypts); err != nil {
		return nil, err
	}
	for _, certificate := range c.pinned {
		roots.AddCert(certificate)
	}
	t := outbound.NewTransport()
	t.TLSClientConfig, t.DisableCompression = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, true
	t.Protocols = new(http.Protocols) // HTTP/2 would change the letter case of the fields' names
	t.Protocols.SetHTTP1(true)
	return &remote{name: c.name, client: outbound.NewClient(t, 0), connections: semaphore.NewWeighted(maxConnections)}, nil
}

// post sends a message once, and returns the reply to it.
func (t *remote) post(ctx context.Context, address string, message smime.Entity) (smime.Entity, error) {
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
	smime.ToHTTP(message, request.Header)
	response, err := t.client.Do(request)
	if err != nil {
		return smime.Entity{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReceiptBytes))
	reply := smime.FromHTTP(response.Header, body)
	if response.StatusCode/100 != 2 {
		err = &statusError{response.StatusCode, text.Clip(text.SingleLine(string(body)), 200)}
	}
	return reply, err
}

// A statusError is an answer of HTTP that is no success.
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

package agreement

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/wire/credsfile"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Credentials are the file that "synservice party add" writes. They print without their secrets.
type Credentials struct {
	// Name is that of the party or listener.
	Name Party
	// Server and Namespace say where the hub is.
	Server, Namespace string

	file keys.File
	path string
	pins *atomic.Pointer[keys.Pins] // the file's, or what Refresh has learnt since
	own  *atomic.Pointer[keys.File] // for its signing keys: file, or what Refresh has read since
}

// LoadCredentials reads a credentials file.
func LoadCredentials(name string) (*Credentials, error) {
	file, err := credsfile.Read(name)
	if err != nil {
		return nil, err
	}
	if _, err := x509.ParseCertificate(file.CA); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	c := &Credentials{Name: Party(file.Name), Server: file.Server, Namespace: file.Namespace, file: file, path: name}
	c.pins, c.own = new(atomic.Pointer[keys.Pins]), new(atomic.Pointer[keys.File])
	c.pins.Store(&file.Pins)
	c.own.Store(&file)
	return c, nil
}

// Connect connects to servers or, if that is empty, to the file's server. It trusts the hub's CA besides the system's. It
// demands TLS, except on loopback and where the operator has written a nats:// URL into the file.
func (c *Credentials) Connect(servers string, options ...nats.Option) (*nats.Conn, error) {
	servers = cmp.Or(servers, c.Server, nats.DefaultURL)
	options = append(slices.Clip(options), nats.Nkey(string(c.file.Connect.Public()), c.file.Connect.SignNonce))
	list := strings.Split(servers, ",")
	if slices.ContainsFunc(list, c.needsTLS) {
		return c.connectTLS(servers, options)
	}
	nc, err := nats.Connect(servers, options...)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return c.connectTLS(servers, options)
	}
	// Of several servers NATS reports only the last one's error. That one may be down while the others offer TLS.
	if err != nil && len(list) > 1 {
		if nc, tlsErr := c.connectTLS(servers, options); tlsErr == nil {
			return nc, nil
		}
	}
	return nc, err
}

func (c *Credentials) connectTLS(servers string, options []nats.Option) (*nats.Conn, error) {
	secure := nats.Secure(&tls.Config{MinVersion: tls.VersionTLS12})
	return nats.Connect(servers, append(options, secure, nats.ClientTLSConfig(nil, c.roots))...)
}

// roots is called for each reconnection. If the file has the same member's later pins, they count too.
func (c *Credentials) roots() (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	pins := c.pins.Load()
	if file, err := credsfile.Read(c.path); err == nil && slices.Contains(file.HubKeys()[1:], pins.Hub) {
		pins = &file.Pins
		c.pins.Store(pins)
	}
	for _, der := range append([][]byte{pins.CA}, pins.EarlierCAs...) {
		ca, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, err
		}
		roots.AddCert(ca)
	}
	return roots, nil
}

// Refresh learns the keys to which the hub has rotated, if its earlier ones have signed them, and writes them into the file.
// Call it at the start and about daily: once a rotation's overlap has ended, the old file no longer trusts the hub's TLS.
// If only the writing fails, this process still knows the new keys.
//
// It also takes up a signing key that "partner keys --new" has put into the file.
func (c *Credentials) Refresh(ctx context.Context, nc *nats.Conn) error {
	stored, readErr := credsfile.Read(c.path)
	if readErr == nil && stored.Connect.Public() == c.file.Connect.Public() &&
		slices.Contains(stored.Earlier, c.own.Load().Signing.Public()) {
		c.own.Store(&stored)
	}
	chain, err := rpc.HubKeys.Ask(ctx, nc, subject.Namespace(c.Namespace).Query(string(c.Name), string(rpc.HubKeys)), struct{}{})
	if err != nil {
		return err
	}
	known := c.pins.Load()
	if file, err := credsfile.Read(c.path); err == nil && slices.Contains(file.HubKeys(), known.Hub) {
		known = &file.Pins
	}
	pins, unproven := known.Follow(chain, time.Now())
	c.pins.Store(&pins)
	if bytes.Equal(pins.Encode(), known.Encode()) {
		return unproven
	}
	return cmp.Or(credsfile.Update(c.path, func(file *keys.File) error {
		file.Pins, _ = file.Follow(chain, time.Now())
		return nil
	}), unproven)
}

func (c *Credentials) needsTLS(server string) bool {
	server = strings.TrimSpace(server)
	if !strings.Contains(server, "://") {
		server = "nats://" + server
	}
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "nats" {
		return true
	}
	loopback := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	return !loopback && !slices.Contains(strings.Split(c.Server, ","), server)
}

// Keys returns the public keys that the file pins: the hub's, and those with which this party signs or has signed.
func (c *Credentials) Keys() Keys {
	file := c.own.Load()
	own := []PublicKey{PublicKey(file.Signing.Public())}
	for _, key := range file.Earlier {
		own = append(own, PublicKey(key))
	}
	var hub []PublicKey
	for _, key := range c.pins.Load().HubKeys() {
		hub = append(hub, PublicKey(key))
	}
	return Keys{Hub: hub, Parties: map[Party][]PublicKey{c.Name: own}}
}

// Sign returns o, in canonical form, with this party's signature.
func (c *Credentials) Sign(o Outcome) (Outcome, error) {
	o, err := o.Canonical(c.Name)
	if err == nil {
		o.Signature, err = c.own.Load().Signing.Sign(Statement(o.Terms().Key(), c.Name, o.Outcome, o.Digest))
	}
	return o, err
}

// WithCredentials makes a client sign its outcomes, so that nobody can invent its success. It also sets the namespace.
func WithCredentials(credentials *Credentials) Option {
	return func(c *Client) error {
		if credentials.Name != c.party {
			return fmt.Errorf("the credentials are those of %s, not of %s", credentials.Name, c.party)
		}
		c.credentials = credentials
		return WithNamespace(credentials.Namespace)(c)
	}
}

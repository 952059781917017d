package agreement

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/wire/keys"
)

// Credentials are the file that "synservice party add" writes. They print without their secrets.
type Credentials struct {
	// Name is that of the party or listener.
	Name Party
	// Server and Namespace say where the hub is.
	Server, Namespace string

	file keys.File
	ca   *x509.Certificate
}

// LoadCredentials reads a credentials file.
func LoadCredentials(name string) (*Credentials, error) {
	data, err := files.Read(name, files.MaxSettingsBytes)
	if err != nil {
		return nil, err
	}
	file, err := keys.ParseFile(data)
	var ca *x509.Certificate
	if err == nil {
		ca, err = x509.ParseCertificate(file.CA)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Credentials{Party(file.Name), file.Server, file.Namespace, file, ca}, nil
}

// Connect connects to servers or, if that is empty, to the file's server. It trusts the hub's CA besides the system's. It
// demands TLS, except on loopback and where the operator has written a nats:// URL into the file.
func (c *Credentials) Connect(servers string, options ...nats.Option) (*nats.Conn, error) {
	servers = cmp.Or(servers, c.Server, nats.DefaultURL)
	options = append(slices.Clip(options), nats.Nkey(string(c.file.Connect.Public()), c.file.Connect.SignNonce))
	if !slices.ContainsFunc(strings.Split(servers, ","), c.needsTLS) {
		nc, err := nats.Connect(servers, options...)
		if _, offered := errors.AsType[*tls.CertificateVerificationError](err); !offered {
			return nc, err
		}
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	roots.AddCert(c.ca)
	return nats.Connect(servers, append(options, nats.Secure(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}))...)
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
	own := []PublicKey{PublicKey(c.file.Signing.Public())}
	for _, key := range c.file.Earlier {
		own = append(own, PublicKey(key))
	}
	return Keys{Hub: []PublicKey{PublicKey(c.file.Hub)}, Parties: map[Party][]PublicKey{c.Name: own}}
}

// Sign returns o, in canonical form, with this party's signature.
func (c *Credentials) Sign(o Outcome) (Outcome, error) {
	o, err := o.Canonical(c.Name)
	if err == nil {
		o.Signature, err = c.file.Signing.Sign(Statement(o.Terms().Key(), c.Name, o.Outcome, o.Digest))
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

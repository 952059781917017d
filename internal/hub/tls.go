package hub

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/certs"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
)

// TLS says what is encrypted, and with which certificate.
type TLS struct {
	NATS, HTTP, Cluster bool
	// CertFile and KeyFile serve clients. Without them, and between nodes, the hub's own CA issues a certificate.
	CertFile, KeyFile string
	// Names are further hosts for that certificate.
	Names []string
}

const (
	// renewEvery is far below the two years for which a certificate is issued.
	renewEvery = 30 * 24 * time.Hour
	// minOverlap lets a node that has missed the end of a rotation reach the others.
	minOverlap = 24 * time.Hour
)

// certificates are the present configurations. Those that are not used are nil.
type certificates struct {
	clients, nats, cluster *tls.Config
	source                 string // changes when they must be made again
}

// setUpTLS loads or issues the first certificates, and gives them to the HTTP listener.
func (h *hub) setUpTLS() error {
	if err := h.renewTLS(h.Broker.Registry, nil); err != nil {
		return err
	}
	if h.TLS.HTTP && h.HTTP != nil {
		current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return h.certificates.Load().clients, nil }
		h.HTTP = tls.NewListener(h.HTTP, &tls.Config{GetConfigForClient: current, MinVersion: tls.VersionTLS12})
	}
	return nil
}

// renewTLS replaces the certificates each month, after a rotation and at the end of its overlap, and when their files change.
func (h *hub) renewTLS(registry *trust.Registry, b *broker.Broker) error {
	if !h.TLS.NATS && !h.TLS.HTTP && !h.TLS.Cluster {
		return nil
	}
	source := h.TLS.source(registry, time.Now())
	if c := h.certificates.Load(); c != nil && c.source == source {
		return nil
	}
	c, err := h.makeCertificates(registry)
	if err != nil {
		return err
	}
	if b != nil {
		if err := b.SetTLS(c.nats, c.cluster); err != nil {
			return err
		}
	}
	c.source = source
	h.certificates.Store(c)
	return nil
}

func (t TLS) source(registry *trust.Registry, now time.Time) string {
	source := now.Truncate(renewEvery).String()
	if registry != nil {
		source += fmt.Sprint(keyringVersion(registry.Keyring), registry.Settled().Serving(now), registry.URL)
	}
	for _, name := range []string{t.CertFile, t.KeyFile} {
		if info, err := os.Stat(name); err == nil {
			source += fmt.Sprint(info.ModTime(), info.Size())
		}
	}
	return source
}

func (c *Config) makeCertificates(registry *trust.Registry) (made *certificates, err error) {
	var own *tls.Config
	if registry != nil && (c.TLS.CertFile == "" || c.TLS.Cluster) {
		if own, err = issue(registry.Keyring, c.hosts(registry), time.Now()); err != nil {
			return nil, err
		}
	}
	made = &certificates{clients: own}
	if c.TLS.CertFile != "" {
		pair, err := loadKeyPair(c.TLS.CertFile, c.TLS.KeyFile)
		if err != nil {
			return nil, hint.Wrap(fmt.Errorf("the certificate: %w", err), "check --tls-cert and --tls-key")
		}
		made.clients = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	if made.clients == nil && datadir.Folder(c.Broker.Dir).Status().Applied > 0 {
		return nil, datadir.ErrLost
	}
	if made.clients == nil {
		return nil, hint.Wrap(errors.New("TLS needs a certificate"),
			"add a party first, which gives the hub its own CA, or pass --tls-cert and --tls-key")
	}
	if c.TLS.NATS {
		made.nats = made.clients
	}
	if c.TLS.Cluster && own != nil && c.Broker.Registry != nil { // a running node cannot begin to demand it of the others
		made.cluster = own.Clone()
		made.cluster.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return made, nil
}

// issue gets a certificate from the oldest CA whose overlap has not ended, and has each later CA vouch for the one before.
// That must be a single path, since OpenSSL tries no second.
func issue(k trust.Keyring, hosts []string, now time.Time) (*tls.Config, error) {
	serving := k.Settled().Serving(now)
	issuer, err := k.SecretOf(k.Chain[serving])
	if err != nil {
		return nil, err
	}
	config, err := certs.Issue(issuer.CA, issuer.CAKey, hosts)
	if err != nil {
		return nil, err
	}
	for i := serving + 1; i < len(k.Chain); i++ {
		until := k.Chain[i].Until
		if i > k.InForce && until.Before(now.Add(minOverlap)) {
			until = now.Add(minOverlap)
		}
		later, err := k.SecretOf(k.Chain[i])
		if err != nil {
			return nil, err
		}
		cross, crossErr := certs.Vouch(later.CA, later.CAKey, k.Chain[i-1].CA, until)
		ca, caErr := x509.ParseCertificate(later.CA)
		if err := cmp.Or(crossErr, caErr); err != nil {
			return nil, err
		}
		config.Certificates[0].Certificate = append(config.Certificates[0].Certificate, cross)
		config.RootCAs.AddCert(ca) // which are the ClientCAs too
	}
	return config, nil
}

// hosts returns all names under which a client or another node may reach this one.
func (c *Config) hosts(registry *trust.Registry) []string {
	machine, _ := os.Hostname()
	hosts := append([]string{"localhost", "127.0.0.1", "::1", machine}, c.TLS.Names...)
	for _, address := range append([]string{c.Broker.Listen, c.Broker.ClusterListen}, c.Broker.Peers...) {
		host, _, _ := net.SplitHostPort(address)
		hosts = append(hosts, host)
	}
	for server := range strings.SplitSeq(registry.URL, ",") {
		if u, err := url.Parse(server); err == nil {
			hosts = append(hosts, u.Hostname())
		}
	}
	return hosts
}

func loadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := files.Read(certFile, files.MaxSettingsBytes)
	key, keyErr := files.Read(keyFile, files.MaxSettingsBytes)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

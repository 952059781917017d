package hub

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/certs"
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

// setUpTLS loads or issues the certificates, and gives them to the broker and the HTTP listener.
func (c *Config) setUpTLS(registry *trust.Registry) (err error) {
	if !c.TLS.NATS && !c.TLS.HTTP && !c.TLS.Cluster {
		return nil
	}
	var own *tls.Config
	if registry != nil {
		if own, err = certs.Issue(registry.Secret.CA, registry.Secret.CAKey, c.hosts(registry)); err != nil {
			return err
		}
	}
	clients := own
	if c.TLS.CertFile != "" {
		pair, err := loadKeyPair(c.TLS.CertFile, c.TLS.KeyFile)
		if err != nil {
			return hint.Wrap(fmt.Errorf("the certificate: %w", err), "check --tls-cert and --tls-key")
		}
		clients = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	}
	if clients == nil {
		return hint.Wrap(errors.New("TLS needs a certificate"),
			"add a party first, which gives the hub its own CA, or pass --tls-cert and --tls-key")
	}
	if c.TLS.NATS {
		c.Broker.TLS = clients
	}
	if c.TLS.HTTP && c.HTTP != nil {
		c.HTTP = tls.NewListener(c.HTTP, clients)
	}
	if c.TLS.Cluster && own != nil {
		c.Broker.ClusterTLS = own.Clone()
		c.Broker.ClusterTLS.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return nil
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

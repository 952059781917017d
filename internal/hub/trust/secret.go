package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"net"
	"time"

	"github.com/synservice/synservice/internal/wire/keys"
)

// clockSlack lets a certificate work on a machine whose clock is behind.
const clockSlack = 24 * time.Hour

// A Secret is what makes a hub this hub. All nodes of a cluster have the same.
type Secret struct {
	Seed  string `json:"seed"`
	CA    []byte `json:"ca"` // ECDSA, since browsers take no Ed25519
	CAKey []byte `json:"ca_key"`
}

func newSecret() (s Secret, err error) {
	s.Seed = keys.New().Seed()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return s, err
	}
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "SynService hub " + rand.Text()[:8]}, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().AddDate(50, 0, 0), KeyUsage: x509.KeyUsageCertSign,
	}
	if s.CA, err = x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key); err != nil {
		return s, err
	}
	s.CAKey, err = x509.MarshalECPrivateKey(key)
	return s, err
}

// Key is the hub's key for connecting, from which its signing key derives.
func (s Secret) Key() (*keys.Secret, error) { return keys.Parse(s.Seed) }

// RoutePassword admits a node to the cluster.
func (s Secret) RoutePassword() (string, error) {
	key, err := s.Key()
	if err != nil {
		return "", err
	}
	return hex.EncodeToString(key.Derive("routes")), nil
}

// TLS issues a certificate for these hosts. The configuration serves with it, and trusts only the hub's own CA.
func (s Secret) TLS(hosts []string) (*tls.Config, error) {
	ca, err := x509.ParseCertificate(s.CA)
	if err != nil {
		return nil, err
	}
	caKey, err := x509.ParseECPrivateKey(s.CAKey)
	if err != nil {
		return nil, err
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "synservice"}, KeyUsage: x509.KeyUsageDigitalSignature,
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().AddDate(2, 0, 0), // about the most that every system accepts
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			leaf.IPAddresses = append(leaf.IPAddresses, ip)
		} else if host != "" {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca, key.Public(), caKey)
	own := x509.NewCertPool()
	own.AddCert(ca)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, RootCAs: own, ClientCAs: own, MinVersion: tls.VersionTLS12}, err
}

// Issue gives a member a new key, and returns its credentials file.
func (r *Registry) Issue(m *Member, server, namespace string) ([]byte, error) {
	hub, err := r.Secret.Key()
	if err != nil {
		return nil, err
	}
	connect := keys.New()
	file := keys.File{
		Name: string(m.Name), Kind: string(m.Kind), Server: server, Namespace: namespace,
		Connect: connect, Signing: connect.Signing(), Hub: hub.Signing().Public(), CA: r.Secret.CA,
	}
	for _, k := range m.Keys {
		file.Earlier = append(file.Earlier, k.Signing)
	}
	m.Keys = append(m.Keys, Key{Connect: connect.Public(), Token: keys.HashToken(connect.Token()), Signing: file.Signing.Public()})
	return file.Encode()
}

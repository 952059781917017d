// Package certs is the hub's own certificate authority (CA), which gives it TLS without any setup.
package certs

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"time"
)

// clockSlack lets a certificate work on a machine whose clock is behind.
const clockSlack = 24 * time.Hour

// NewCA returns the certificate and the private key of a new CA, in DER. It uses ECDSA, since browsers take no Ed25519.
func NewCA() (certificate, privateKey []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "SynService hub " + rand.Text()[:8]}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLen: -1, // the CAs before it go below it: see Vouch
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().AddDate(50, 0, 0),
	}
	certificate, certErr := x509.CreateCertificate(rand.Reader, ca, ca, key.Public(), key)
	privateKey, keyErr := x509.MarshalECPrivateKey(key)
	return certificate, privateKey, cmp.Or(certErr, keyErr)
}

// Issue has a CA issue a certificate for these hosts. The configuration serves with it, and trusts only that CA.
func Issue(caCertificate, caPrivateKey []byte, hosts []string) (*tls.Config, error) {
	ca, caErr := x509.ParseCertificate(caCertificate)
	caKey, caKeyErr := x509.ParseECPrivateKey(caPrivateKey)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := cmp.Or(caErr, caKeyErr, keyErr); err != nil {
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
	roots := x509.NewCertPool()
	roots.AddCert(ca)
	served := []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
	return &tls.Config{Certificates: served, RootCAs: roots, ClientCAs: roots, MinVersion: tls.VersionTLS12}, err
}

// Vouch has a CA certify an earlier one until a time. A server that adds this to its chain is trusted by the holders of either.
// The other direction is not possible, since a CA of release 0.1.0 allows no CA below it.
func Vouch(caCertificate, caPrivateKey, earlierCertificate []byte, until time.Time) ([]byte, error) {
	ca, caErr := x509.ParseCertificate(caCertificate)
	caKey, keyErr := x509.ParseECPrivateKey(caPrivateKey)
	earlier, earlierErr := x509.ParseCertificate(earlierCertificate)
	if err := cmp.Or(caErr, keyErr, earlierErr); err != nil {
		return nil, err
	}
	cross := &x509.Certificate{
		RawSubject: earlier.RawSubject, SubjectKeyId: earlier.SubjectKeyId, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLen: -1, NotBefore: earlier.NotBefore, NotAfter: until,
	}
	return x509.CreateCertificate(rand.Reader, cross, ca, earlier.PublicKey, caKey)
}

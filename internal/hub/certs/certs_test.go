package certs_test

import (
	"crypto/x509"
	"testing"

	"github.com/synservice/synservice/internal/hub/certs"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestACertificateIsTrustedOnlyForItsHostsAndByItsOwnHub(t *testing.T) {
	issue := func() (*x509.Certificate, *x509.CertPool) {
		ca, key, err := certs.NewCA()
		config := must(certs.Issue(must(ca, err), key, []string{"hub.example", "", "127.0.0.1"}))
		return must(x509.ParseCertificate(config.Certificates[0].Certificate[0])), config.RootCAs
	}
	leaf, own := issue()
	_, foreign := issue()
	for _, c := range []struct {
		host    string
		roots   *x509.CertPool
		trusted bool
	}{{"hub.example", own, true}, {"127.0.0.1", own, true}, {"other.example", own, false}, {"hub.example", foreign, false}} {
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			_, err := leaf.Verify(x509.VerifyOptions{DNSName: c.host, Roots: c.roots, KeyUsages: []x509.ExtKeyUsage{usage}})
			if (err == nil) != c.trusted {
				t.Errorf("%s: got %v, want trusted = %v", c.host, err, c.trusted)
			}
		}
	}
}

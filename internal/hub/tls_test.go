package hub

import (
	"crypto/x509"
	"slices"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

func TestCertificatesAreMadeAgainEachMonthAndAtTheEndOfAnOverlap(t *testing.T) {
	secret := func() trust.Secret {
		s, err := datadir.NewSecret()
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	now := time.Now().Truncate(renewEvery)
	end := time.Now().Add(time.Hour)
	r := &trust.Registry{Keyring: trust.NewKeyring(secret())}
	if first := (TLS{}).source(r, now); first != (TLS{}).source(r, now.Add(time.Hour)) ||
		first == (TLS{}).source(r, now.Add(renewEvery)) {
		t.Error("a certificate is renewed within its month, or not after it")
	}
	if err := r.Rotate(secret(), keys.Link{Until: end}); err != nil {
		t.Fatal(err)
	}
	r.InForce = 1
	if (TLS{}).source(r, end.Add(-time.Nanosecond)) == (TLS{}).source(r, end) {
		t.Error("the end of the overlap changes nothing")
	}

	trusts := func(ca int, issued, checked time.Time) bool {
		config, err := issue(r.Keyring, []string{"hub.example"}, issued)
		if err != nil {
			t.Fatal(err)
		}
		chain, _ := x509.ParseCertificates(slices.Concat(config.Certificates[0].Certificate...))
		root, _ := x509.ParseCertificate(r.Chain[ca].CA)
		options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: checked}
		options.Roots.AddCert(root)
		for _, c := range chain[1:] {
			options.Intermediates.AddCert(c)
		}
		_, err = chain[0].Verify(options)
		return err == nil
	}
	during, after := time.Now(), end.Add(time.Minute)
	got := []bool{trusts(0, during, during), trusts(1, during, during), trusts(0, after, after), trusts(1, after, after)}
	if want := []bool{true, true, false, true}; !slices.Equal(got, want) {
		t.Errorf("the old and the new CA verify during and after the overlap: got %v, want %v", got, want)
	}
	if trusts(1, during, after) {
		t.Error("the new CA vouches for the old one beyond the overlap")
	}
}

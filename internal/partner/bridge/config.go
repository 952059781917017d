package bridge

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

// Config is the bridge's part of a partner's configuration. It only names the files of keys and certificates, since
// other commands read the configuration too, and their users need no access to those.
type Config struct {
	// AS2 is our name there, and URL is where partners reach us.
	AS2, URL string
	// RNIF is who we are there, without the keys.
	RNIF rnif.Station
	Keys []KeyFiles
	// EDI lists the ids under which interchanges may be addressed to us. If it is empty, any may be.
	EDI []string
	// TLS is the listener's key and certificate, or zero.
	TLS          KeyFiles
	Counterparts map[agreement.Party]Counterpart
}

// KeyFiles name a key and its certificate, or else a PKCS#12 file. Password is that file's.
type KeyFiles struct{ Key, Certificate, PKCS12, Password string }

// A Counterpart is a firm that has installed nothing. It has one transport.
type Counterpart struct {
	AS2          *as2.Partner
	RNIF         *rnif.Partner
	Certificates []string
	// EDI lists the ids under which it sends interchanges. If it is empty, it may use any.
	EDI []string
	// In and Out are the folders that the firm's files come into, and go out through.
	In, Out string

	// ReceiptCounts means that the transport's receipt decides, also for EDI.
	ReceiptCounts bool
	// ReceivedAccepts takes a CONTRL's action 8 for an acceptance.
	ReceivedAccepts bool
	// Acknowledge is the form for X12. If it is empty, no EDI is acknowledged.
	Acknowledge edi.Form
}

// Receiving reports whether a PIP is accepted from a counterpart and whether it is listed by name, and gives the limits
// with which its stand-in sends it.
type Receiving func(from agreement.Party, p *pip.PIP) (limits pip.Limits, accepted, named bool)

func (k KeyFiles) load() (smime.Key, error) {
	if k.PKCS12 != "" {
		return smime.ReadPKCS12(k.PKCS12, k.Password)
	}
	return smime.ReadKey(k.Key, k.Certificate)
}

func (c *Config) station() (as2.Station, error) {
	s := as2.Station{Name: c.AS2, URL: c.URL}
	for _, files := range c.Keys {
		key, err := files.load()
		if err != nil {
			return s, fmt.Errorf("the bridge's keys: %w", err)
		}
		s.Keys = append(s.Keys, key)
	}
	return s, nil
}

func (c Counterpart) certificates(encrypts bool) (pinned []*x509.Certificate, _ error) {
	for _, file := range c.Certificates {
		certificates, err := smime.ReadCertificates(file)
		if err != nil {
			return nil, err
		}
		notRSA := func(c *x509.Certificate) bool { return c.PublicKeyAlgorithm != x509.RSA }
		if encrypts && slices.ContainsFunc(certificates, notRSA) {
			return nil, fmt.Errorf("%s has no RSA key, so nothing can be encrypted for it", file)
		}
		pinned = append(pinned, certificates...)
	}
	return pinned, nil
}

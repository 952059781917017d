package bridge

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/partner/as2"
)

// A Check is one thing that [Probe] has looked at.
type Check struct {
	What   string `json:"what"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

type checks []Check

func (c *checks) add(what string, ok bool, format string, args ...any) {
	*c = append(*c, Check{what, ok, fmt.Sprintf(format, args...)})
}

// Probe tests the connection to a counterpart, as far as it gets. Over AS2 it sends a short text. It needs no hub.
func Probe(ctx context.Context, config *Config, name agreement.Party) ([]Check, error) {
	settings, known := config.Counterparts[name]
	if !known {
		return nil, hint.Wrap(fmt.Errorf("the configuration has no bridge to %s", name),
			`add "bridge:" under that counterpart: see docs/bridge.md`)
	}
	var found checks
	c := &counterpart{Counterpart: settings, name: name}
	if settings.AS2 == nil && settings.RNIF == nil {
		_, err := newFolders(c)
		for _, dir := range []string{c.In, filepath.Join(c.Out, staging)} {
			file := filepath.Join(dir, ".synservice-test")
			err := cmp.Or(err, os.WriteFile(file, nil, 0o600), os.Remove(file))
			found.add("folder", err == nil, "%v", cmp.Or(err, errors.New(dir+" can be written to")))
		}
		return found, nil
	}
	station, err := config.station()
	if err != nil {
		return nil, err
	}
	if settings.RNIF != nil {
		t, err := newRNIF(config.RNIF, station.Keys, c)
		if err != nil {
			return nil, err
		}
		found.certificates(station.Keys, c.pinned)
		found.reach(ctx, t)
		return found, nil
	}
	t, err := newAS2(station, c)
	if err != nil {
		return nil, err
	}
	async := t.Partner.Async
	t.Partner.Async = false
	found.certificates(station.Keys, c.pinned)
	err = found.exchange(ctx, t, async)
	return found, err
}

func (c *checks) certificates(keys []smime.Key, pinned []*x509.Certificate) {
	describe := func(what, whose string, certificate *x509.Certificate) {
		valid := fmt.Sprintf("%.100q, valid until %s", certificate.Subject.String(),
			certificate.NotAfter.UTC().Format(time.DateOnly))
		c.add(what, time.Now().Before(certificate.NotAfter), "%s, SHA-256 %s",
			cmp.Or(expiry(whose, certificate, time.Now()), valid), smime.Fingerprint(certificate))
	}
	if len(keys) > 0 {
		describe("our certificate", "our", keys[0].Certificate)
	}
	if len(pinned) > 0 {
		describe("its certificate", "its", smime.Recipient(pinned, time.Now()))
	}
}

// shutOut are the statuses with which something in front of a gateway answers.
var shutOut = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusBadGateway,
	http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// reach posts an empty request, since any message of RNIF would begin an instance there.
func (c *checks) reach(ctx context.Context, t *rnifTransport) {
	_, err := t.post(ctx, t.Partner.URL, smime.Entity{})
	if advice := adviseOnConnection(err); err != nil && advice != "" {
		c.add("connection", false, "%v. %s", err, advice)
		return
	}
	answer := cmp.Or(err, errors.New("its server answers"))
	if status, ok := errors.AsType[*statusError](err); ok && slices.Contains(shutOut, status.status) {
		c.add("connection", false, "%v. Check any password in the URL, and ask whether its gateway runs and lets us in", answer)
		return
	}
	c.add("connection", true, "to an empty request, %v. Now try a document, with usage: test on both sides", answer)
}

func (c *checks) exchange(ctx context.Context, t *as2Transport, async bool) error {
	note := fmt.Appendf(nil, "This is a test of the AS2 connection from %s. It is no business document.\r\n", t.Station.Name)
	sent, err := t.Pack(smime.Document{Name: "connection-test.txt", MediaType: "text/plain", Body: note}, "test")
	if err != nil {
		return err
	}
	reply, err := t.post(ctx, t.Partner.URL, sent.Message)
	if err != nil {
		c.add("connection", false, "%v. %s", err, cmp.Or(adviseOnConnection(err), adviseOnRefusal(as2.UnknownPartner, t.Link)))
		return nil
	}
	c.add("connection", true, "its server has taken a message from %q to %q", t.Station.Name, t.Partner.Name)
	m, distrust := t.readReply(ctx, reply)
	switch {
	case m.Disposition == "" && async:
		c.add("MDN", true, "not tested: it sends only asynchronous ones, which need a running bridge")
	case m.Disposition == "":
		c.add("MDN", false, "none came back (%v). Check the URL's path, and ask whether it sends synchronous MDNs", distrust)
	case as2.BareID(m.ID) != as2.BareID(sent.ID):
		c.add("MDN", false, "it answers the Message-ID %.200q, and we sent %s", m.ID, sent.ID)
	case !m.Positive():
		c.add("MDN", false, "it says %q (%s). %s", m.Disposition, m.Text, adviseOnRefusal(m.Disposition, t.Link))
	default:
		c.add("MDN", true, "it says %q", m.Disposition)
		c.receipt(m, distrust, sent, t.Partner)
	}
	return nil
}

func (c *checks) receipt(m as2.MDN, distrust error, sent as2.Packed, p as2.Partner) {
	if distrust != nil {
		c.add("MDN's signature", false, "%v. Ask for the certificate that it signs with, and list that under certificates",
			distrust)
	} else if p.RequireSignedMDN {
		c.add("MDN's signature", true, "it is signed with a pinned certificate")
	}
	if m.Covers(sent.Covered) {
		c.add("MIC", true, "it is the %s of what we sent", m.Digest)
		return
	}
	encode := base64.StdEncoding.EncodeToString
	c.add("MIC", false, "it has %q (%s), and we expect %q. It has hashed other bytes than we sent: "+
		"try base64: true, or no compression", encode(m.MIC), m.Digest, encode(sent.MIC))
}

// adviseOnConnection returns "" if the right server seems to have answered.
func adviseOnConnection(err error) string {
	status, answered := errors.AsType[*statusError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "Ask for the certificate of its web server, and list that last under certificates"
	case !answered:
		return "Check the URL, and ask whether its firewall lets our address in"
	case status.status == http.StatusNotFound || status.status == http.StatusMethodNotAllowed || status.status/100 == 3:
		return "Check the URL's path: redirects are not followed"
	}
	return ""
}

func adviseOnRefusal(disposition string, l as2.Link) string {
	p := l.Partner
	names := fmt.Sprintf("Ask whether it has a partnership from the AS2 name %q to %q, in this letter case", l.Station.Name,
		p.Name)
	signer := fmt.Sprintf("Ask whether it has our certificate above, and accepts %s (the setting sign)",
		cmp.Or(p.Sign, "no signature"))
	cipher := fmt.Sprintf("Ask whether its certificate above is its present one, and whether it accepts %s (the setting encrypt)",
		cmp.Or(p.Encrypt, "no encryption"))
	for _, known := range [][2]string{
		{"authentication", signer + ". " + cipher + ". " + names}, {"integrity", signer + ". If so, try base64: true"},
		{"decryption", cipher}, {"decompression", "Remove the setting compress"},
		{"insufficient", "It demands a signature or encryption: set sign and encrypt"},
		{"mic-alg", "Ask which algorithm it wants for the MIC, and how it spells that, and give it as the setting sign"},
		{"unsupported format", "It cannot sign MDNs: set signed-mdn: false"},
	} {
		if strings.Contains(strings.ToLower(disposition), known[0]) {
			return known[1]
		}
	}
	return names
}

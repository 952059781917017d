package bridge

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/base/smime"
)

// expiryWarning leaves time to exchange a certificate by mail, and to agree on a day.
const expiryWarning = 30 * 24 * time.Hour

const certificateSubject = "certificate "

// expiry says that a certificate ends soon or has ended, or is "".
func expiry(whose string, c *x509.Certificate, now time.Time) string {
	if c.NotAfter.Sub(now) > expiryWarning {
		return ""
	}
	verb := "expires"
	if now.After(c.NotAfter) {
		verb = "has expired"
	}
	return fmt.Sprintf("%s certificate %.100q (SHA-256 %.11s) %s on %s", whose, c.Subject.String(), smime.Fingerprint(c), verb,
		c.NotAfter.UTC().Format(time.DateOnly))
}

// expiring returns a notice for each certificate that needs replacing, by its subject.
func (r *run) expiring(now time.Time) map[string]conversation.Notice {
	all := map[string]conversation.Notice{}
	add := func(with agreement.Party, whose string, c *x509.Certificate) {
		if detail := expiry(whose, c, now); detail != "" {
			n := conversation.Notice{
				Cause: conversation.CauseBridge, Subject: certificateSubject + string(with) + smime.Fingerprint(c),
			}
			n.Initiator, n.Responder, n.Detail = r.own.Party, with,
				detail+": list a new one in the configuration, and then remove this one"
			all[n.Subject] = n
		}
	}
	for _, key := range r.station.Keys {
		add("", "our", key.Certificate)
	}
	for name, c := range r.counterparts {
		for _, certificate := range c.pinned {
			add(name, "its", certificate)
		}
	}
	return all
}

// watchCertificates warns once a day until ctx ends, and takes back the warnings about certificates that are gone.
func (r *run) watchCertificates(ctx context.Context) {
	for pause := time.Duration(0); retry.Sleep(ctx, pause); {
		due := r.expiring(time.Now())
		listed, err := r.party.Attention()
		for _, n := range listed {
			if _, stands := due[n.Subject]; !stands && n.Cause == conversation.CauseBridge &&
				strings.HasPrefix(n.Subject, certificateSubject) {
				err = errors.Join(err, r.party.Dismiss(ctx, n.Key))
			}
		}
		for _, n := range due {
			err = errors.Join(err, r.party.Flag(ctx, n))
		}
		pause = 24 * time.Hour
		if err != nil {
			pause = time.Minute
		}
	}
}

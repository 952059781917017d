package as2

import (
	"bytes"
	"cmp"
	"crypto"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
)

// Check returns the failure for a request whose MDN cannot be made as it is required, or nil.
func (s Station) Check(e Envelope) *Failure {
	switch {
	case e.ID == "":
		return Fail(Unexpected, fmt.Errorf("it needs a Message-ID of at most %d characters", maxIDBytes))
	case e.unmet != "" && e.WantsMDN:
		f := Fail("", errors.New("it requires an MDN that cannot be made: "+e.unmet))
		f.Disposition = "failed/failure: " + e.unmet
		return f
	}
	return nil
}

// mic returns the field Received-Content-MIC, with the algorithm spelt as the sender spells it.
func (u *Unpacked) mic(e Envelope) string {
	digest := slices.Concat(e.digests, []smime.Digest{"sha1"})[0]
	var sum []byte
	switch s := u.Signature; {
	case s != nil:
		spellings := slices.Concat(e.digests,
			[]smime.Digest{smime.Digest(u.Raw.Parameter("Content-Type", "micalg")), smime.DigestOf(s.Hash)})
		digest, sum = spellings[slices.IndexFunc(spellings, func(d smime.Digest) bool { return d.Hash() == s.Hash })], s.Sum
	case u.Encrypted || u.compressed:
		sum = digest.Sum(u.Content.Bytes())
	default:
		sum = digest.Sum(u.Content.Body)
	}
	return base64.StdEncoding.EncodeToString(sum) + ", " + string(digest)
}

// Accept returns the MDN for a message that has been stored.
func (s Station) Accept(e Envelope, u *Unpacked) (smime.Entity, error) {
	return s.mdn(e, "processed", "The message has been stored. That says nothing about its content.", u.mic(e))
}

// Refuse returns the MDN for a failure.
func (s Station) Refuse(e Envelope, f *Failure) (smime.Entity, error) {
	return s.mdn(e, f.Disposition, "The message has not been processed: "+text.SingleLine(f.Text)+".", "")
}

func (s Station) mdn(e Envelope, disposition, explanation, mic string) (report smime.Entity, err error) {
	recipient := "rfc822; " + quote(e.To)
	fields := smime.Header("Reporting-UA", "SynService", "Original-Recipient", recipient, "Final-Recipient", recipient,
		"Original-Message-ID", e.ID, "Disposition", "automatic-action/MDN-sent-automatically; "+disposition,
		"Received-Content-MIC", mic)
	report = smime.Multipart("multipart/report; report-type=disposition-notification",
		smime.Entity{Header: smime.Header("Content-Type", "text/plain; charset=utf-8"), Body: []byte(explanation + "\r\n")},
		smime.Entity{Header: smime.Header("Content-Type", "message/disposition-notification"), Body: []byte(fields)})
	if e.Signed && len(s.Keys) > 0 {
		report, err = smime.Sign(report, s.Keys[0], slices.Concat(e.digests, []smime.Digest{"sha-256"})[0])
	}
	return address(report, e.To, e.From, s.newID("mdn"), "Subject", "Message Disposition Notification"), err
}

// An MDN is a receipt that has been read.
type MDN struct {
	// ID is that of the message that it answers.
	ID string
	// Disposition is such as "processed" or "processed/error: decryption-failed". Text is for people.
	Disposition, Text string
	MIC               []byte
	Digest            smime.Digest
}

// MDN reads a receipt.
func (u *Unpacked) MDN() (m MDN, _ error) {
	if !u.IsMDN() {
		return m, fmt.Errorf("it is %.60q, and no MDN", u.Content.Type())
	}
	parts, err := u.Content.Parts()
	for _, part := range parts {
		body, decodeErr := part.Content()
		body, err = body[:min(len(body), 8<<10)], cmp.Or(err, decodeErr)
		if part.Type() != "message/disposition-notification" {
			m.Text = cmp.Or(m.Text, text.Clip(text.SingleLine(string(body)), 400))
			continue
		}
		fields := smime.Entity{Header: string(body)}
		_, disposition, _ := strings.Cut(fields.Get("Disposition"), ";")
		mic, digest, _ := strings.Cut(fields.Get("Received-Content-MIC"), ",")
		m.ID, m.Disposition = fields.Get("Original-Message-ID"), text.Clip(text.SingleLine(disposition), 200)
		m.MIC, _ = base64.StdEncoding.DecodeString(strings.ReplaceAll(mic, " ", "")) // a wrong one matches nothing
		m.Digest = smime.Digest(text.Clip(text.SingleLine(digest), 20))
	}
	if err == nil && (m.ID == "" || m.Disposition == "") {
		err = errors.New("the MDN has no Original-Message-ID, or no Disposition")
	}
	return m, err
}

// Positive reports whether the message was processed, with a warning or without.
func (m MDN) Positive() bool {
	kind, _, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(m.Disposition), " ", ""), ":")
	return kind == "processed" || kind == "processed/warning"
}

// Repeated reports whether the partner says that it has had the message before. Some say that as an error.
func (m MDN) Repeated() bool { return strings.Contains(strings.ToLower(m.Disposition), "duplicate") }

// Covers reports whether the MIC is a hash of [Packed.Covered]. It goes by the MIC's length, since peers choose another
// algorithm than was asked for, and misname it.
func (m MDN) Covers(covered smime.Entity) bool {
	for _, h := range []crypto.Hash{crypto.SHA1, crypto.SHA256, crypto.SHA384, crypto.SHA512} {
		if h.Size() != len(m.MIC) {
			continue
		}
		for variant := range covered.Variants {
			if bytes.Equal(smime.DigestOf(h).Sum(variant), m.MIC) {
				return true
			}
		}
	}
	return false
}

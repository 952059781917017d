package rnif

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
)

// maxText bounds a reason, as it is sent and as it is taken.
const maxText = 1000

// A Code classifies an Exception.
type Code string

// The codes that are sent.
const (
	Undecryptable Code = "UNP.MESG.DCRYPTERR"
	Unreadable    Code = "UNP.SCON.READERR"
	Invalid       Code = "UNP.SCON.VALERR"
	OutOfSequence Code = "UNP.MESG.SEQERR"
	WrongManifest Code = "UNP.SHDR.MNFSTERR"
	Unacceptable  Code = "UNP.MESG.GENERR"
	NotPerformed  Code = "PRF.ACTN.GENERR"
)

// A Fault is what an Exception says.
type Fault struct {
	Code Code
	Text string
	// Cause is for our own people only. It is "" if Text says all.
	Cause string `json:",omitzero"`
}

// Faultf returns a fault whose text is fit to be sent.
func Faultf(code Code, format string, args ...any) *Fault {
	return &Fault{Code: code, Text: clip(fmt.Sprintf(format, args...))}
}

func (f *Fault) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", f.Code, f.Text, f.Cause), ": ")
}

type acknowledgment struct {
	XMLName xml.Name `xml:"ReceiptAcknowledgment"`
	Digest  *value   `xml:"NonRepudiationInformation>OriginalMessageDigest"`
}

type exception struct {
	XMLName   xml.Name `xml:"Exception"`
	Code      value    `xml:"ExceptionDescription>errorClassification>GlobalMessageExceptionCode"`
	Text      string   `xml:"ExceptionDescription>errorDescription>FreeFormText"`
	Component *value   `xml:"ExceptionDescription>offendingMessageComponent>GlobalMessageComponentCode"`
	Type      value    `xml:"GlobalExceptionTypeCode"`
}

func clip(reason string) string { return text.Clip(text.Sanitize(strings.TrimSpace(reason)), maxText) }

// signal is signed if its action was, or if we sign all. Each layer is left out if we lack the keys for it.
func (l Link) signal(to Header, code value, body []byte, encryption Encryption) (Packed, error) {
	h, hasKey := l.reply(to), len(l.Station.Keys) > 0
	h.Service.Message.Signal, h.Signed = &signalIdentity{code, version}, hasKey && (to.Signed || l.Partner.Sign != "")
	if hasKey && len(l.Partner.Certificates) > 0 {
		h.Encryption = encryption
	}
	return l.pack(h, smime.Document{MediaType: xmlType, Body: body}, nil)
}

// Acknowledge packs the ReceiptAcknowledgment of an action, with its digest if that was signed.
func (l Link) Acknowledge(m *Message) (Packed, error) {
	var a acknowledgment
	if m.Signature != nil {
		a.Digest = optional(base64.StdEncoding.EncodeToString(m.Signature.Sum))
	}
	body := encode(&a, "ReceiptAcknowledgment", "AcknowledgmentOfReceipt_MS_V02_00")
	return l.signal(m.Header, "Receipt Acknowledgment", body, "")
}

// Except packs an Exception, which ends the action's instance.
func (l Link) Except(action Header, f Fault) (Packed, error) {
	e := exception{Code: value(f.Code), Text: clip(f.Text), Type: "General Exception"}
	switch f.Code {
	case Undecryptable, Unreadable, Invalid:
		e.Type, e.Component = "Receipt Acknowledgment Exception", optional("ServiceContent")
	case WrongManifest:
		e.Component = optional("ServiceHeader")
	}
	return l.signal(action, "Exception", encode(&e, "Exception", "Exception_MS_V02_00"), action.Encryption)
}

// IsSignal reports whether the message is an acknowledgment or an Exception, which nothing answers.
func (m *Message) IsSignal() bool {
	return m.Service.Message.Signal != nil || m.root == "ReceiptAcknowledgment" || m.root == "Exception"
}

// A Signal is an acknowledgment, unless it has a Fault.
type Signal struct {
	Fault *Fault
	// Digest is nil if it has none. One that is not base64 is returned as it is written, and matches nothing.
	Digest []byte
}

// Signal reads one. It goes by the root element, since the codes in the header vary.
func (m *Message) Signal() (s Signal, _ error) {
	if m.Fault != nil {
		return s, m.Fault
	}
	if m.root == "Exception" {
		var e exception
		err := decode(m.Document, &e)
		return Signal{Fault: &Fault{Code: Code(e.Code.String()), Text: clip(e.Text)}}, err
	}
	var a acknowledgment
	if err := decode(m.Document, &a); err != nil || a.Digest == nil || *a.Digest == "" {
		return s, err
	}
	written := strings.Join(strings.Fields(string(*a.Digest)), "")
	var err error
	if s.Digest, err = base64.StdEncoding.DecodeString(written); err != nil {
		s.Digest = []byte(written)
	}
	return s, nil
}

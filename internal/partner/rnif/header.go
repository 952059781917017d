package rnif

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/xml"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

// The order of the fields is that of the elements, which is fixed. An optional element is a pointer, since encoding/xml
// would otherwise write its parent. No tag has a namespace, so an element is read in any.

const (
	// maxValue is the specification's limit for an identifier, in characters. It is applied to all that is stored of a header.
	maxValue = 255
	// maxXMLBytes bounds a header or a signal. One with a manifest of 100 attachments has about 40 KB.
	maxXMLBytes = 256 << 10
)

// A value is the text of an element, without the white space that a gateway's formatting has put around it.
type value string

func (v *value) UnmarshalText(data []byte) error {
	*v = value(bytes.TrimSpace(data))
	if utf8.RuneCountInString(string(*v)) > maxValue {
		return fmt.Errorf("the value %.40q... has more than %d characters", *v, maxValue)
	}
	return nil
}

func (v value) String() string { return text.SingleLine(string(v)) }

func optional(s string) *value {
	if s == "" {
		return nil
	}
	return new(value(s))
}

type preamble struct {
	XMLName  xml.Name `xml:"Preamble"`
	Standard value    `xml:"standardName>GlobalAdministeringAuthorityCode"`
	Version  value    `xml:"standardVersion>VersionIdentifier"`
}

// A Business is a firm, and perhaps one of its sites.
type Business struct {
	DUNS     DUNS
	Location string
}

type identification struct {
	Domain   *value `xml:"domain>FreeFormText"`
	DUNS     value  `xml:"GlobalBusinessIdentifier"`
	Location *value `xml:"locationID>Value"`
}

func (b Business) identification() identification {
	return identification{optional("DUNS"), value(b.DUNS), optional(b.Location)}
}

func (i identification) business() Business {
	return Business{DUNS(i.DUNS), string(*cmp.Or(i.Location, new(value)))}
}

type deliveryHeader struct {
	XMLName  xml.Name       `xml:"DeliveryHeader" json:"-"`
	Secure   value          `xml:"isSecureTransportRequired>AffirmationIndicator"`
	Time     value          `xml:"messageDateTime>DateTimeStamp"`
	To       identification `xml:"messageReceiverIdentification>PartnerIdentification"`
	From     identification `xml:"messageSenderIdentification>PartnerIdentification"`
	Tracking value          `xml:"messageTrackingID>InstanceIdentifier"`
}

type serviceHeader struct {
	XMLName  xml.Name        `xml:"ServiceHeader" json:"-"`
	Activity value           `xml:"ProcessControl>ActivityControl>BusinessActivityIdentifier"`
	Message  messageControl  `xml:"ProcessControl>ActivityControl>MessageControl"`
	Usage    value           `xml:"ProcessControl>GlobalUsageCode"`
	Binding  *value          `xml:"ProcessControl>partnerDefinedPIPPayloadBindingId>ProprietaryReferenceIdentifier"`
	PIP      value           `xml:"ProcessControl>pipCode>GlobalProcessIndicatorCode"`
	Instance value           `xml:"ProcessControl>pipInstanceId>InstanceIdentifier"`
	Version  value           `xml:"ProcessControl>pipVersion>VersionIdentifier"`
	Known    *identification `xml:"ProcessControl>KnownInitiatingPartner>PartnerIdentification"`
	Unknown  *unknownPartner `xml:"ProcessControl>UnknownInitiatingPartner"`
}

// An unknownPartner names a URL for answers, which is never used.
type unknownPartner struct {
	Partner identification `xml:"PartnerIdentification"`
	URL     value          `xml:"UniformResourceLocator"`
}

type messageControl struct {
	FromRole    value           `xml:"fromRole>GlobalPartnerRoleClassificationCode"`
	FromService value           `xml:"fromService>GlobalBusinessServiceCode"`
	ReplyTo     *actionControl  `xml:"inReplyTo>ActionControl"`
	Attachments []manifestEntry `xml:"Manifest>Attachment" json:"-"`
	Count       value           `xml:"Manifest>numberOfAttachments>CountableAmount"`
	Action      *actionIdentity `xml:"Manifest>ServiceContentControl>ActionIdentity"`
	Signal      *signalIdentity `xml:"Manifest>ServiceContentControl>SignalIdentity"`
	ToRole      value           `xml:"toRole>GlobalPartnerRoleClassificationCode"`
	ToService   value           `xml:"toService>GlobalBusinessServiceCode"`
}

type actionControl struct {
	Action   actionIdentity `xml:"ActionIdentity"`
	Tracking value          `xml:"messageTrackingID>InstanceIdentifier"`
}

type actionIdentity struct {
	Code     value  `xml:"GlobalBusinessActionCode"`
	Standard *value `xml:"messageStandard>FreeFormText"`
	Version  *value `xml:"standardVersion>VersionIdentifier"`
}

type signalIdentity struct {
	Code    value `xml:"GlobalBusinessSignalCode"`
	Version value `xml:"VersionIdentifier"`
}

type manifestEntry struct {
	MediaType value  `xml:"GlobalMimeTypeQualifierCode"`
	URI       string `xml:"UniversalResourceIdentifier"`
}

// A Header is what a message says of itself. It can be stored as JSON, for the messages that follow in its instance.
type Header struct {
	Delivery deliveryHeader
	Service  serviceHeader
	// Signed and Encryption are how it has travelled, which an Exception must match.
	Signed     bool
	Encryption Encryption
}

// From is the sender. Only a signature proves that.
func (h Header) From() Business { return h.Delivery.From.business() }

// To is the recipient.
func (h Header) To() Business { return h.Delivery.To.business() }

// Tracking identifies the message among those of its sender.
func (h Header) Tracking() string { return h.Delivery.Tracking.String() }

// PIP is the code, which may be that of no PIP.
func (h Header) PIP() pip.Code { return pip.Code(strings.ToUpper(h.Service.PIP.String())) }

// Instance identifies the run of the PIP, among those of its initiator.
func (h Header) Instance() string { return h.Service.Instance.String() }

// InReplyTo is the tracking id of the action that the message answers, or "".
func (h Header) InReplyTo() string {
	return cmp.Or(h.Service.Message.ReplyTo, new(actionControl)).Tracking.String()
}

// FromInitiator reports whether the sender has begun the instance.
func (h Header) FromInitiator() bool {
	if known := h.Service.Known; known != nil {
		return known.DUNS == h.Delivery.From.DUNS
	}
	return h.Service.Unknown.Partner.DUNS == h.Delivery.From.DUNS
}

// Is reports whether the message has a usage.
func (h Header) Is(u Usage) bool { return strings.EqualFold(string(h.Service.Usage), string(u)) }

func now() value { return value(time.Now().UTC().Format(timeLayout)) }

func (l Link) delivery() deliveryHeader {
	secure := value("No")
	if strings.HasPrefix(strings.ToLower(l.Partner.URL), "https:") {
		secure = "Yes"
	}
	return deliveryHeader{
		Secure: secure, Time: now(), To: l.Partner.identification(), From: l.Station.identification(),
		Tracking: value(rand.Text()),
	}
}

// begin returns the header of a new instance's request.
func (l Link) begin(p *pip.PIP, document []byte) Header {
	n := p.Names(l.Partner.Names[p.Code])
	action := identify(n.RequestAction, n, document)
	s := serviceHeader{
		Activity: value(n.Activity), Usage: value(l.Partner.Usage), PIP: value(p.Code), Instance: value(rand.Text()),
		Version: value(n.Version), Known: new(l.Station.identification()),
		Message: messageControl{
			FromRole: value(n.InitiatorRole), FromService: value(n.InitiatorService), Action: action,
			ToRole: value(n.ResponderRole), ToService: value(n.ResponderService),
		},
	}
	if action.Standard != nil {
		s.Binding = cmp.Or(optional(n.Binding), action.Standard)
	}
	return Header{l.delivery(), s, l.Partner.Sign != "", l.Partner.Encryption}
}

// reply returns the header of an answer to an action. It says neither which action nor which signal that is.
func (l Link) reply(to Header) Header {
	h, m := Header{Delivery: l.delivery(), Service: to.Service}, to.Service.Message
	h.Delivery.To, h.Delivery.From = to.Delivery.From, to.Delivery.To
	h.Service.Message = messageControl{
		FromRole: m.ToRole, FromService: m.ToService, ReplyTo: new(to.control()), ToRole: m.FromRole, ToService: m.FromService,
	}
	return h
}

func (h Header) control() actionControl {
	return actionControl{*cmp.Or(h.Service.Message.Action, new(actionIdentity)), h.Delivery.Tracking}
}

// request names the first action of the instance, given either action.
func (h Header) request() actionControl {
	if answered := h.Service.Message.ReplyTo; answered != nil && !h.FromInitiator() {
		return *answered
	}
	return h.control()
}

// identify names an action, and the standard of its document unless that is RosettaNet's own.
func identify(code string, n pip.Names, document []byte) *actionIdentity {
	standard, version := strings.ToUpper(pip.Extension(document)), "1.0"
	switch root := rootOf(document); {
	case strings.HasPrefix(root.Space, "urn:rosettanet:"), strings.HasPrefix(root.Local, "Pip"):
		return &actionIdentity{Code: value(code)}
	case strings.HasPrefix(root.Space, "urn:oasis:names:specification:ubl:"):
		standard, version = "UBL", "2.1"
	}
	return &actionIdentity{value(code), optional(cmp.Or(n.Standard, standard)), optional(cmp.Or(n.StandardVersion, version))}
}

func newDecoder(body []byte) (*xml.Decoder, error) {
	decoded, err := charset.Decode(body)
	d := xml.NewDecoder(strings.NewReader(decoded))
	d.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // it is UTF-8 by now
	return d, err
}

// rootOf returns the zero name for what is not XML.
func rootOf(body []byte) xml.Name {
	if pip.Extension(body) != "xml" {
		return xml.Name{}
	}
	for d, err := newDecoder(body); err == nil; {
		var token xml.Token
		token, err = d.Token()
		if start, ok := token.(xml.StartElement); ok {
			return start.Name
		}
	}
	return xml.Name{}
}

func decode[T any](body []byte, v *T) error {
	if len(body) > maxXMLBytes {
		return fmt.Errorf("it has more than %d KiB", maxXMLBytes>>10)
	}
	d, err := newDecoder(body)
	if err != nil {
		return err
	}
	return d.Decode(v)
}

// encode writes a header or a signal, with the DOCTYPE that names its DTD.
func encode[T any](v *T, root, dtd string) []byte {
	body, err := xml.MarshalIndent(v, "", " ")
	if err != nil {
		panic(err) // only for a type that XML cannot express, which any test would show
	}
	whole := fmt.Appendf(nil, "%s<!DOCTYPE %s SYSTEM \"%s.dtd\">\n%s\n", xml.Header, root, dtd, body)
	return bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n"))
}

package rnif

import (
	"cmp"
	"crypto/rand"
	"encoding/xml"
	"errors"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/pip"
)

// A Contact is the person whom a notification of failure names.
type Contact struct{ Name, Email, Telephone string }

type notification struct {
	XMLName  xml.Name
	Action   actionControl `xml:"ActionControl"`
	From     role          `xml:"fromRole>PartnerRoleDescription"`
	Function value         `xml:"GlobalDocumentFunctionCode"`
	PIP      value         `xml:"ProcessIdentity>GlobalProcessIndicatorCode"`
	Instance value         `xml:"ProcessIdentity>InstanceIdentifier"`
	Version  value         `xml:"ProcessIdentity>VersionIdentifier"`
	Reason   string        `xml:"reason>FreeFormText"`
	Time     value         `xml:"thisDocumentGenerationDateTime>DateTimeStamp"`
	ID       value         `xml:"thisDocumentIdentifier>ProprietaryDocumentIdentifier"`
	To       role          `xml:"toRole>PartnerRoleDescription"`
}

type role struct {
	Contact        *contactInformation `xml:"ContactInformation"`
	Role           value               `xml:"GlobalPartnerRoleClassificationCode"`
	DUNS           value               `xml:"PartnerDescription>BusinessDescription>GlobalBusinessIdentifier"`
	SupplyChain    value               `xml:"PartnerDescription>BusinessDescription>GlobalSupplyChainCode"`
	Classification value               `xml:"PartnerDescription>GlobalPartnerClassificationCode"`
}

type contactInformation struct {
	Name      string `xml:"contactName>FreeFormText"`
	Email     string `xml:"EmailAddress"`
	Telephone string `xml:"telephoneNumber>CommunicationsNumber"`
}

// Notify packs a notification that the instance of an action has failed. p is PIP 0A1.
func (l Link) Notify(p *pip.PIP, failed Header, reason string) (Packed, error) {
	// The document requires all of these, and nothing acts on them.
	const root, none, supplyChain, classification = "Pip0A1FailureNotification", "none", "Information Technology", "End User"
	names, c, s := p.Names(l.Partner.Names[p.Code]), l.Station.Contact, failed.Service
	contact := contactInformation{cmp.Or(c.Name, none), cmp.Or(c.Email, none), cmp.Or(c.Telephone, none)}
	body := encode(&notification{
		XMLName: xml.Name{Local: root}, Action: failed.request(), Function: "Request",
		PIP: s.PIP, Instance: s.Instance, Version: s.Version, Reason: clip(reason), Time: now(), ID: value(rand.Text()),
		From: role{&contact, value(names.InitiatorRole), value(l.Station.DUNS), supplyChain, classification},
		To:   role{nil, value(names.ResponderRole), value(l.Partner.DUNS), supplyChain, classification},
	}, root, "0A1_MS_V02_00_FailureNotification")
	return l.Request(p, smime.Document{MediaType: xmlType, Body: body}, nil)
}

// A Notification says that an instance has failed. It does not say who began that.
type Notification struct{ Instance, Reason string }

// Notification reads the document of PIP 0A1.
func (m *Message) Notification() (Notification, error) {
	var n notification
	err := decode(m.Document, &n)
	if err == nil && n.Instance == "" {
		err = errors.New("it names no instance in ProcessIdentity")
	}
	return Notification{n.Instance.String(), cmp.Or(clip(n.Reason), "no reason was given")}, err
}

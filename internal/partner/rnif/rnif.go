// Package rnif packs and unpacks the messages of the RosettaNet Implementation Framework 2.0. It does no I/O.
//
// It reads what gateways really send, and writes only what the specification allows.
package rnif

import (
	"crypto/x509"
	"errors"
	"regexp"

	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/pip"
)

const (
	version    = "V02.00"
	timeLayout = "20060102T150405.000Z"
)

// The fields of HTTP.
const (
	versionField      = "x-RN-Version"
	ResponseTypeField = "x-RN-Response-Type"
)

// A DUNS number identifies a firm.
type DUNS string

var nineDigits = regexp.MustCompile(`^[0-9]{9}$`)

// Check says why it is no DUNS number, or returns nil.
func (d DUNS) Check() error {
	if !nineDigits.MatchString(string(d)) {
		return errors.New(`a DUNS number has exactly 9 digits, with any leading zeros, such as "012345678"`)
	}
	return nil
}

// A Usage keeps tests apart from business.
type Usage string

// The usages.
const (
	Production Usage = "Production"
	Test       Usage = "Test"
)

// An Encryption says which parts are encrypted. The empty one means none.
type Encryption string

// The forms of encryption.
const (
	Payload   Encryption = "payload"   // the document and its attachments
	Container Encryption = "container" // the service header too
)

// A Station is who we are.
type Station struct {
	Business
	// Keys all decrypt, and the first signs.
	Keys    []smime.Key
	Contact Contact
}

// A Partner is the other end, with what has been agreed with it.
type Partner struct {
	Business
	URL   string
	Usage Usage
	// Names replace those of the PIPs' definitions.
	Names map[pip.Code]pip.Names
	// Certificates all verify. The first that is valid now encrypts.
	Certificates []*x509.Certificate
	// RequireSigned applies to all that it sends, and RequireEncrypted to its actions.
	RequireSigned, RequireEncrypted bool

	// The rest is how we send.
	Sign       smime.Digest
	Cipher     smime.Cipher
	Encryption Encryption
	Base64     bool
}

// A Link is a station with one partner.
type Link struct {
	Station Station
	Partner Partner
}

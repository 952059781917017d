package protocol

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

// A Header is what the request's document says of itself. It converts to and from [pip.Header].
type Header struct {
	Kind         pip.Kind `json:"kind,omitempty" cbor:"1,keyasint,omitempty"`
	Type         string   `json:"type,omitempty" cbor:"2,keyasint,omitempty"`
	Number       string   `json:"number,omitempty" cbor:"3,keyasint,omitempty"`
	Date         string   `json:"date,omitempty" cbor:"4,keyasint,omitempty"`
	Sequence     string   `json:"sequence,omitempty" cbor:"5,keyasint,omitempty"`
	RefersTo     string   `json:"refers_to,omitempty" cbor:"6,keyasint,omitempty"`
	AlsoRefersTo []string `json:"also_refers_to,omitempty" cbor:"7,keyasint,omitempty"`
	Total        string   `json:"total,omitempty" cbor:"8,keyasint,omitempty"`
	Payable      string   `json:"payable,omitempty" cbor:"9,keyasint,omitempty"`
	Currency     string   `json:"currency,omitempty" cbor:"10,keyasint,omitempty"`
}

// maxHeaderValue bounds the values of a header that are not numbers of documents. It is enough for any real one.
const maxHeaderValue = 64

// NewHeader returns a header as it is stored. Numbers are compared as ids are, and one that cannot be an id is dropped.
func NewHeader(code pip.Code, read pip.Header) *Header {
	if code == FailurePIP { // its id is that of the conversation that it reports on
		return nil
	}
	h := Header(read)
	for _, value := range []*string{&h.Type, &h.Sequence, &h.Total, &h.Payable, &h.Currency} {
		*value = text.Clip(text.SingleLine(*value), maxHeaderValue)
	}
	h.Number, h.RefersTo, h.AlsoRefersTo = asID(h.Number), asID(h.RefersTo), nil
	for _, order := range read.AlsoRefersTo {
		if id := asID(order); id != "" {
			h.AlsoRefersTo = append(h.AlsoRefersTo, id)
		}
	}
	return &h
}

func asID(number string) string {
	if id, err := agreement.ParseID(number); err == nil {
		return id
	}
	return ""
}

// An Identity is what makes two documents between the same parties one document. It is zero without a number.
type Identity struct{ Number, Type, Year, Sequence string }

// Identity returns the identity of a request of a PIP. h may be nil.
func (h *Header) Identity(code pip.Code) Identity {
	if h == nil || h.Number == "" {
		return Identity{}
	}
	year, _, _ := strings.Cut(h.Date, "-")
	return Identity{h.Number, cmp.Or(string(h.Kind), strings.TrimSpace(string(code)+" "+h.Type)), year, h.Sequence}
}

// Kind is that of the request, or "" if it is not known.
func (c *Conversation) Kind() pip.Kind {
	if c.Header == nil {
		return ""
	}
	return c.Header.Kind
}

// Identity is that of the request. A conversation of release 0.1.0 has none.
func (c *Conversation) Identity() Identity { return c.Header.Identity(c.PIP) }

// LongID is the id for a document whose number is the id of another identity.
func (i Identity) LongID() string {
	parts := slices.DeleteFunc([]string{i.Type, i.Year, i.Sequence}, func(part string) bool { return part == "" })
	return withSuffix(i.Number, "_"+strings.ReplaceAll(strings.Join(parts, "_"), " ", "-"))
}

// withSuffix makes room for the suffix in a long id, and keeps such ids apart by a hash.
func withSuffix(id, suffix string) string {
	const hashLength = 16
	if runes, room := []rune(id), agreement.MaxIDLength-utf8.RuneCountInString(suffix); len(runes) > room {
		id = string(runes[:room-hashLength]) + string(Sum([]byte(id))[:hashLength])
	}
	return id + suffix
}

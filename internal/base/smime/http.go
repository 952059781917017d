package smime

import "net/http"

// FromHTTP returns the entity that a request or a response is. It drops the transfer encoding, which peers state of
// bodies that do not have it.
func FromHTTP(h http.Header, body []byte) Entity {
	return Entity{Body: body, Header: Header(
		"Content-Type", h.Get("Content-Type"), "Content-Disposition", h.Get("Content-Disposition"))}
}

// ToHTTP copies an entity's fields. Some peers take the letter case of their names for part of the protocol.
func ToHTTP(e Entity, h http.Header) {
	for name, value := range e.Fields {
		h[name] = []string{value}
	}
}

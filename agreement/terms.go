// Package agreement lets parties end with one result.
//
// Each party finishes its own work and submits its [Outcome]. The SynService combines the outcomes into one
// [Result], which never changes. Applications act on the result alone, and nobody has to be online at the same
// time as anybody else. Start with [Client.Agree].
package agreement

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/synservice/synservice/internal/wire/rule"
)

const (
	// MaxParties keeps a result and all of its deliveries inside one commit.
	MaxParties = 256
	// MaxNameLength bounds the name of a party or listener, which is part of subjects and of stream names.
	MaxNameLength = 64
	// MaxIDLength bounds an id and a scope, in characters.
	MaxIDLength = 255
)

// A Party is the name of an organisation, or of a listener: lower-case letters, digits, "-" and "_".
type Party string

// ParseParty checks a name. Letter case and surrounding space do not matter.
func ParseParty(name string) (Party, error) {
	name = strings.TrimSpace(name)
	bad := strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
	if bad || name == "" || len(name) > MaxNameLength {
		return "", fmt.Errorf("%.70q is not a name: use 1 to %d letters, digits, - and _", name, MaxNameLength)
	}
	return Party(strings.ToLower(name)), nil
}

// parseParties returns the names as a sorted set.
func parseParties(names []Party) ([]Party, error) {
	if len(names) == 0 {
		return nil, nil
	}
	set := make([]Party, len(names))
	for i, name := range names {
		var err error
		if set[i], err = ParseParty(string(name)); err != nil {
			return nil, err
		}
	}
	slices.Sort(set)
	return slices.Compact(set), nil
}

// ParseID returns an id as it is compared: trimmed, and in Unicode's form NFC.
func ParseID(id string) (string, error) {
	id, err := parseText("id", id)
	if err == nil && id == "" {
		err = errors.New("id is required")
	}
	return id, err
}

func parseText(field, s string) (string, error) {
	if len(s) <= MaxIDLength && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return s, nil // the common case: short and plain ASCII
	}
	if !utf8.ValidString(s) {
		return "", fmt.Errorf("%s is not valid UTF-8", field)
	}
	s = norm.NFC.String(strings.TrimSpace(s))
	if n := utf8.RuneCountInString(s); n > MaxIDLength {
		return "", fmt.Errorf("%s has %d characters, and the limit is %d", field, n, MaxIDLength)
	}
	if strings.ContainsFunc(s, unicode.IsControl) {
		return "", fmt.Errorf("%s %q has a control character: remove it", field, s)
	}
	return s, nil
}

// A Rule says how outcomes combine.
type Rule string

// The rules that name no party. Any other is an expression over parties with "and", "or" and "N of", such as
// "buyer and 2 of (bank-a, bank-b, bank-c)". Each decides as soon as the missing outcomes cannot change the result.
const (
	// All is the default: success needs every party's success before the deadline.
	All      Rule = rule.All
	Any      Rule = rule.Any
	Majority Rule = rule.Majority // more than half
)

func names(parties []Party) (list []string) {
	for _, party := range parties {
		list = append(list, string(party))
	}
	return list
}

// parseRule returns a rule's canonical text. Without parties, it may name anyone.
func parseRule(r Rule, parties []Party) (Rule, error) {
	if r == All || strings.TrimSpace(string(r)) == "" {
		return All, nil
	}
	_, canonical, err := rule.Parse(string(r), names(parties))
	return Rule(canonical), err
}

// Terms identify an agreement. Outcomes with the same id and other terms belong to separate agreements.
type Terms struct {
	ID      string  `json:"id"`
	Scope   string  `json:"scope,omitempty"`
	Parties []Party `json:"parties"`
	Rule    Rule    `json:"rule"`
	Fixed   Fixed   `json:"fixed,omitzero"`
}

// Fixed is the deadline and the digest, which are part of the terms under any rule but All. So a minority of the parties
// can neither end an agreement early nor make it fail with another digest.
type Fixed struct {
	Deadline time.Time `json:"deadline"`
	Digest   string    `json:"digest,omitempty"`
}

// A Key is the hash of an agreement's terms, in hex. The promises hold for a key, not for an id.
type Key string

// Key returns the key of canonical terms, such as those of a [Result] or of [Outcome.Canonical].
func (t Terms) Key() Key {
	var buffer [256]byte
	b := buffer[:0]
	field := func(s string) { b = append(binary.BigEndian.AppendUint32(b, uint32(len(s))), s...) }
	field("synservice/terms/1")
	field(t.ID)
	field(t.Scope)
	field(string(t.Rule))
	b = binary.BigEndian.AppendUint32(b, uint32(len(t.Parties)))
	for _, p := range t.Parties {
		field(string(p))
	}
	if t.Rule != All {
		field(strconv.FormatInt(t.Fixed.Deadline.UnixNano(), 10))
		field(t.Fixed.Digest)
	}
	sum := sha256.Sum256(b)
	return Key(hex.AppendEncode(buffer[:0], sum[:]))
}

// Package jsondata has the JSON values that the engine keeps: their compact form, their limits, and references to large ones.
package jsondata

import (
	"bytes"
	"fmt"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/workflow/store"
)

// MaxBytes bounds one input, output or event. Larger values go by reference.
const MaxBytes = 64 << 10

// The JSON library neither reads nor writes beyond a depth of 10,000. Lists, events and messages to other engines
// each wrap the values that they are given, so each limit leaves room for whatever the one before it lets in.
const (
	maxDocumentDepth = 500
	MaxValueDepth    = 1000
	MaxMessageDepth  = 2000
)

// A Value is compact JSON. Nil stands for null.
type Value = jsontext.Value

// Compact checks a document that comes from outside, and returns a copy in the form that the engine keeps.
func Compact(data []byte) (Value, error) { return CompactToDepth(data, maxDocumentDepth) }

// CompactToDepth is Compact with another limit on nesting.
func CompactToDepth(data []byte, depth int) (Value, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	value := Value(data).Clone()
	if err := value.Format(); err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	if err := CheckDepth(value, depth); err != nil || value.Kind() == 'n' {
		return nil, err
	}
	return value, nil
}

// CheckDepth returns an error for a value that is nested too deeply.
func CheckDepth(value Value, limit int) error {
	if len(value) <= 2*limit {
		return nil
	}
	for dec := jsontext.NewDecoder(bytes.NewBuffer(value)); dec.StackDepth() <= limit; {
		if _, err := dec.ReadToken(); err != nil || dec.StackDepth() == 0 {
			return err
		}
	}
	return fmt.Errorf("nested more than %d levels deep", limit)
}

// Normalize compacts a value in place, and checks that it fits an entry. what names it in an error.
func Normalize(what string, value *Value) (err error) {
	if *value, err = CompactToDepth(*value, MaxValueDepth); err != nil {
		return fmt.Errorf("%s is %w", what, err)
	}
	if len(*value) > MaxBytes {
		return store.Refuse(agreement.CodeLimit, "%s has %d bytes, and the limit is %d", what, len(*value), MaxBytes)
	}
	return nil
}

// Marshal gives the same bytes each time, as a step must.
func Marshal[T any](v T) Value {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(err) // v is one of our own types, and the values in it were checked when they came in
	}
	return data
}

// Reference matches a reference to a large value: its digest, and the party in whose store it is.
var Reference = regexp.MustCompile(`\{"\$ref":"([0-9a-f]{64})@([a-z0-9_-]{1,64})"\}`)

// Refer makes a reference.
func Refer(digest string, holder agreement.Party) Value {
	return fmt.Appendf(nil, `{"$ref":"%s@%s"}`, digest, holder)
}

// IsReference reports whether a value is one reference and nothing else.
func IsReference(v Value) bool { return len(v) < 160 && len(v) > 0 && len(Reference.Find(v)) == len(v) }

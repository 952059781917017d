// Package terse writes and reads outcomes and results in the one JSON form that this project sends. It avoids reflection,
// which was a fifth of the cost of an agreement. Fuzz tests check it against the JSON library.
package terse

import (
	"cmp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An Object builds a JSON object. Field names are written as they are, so they must need no escapes.
type Object struct {
	data []byte
	err  error
}

// Begin starts an object, with room for so many bytes.
func Begin(size int) Object { return Object{data: append(make([]byte, 0, size), '{')} }

// End returns the object. An error means that a string was not UTF-8.
func (o *Object) End() ([]byte, error) { return append(o.data, '}'), o.err }

func (o *Object) separate() {
	if last := o.data[len(o.data)-1]; last != '{' && last != '[' {
		o.data = append(o.data, ',')
	}
}

func (o *Object) name(name string) {
	o.separate()
	o.data = append(append(append(o.data, '"'), name...), '"', ':')
}

func (o *Object) quote(s string) {
	var err error
	o.data, err = jsontext.AppendQuote(o.data, s)
	o.err = cmp.Or(o.err, err)
}

// String adds a string field.
func (o *Object) String(name, value string) {
	o.name(name)
	o.quote(value)
}

// Optional adds a string field unless its value is empty.
func (o *Object) Optional(name, value string) {
	if value != "" {
		o.String(name, value)
	}
}

// True adds a member that is true.
func (o *Object) True(name string) {
	o.name(name)
	o.data = append(o.data, "true"...)
}

// Number adds a number field unless its value is 0.
func (o *Object) Number(name string, value uint64) {
	if value != 0 {
		o.name(name)
		o.data = strconv.AppendUint(o.data, value, 10)
	}
}

// Time adds an instant, in UTC.
func (o *Object) Time(name string, t time.Time) {
	o.name(name)
	o.data = append(t.UTC().AppendFormat(append(o.data, '"'), time.RFC3339Nano), '"')
}

// Open starts a field that is an object. The fields up to Close go into it.
func (o *Object) Open(name string) {
	o.name(name)
	o.data = append(o.data, '{')
}

// Close ends what Open has started.
func (o *Object) Close() { o.data = append(o.data, '}') }

// Strings adds an array.
func Strings[S ~string](o *Object, name string, values []S) {
	o.name(name)
	o.data = append(o.data, '[')
	for _, v := range values {
		o.separate()
		o.quote(string(v))
	}
	o.data = append(o.data, ']')
}

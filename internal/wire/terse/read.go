package terse

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A Reader parses JSON as an Object writes it: fields in a known order, with no spaces and no escapes. A field that does
// not come next is taken as absent. The values are valid only if End returns true.
type Reader struct {
	rest   string
	first  bool // no comma comes before the next item
	failed bool // the data has another form, or is not JSON
}

// Read starts on an object. All strings that it returns share one copy of data.
func Read(data []byte) Reader {
	r := Reader{rest: string(data), failed: !utf8.Valid(data)}
	r.open('{')
	return r
}

// End reports whether the whole object has been read. If not, the caller must fall back to json.Unmarshal.
func (r *Reader) End() bool {
	r.Close()
	return !r.failed && r.rest == ""
}

func (r *Reader) at(c byte) bool { return !r.failed && r.rest != "" && r.rest[0] == c }

func (r *Reader) expect(c byte) {
	r.failed = !r.at(c)
	if !r.failed {
		r.rest = r.rest[1:]
	}
}

func (r *Reader) open(c byte) {
	r.expect(c)
	r.first = true
}

func (r *Reader) nextItem() {
	if !r.first {
		r.expect(',')
	}
	r.first = false
}

func (r *Reader) unquote() string {
	r.expect('"')
	for i := range len(r.rest) {
		if c := r.rest[i]; c == '"' {
			s := r.rest[:i]
			r.rest = r.rest[i+1:]
			return s
		} else if c < ' ' || c == '\\' {
			break
		}
	}
	r.failed = true
	return ""
}

func (r *Reader) field(name string) bool {
	ahead := *r
	ahead.nextItem()
	ahead.expect('"')
	rest, named := strings.CutPrefix(ahead.rest, name)
	if ahead.failed || !named || !strings.HasPrefix(rest, `":`) {
		return false
	}
	r.rest, r.first = rest[2:], false
	return true
}

// String reads a string field.
func (r *Reader) String(name string) string {
	if !r.field(name) {
		return ""
	}
	return r.unquote()
}

// Number reads a whole number above 0.
func (r *Reader) Number(name string) uint64 {
	if !r.field(name) {
		return 0
	}
	rest := strings.TrimLeft(r.rest, "0123456789")
	n, err := strconv.ParseUint(r.rest[:len(r.rest)-len(rest)], 10, 64)
	r.failed, r.rest = err != nil || r.at('0'), rest
	return n
}

// Time reads an instant in UTC.
func (r *Reader) Time(name string) time.Time {
	if !r.field(name) {
		return time.Time{}
	}
	s := r.unquote()
	t, err := time.Parse(time.RFC3339, s)
	// Parse also takes an hour of one digit and a decimal comma, which RFC 3339 does not.
	r.failed = r.failed || err != nil || s[len(s)-1] != 'Z' || s[13] != ':' || s[19] == ','
	return t
}

// Open reports whether the named object field comes next, and enters it.
func (r *Reader) Open(name string) bool {
	if !r.field(name) {
		return false
	}
	r.open('{')
	return true
}

// OpenNext enters the next field, which must be an object, and returns its name. It reports false if there is none.
func (r *Reader) OpenNext() (string, bool) {
	if r.at('}') {
		return "", false
	}
	r.nextItem()
	name := r.unquote()
	r.expect(':')
	r.open('{')
	return name, !r.failed
}

// Close leaves an object.
func (r *Reader) Close() {
	r.expect('}')
	r.first = false
}

// Fail makes End return false.
func (r *Reader) Fail() { r.failed = true }

// ReadStrings reads an array. It is nil only if it is absent.
func ReadStrings[S ~string](r *Reader, name string) []S {
	if !r.field(name) {
		return nil
	}
	values := []S{}
	r.open('[')
	if !r.at(']') {
		values = make([]S, 0, 2)
	}
	for !r.failed && !r.at(']') {
		r.nextItem()
		values = append(values, S(r.unquote()))
	}
	r.expect(']')
	r.first = false
	return values
}

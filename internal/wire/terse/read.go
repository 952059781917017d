package terse

import (
	"strings"
	"time"
	"unicode/utf8"
)

// A Reader takes apart what an Object has put together: members in a known order, with no space and no escapes.
// A member that is not next is absent. What it has read counts only if End says so.
type Reader struct {
	rest  string
	first bool // no comma comes before the next item
	other bool // this is some other JSON, or none
}

// Read starts on an object. All strings that it returns share one copy of data.
func Read(data []byte) Reader {
	r := Reader{rest: string(data), other: !utf8.Valid(data)}
	r.open('{')
	return r
}

// End reports whether the whole object has been read. If not, it is for json.Unmarshal.
func (r *Reader) End() bool {
	r.Close()
	return !r.other && r.rest == ""
}

func (r *Reader) at(c byte) bool { return !r.other && r.rest != "" && r.rest[0] == c }

func (r *Reader) need(c byte) {
	r.other = !r.at(c)
	if !r.other {
		r.rest = r.rest[1:]
	}
}

func (r *Reader) open(c byte) {
	r.need(c)
	r.first = true
}

func (r *Reader) item() {
	if !r.first {
		r.need(',')
	}
	r.first = false
}

func (r *Reader) unquote() string {
	r.need('"')
	for i := range len(r.rest) {
		if c := r.rest[i]; c == '"' {
			s := r.rest[:i]
			r.rest = r.rest[i+1:]
			return s
		} else if c < ' ' || c == '\\' {
			break
		}
	}
	r.other = true
	return ""
}

func (r *Reader) member(name string) bool {
	ahead := *r
	ahead.item()
	ahead.need('"')
	rest, named := strings.CutPrefix(ahead.rest, name)
	if ahead.other || !named || !strings.HasPrefix(rest, `":`) {
		return false
	}
	r.rest, r.first = rest[2:], false
	return true
}

// String reads a member.
func (r *Reader) String(name string) string {
	if !r.member(name) {
		return ""
	}
	return r.unquote()
}

// Time reads an instant in UTC.
func (r *Reader) Time(name string) time.Time {
	if !r.member(name) {
		return time.Time{}
	}
	s := r.unquote()
	t, err := time.Parse(time.RFC3339, s)
	// Parse also takes an hour of one digit and a decimal comma, which RFC 3339 does not.
	r.other = r.other || err != nil || s[len(s)-1] != 'Z' || s[13] != ':' || s[19] == ','
	return t
}

// Open reports whether a member that is an object is next, and enters it.
func (r *Reader) Open(name string) bool {
	if !r.member(name) {
		return false
	}
	r.open('{')
	return true
}

// OpenNext enters the next member, which is an object, and returns its name. It reports false if there is none.
func (r *Reader) OpenNext() (string, bool) {
	if r.at('}') {
		return "", false
	}
	r.item()
	name := r.unquote()
	r.need(':')
	r.open('{')
	return name, !r.other
}

// Close leaves an object.
func (r *Reader) Close() {
	r.need('}')
	r.first = false
}

// Refuse leaves the object to json.Unmarshal.
func (r *Reader) Refuse() { r.other = true }

// ReadStrings reads an array. It is nil only if it is absent.
func ReadStrings[S ~string](r *Reader, name string) []S {
	if !r.member(name) {
		return nil
	}
	values := []S{}
	r.open('[')
	if !r.at(']') {
		values = make([]S, 0, 2)
	}
	for !r.other && !r.at(']') {
		r.item()
		values = append(values, S(r.unquote()))
	}
	r.need(']')
	r.first = false
	return values
}

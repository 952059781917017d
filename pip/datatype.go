package pip

import (
	"fmt"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"
)

// maxDigits keeps exact arithmetic cheap. It is enough for any SQL DECIMAL(38), and for a binary float printed in full.
const maxDigits = 100

// maxExponentDigits keeps exact arithmetic cheap too. It is enough for the exponent of any binary float.
const maxExponentDigits = 3

// A dataType is one of XML Schema's simple types.
type dataType struct {
	expected string
	valid    func(string) bool
}

var (
	decimalType = &dataType{fmt.Sprintf("a decimal such as 1234.50, of at most %d digits", maxDigits), isDecimal}
	dateType    = &dataType{"a date such as 2026-01-31", func(s string) bool { return matchesLayout(time.DateOnly, s) }}
	timeType    = &dataType{"a time such as 14:30:00", isTime}
	booleanType = &dataType{"true or false", func(s string) bool { return isTrue(s) || s == "false" || s == "0" }}

	numberType = &dataType{fmt.Sprintf("a number such as 1234.50 or 1.2345E3, of at most %d digits and %d in the exponent",
		maxDigits, maxExponentDigits), isNumber}
	dateTimeType = &dataType{"a date and time such as 2026-01-31T14:30:00Z", isDateTime}
	stampType    = &dataType{"a stamp such as 20260131Z or 20260131T143000.000Z", isStamp}
)

func isTrue(s string) bool { return s == "true" || s == "1" }

func isDecimal(s string) bool {
	if s != "" && (s[0] == '+' || s[0] == '-') {
		s = s[1:]
	}
	whole, fraction, _ := strings.Cut(s, ".")
	digits := len(whole) + len(fraction)
	return 0 < digits && digits <= maxDigits && allDigits(whole) && allDigits(fraction)
}

func isNumber(s string) bool {
	e := strings.IndexAny(s, "eE")
	if e < 0 {
		return isDecimal(s)
	}
	exponent := s[e+1:]
	return isDecimal(s[:e]) && isDecimal(exponent) && !strings.Contains(exponent, ".") &&
		len(strings.TrimLeft(exponent, "+-")) <= maxExponentDigits
}

func isDateTime(s string) bool {
	date, clock, _ := strings.Cut(s, "T")
	_, err := time.Parse(time.DateOnly, date)
	return err == nil && isTime(clock)
}

// isStamp accepts a date or an instant in ISO 8601's basic or extended form. RosettaNet's DTDs ask for the basic form
// but cannot enforce it, and both are unambiguous. It accepts "" too, which mapping tools write for an absent value.
func isStamp(s string) bool {
	_, err := time.Parse("20060102T150405Z0700", s)
	basic := err == nil || matchesLayout("20060102T150405", s) || matchesLayout("20060102", s)
	return s == "" || basic || isDateTime(s) || dateType.valid(s)
}

func allDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// isTime accepts XML Schema's times. Unlike package time, that allows 24:00:00, and neither a one-digit hour nor a
// decimal comma.
func isTime(s string) bool {
	if rest, ok := strings.CutPrefix(s, "24:00:00"); ok {
		s = "00:00:00" + rest
	}
	return strings.IndexByte(s, ':') == 2 && !strings.Contains(s, ",") && matchesLayout(time.TimeOnly, s)
}

// matchesLayout reports whether s has a layout of package time, optionally followed by a time zone.
func matchesLayout(layout, s string) bool {
	if len(s) > len(layout) && strings.ContainsAny(s[len(layout):], "Z+-") {
		layout += "Z07:00"
	}
	_, err := time.Parse(layout, s)
	return err == nil
}

// A decimal is an exact number, never changed once made. The zero value is 0.
type decimal struct{ apd.Decimal }

var (
	one     = decimal{*apd.New(1, 0)}
	half    = decimal{*apd.New(5, -1)}
	percent = decimal{*apd.New(1, -2)}

	// A context without a precision never rounds.
	exact = &apd.BaseContext
	// Quotients appear only in messages and are never compared. This precision fits a product of two inputs over a third.
	approximate = apd.BaseContext.WithPrecision(4 * maxDigits)
)

// must panics if an operation has failed, which cannot happen: maxDigits keeps all values far inside apd's range.
func must(_ apd.Condition, err error) {
	if err != nil {
		panic("pip: arithmetic on validated decimals failed: " + err.Error())
	}
}

// parseDecimal parses a number exactly, with or without an exponent.
func parseDecimal(s string) (d decimal, ok bool) {
	if !isNumber(s) {
		return d, false
	}
	_, _, err := d.SetString(s)
	return d, err == nil
}

func (x decimal) plus(y decimal) (z decimal) {
	must(exact.Add(&z.Decimal, &x.Decimal, &y.Decimal))
	return z
}

func (x decimal) minus(y decimal) (z decimal) {
	must(exact.Sub(&z.Decimal, &x.Decimal, &y.Decimal))
	return z
}

func (x decimal) times(y decimal) (z decimal) {
	must(exact.Mul(&z.Decimal, &x.Decimal, &y.Decimal))
	return z
}

// dividedBy divides by y, which must not be 0.
func (x decimal) dividedBy(y decimal) (z decimal) {
	must(approximate.Quo(&z.Decimal, &x.Decimal, &y.Decimal))
	return z
}

func (x decimal) abs() (z decimal) {
	z.Abs(&x.Decimal)
	return z
}

// round rounds halves towards plus infinity, as XPath and hence the official validators do. apd has no such mode.
func (x decimal) round(decimals int32) (z decimal) {
	shifted := x.times(decimal{*apd.New(1, decimals)}).plus(half)
	must(exact.Floor(&z.Decimal, &shifted.Decimal))
	return z.times(decimal{*apd.New(1, -decimals)})
}

func (x decimal) roundToCents() decimal { return x.round(cents) }

func (x decimal) compare(y decimal) int { return x.Cmp(&y.Decimal) }

func (x decimal) String() string { return x.Text('f') }

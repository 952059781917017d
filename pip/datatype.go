package pip

import (
	"fmt"
	"strings"
	"time"
)

// maxDigits keeps exact arithmetic cheap. It holds any SQL DECIMAL(38), and
// a binary float that was printed in full.
const maxDigits = 100

// maxExponentDigits does the same for exponents. It holds any binary float's.
const maxExponentDigits = 3

// A dataType is one of XML Schema's simple types.
type dataType struct {
	expected string
	valid    func(string) bool
}

var (
	decimalType = &dataType{fmt.Sprintf("a decimal such as 1234.50, of at most %d digits", maxDigits), isDecimal}
	dateType    = &dataType{"a date such as 2026-01-31", func(s string) bool { return parses(time.DateOnly, s) }}
	timeType    = &dataType{"a time such as 14:30:00", isTime}
	booleanType = &dataType{"true or false", func(s string) bool { return isTrue(s) || s == "false" || s == "0" }}

	numberType   = &dataType{fmt.Sprintf("a number such as 1234.50 or 1.2345E3, of at most %d digits and %d in the exponent", maxDigits, maxExponentDigits), isNumber}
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

// isStamp takes a date or an instant in either of ISO 8601's forms. RosettaNet's
// DTDs ask for the compact one but cannot enforce it, and both are unambiguous.
// An empty stamp is a mapper's way to leave it out.
func isStamp(s string) bool {
	compact := func(layout string) bool {
		_, err := time.Parse(layout, s)
		return err == nil
	}
	return s == "" || isDateTime(s) || dateType.valid(s) || compact("20060102T150405Z0700") ||
		parses("20060102T150405", s) || parses("20060102", s)
}

func allDigits(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// isTime covers where XML Schema differs from package time: it has 24:00:00,
// and neither a one-digit hour nor a decimal comma.
func isTime(s string) bool {
	if rest, ok := strings.CutPrefix(s, "24:00:00"); ok {
		s = "00:00:00" + rest
	}
	return strings.IndexByte(s, ':') == 2 && !strings.Contains(s, ",") && parses(time.TimeOnly, s)
}

// parses allows a time zone after the layout.
func parses(layout, s string) bool {
	if len(s) > len(layout) && strings.ContainsAny(s[len(layout):], "Z+-") {
		layout += "Z07:00"
	}
	_, err := time.Parse(layout, s)
	return err == nil
}

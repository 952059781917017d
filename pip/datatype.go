package pip

import (
	"fmt"
	"strings"
	"time"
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

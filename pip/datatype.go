package pip

import (
	"fmt"
	"strings"
	"time"
)

// maxDigits keeps exact arithmetic cheap. It holds any SQL DECIMAL(38), and
// a binary float that was printed in full.
const maxDigits = 100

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

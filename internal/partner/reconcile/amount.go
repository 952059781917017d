package reconcile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

var (
	// amountSyntax is a number with any currency and sign around it.
	amountSyntax = regexp.MustCompile(`^(?:\D*\pL\.|\D*?)([.,]?\d[\d.,]*)\D*$`)
	// dropGrouping removes the separators of thousands that cannot be a decimal mark.
	dropGrouping = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "\u2019", "")
	// eitherMark is a number such as 1,234, whose one mark may be either.
	eitherMark = regexp.MustCompile(`^[1-9]\d{0,2}[.,]\d{3}$`)
	// grouped has the groups of thousands before a decimal point, in the western or the Indian way.
	grouped   = regexp.MustCompile(`^(\d*|\d{1,3}(,\d{2,3})*,\d{3})(\.\d*)?$`)
	swapMarks = strings.NewReplacer(",", ".", ".", ",")
)

func digitsOf(amount string) string {
	if m := amountSyntax.FindStringSubmatch(dropGrouping.Replace(amount)); m != nil {
		return strings.TrimRight(m[1], ".,")
	}
	return ""
}

// markOf returns the decimal mark that a number shows, or "".
func markOf(digits string) string {
	i := strings.LastIndexAny(digits, ".,")
	switch {
	case i < 0 || eitherMark.MatchString(digits):
		return ""
	case strings.Count(digits, digits[i:i+1]) > 1:
		return swapMarks.Replace(digits[i : i+1])
	}
	return digits[i : i+1]
}

// readAmounts gives the bookings their values. One decimal mark holds for the whole file, and any row can show which.
func (f Format) readAmounts(bookings []Booking) error {
	mark := f.DecimalMark
	for _, b := range bookings {
		mark = cmp.Or(mark, markOf(digitsOf(b.Amount)))
	}
	for i, b := range bookings {
		if b.Amount == "" {
			continue
		}
		digits := digitsOf(b.Amount)
		if mark == "" && eitherMark.MatchString(digits) {
			return fmt.Errorf("line %d: the amount %.40q can be read in two ways: pass --decimal-mark . or --decimal-mark ,",
				b.Line, b.Amount)
		}
		if mark == "," {
			digits = swapMarks.Replace(digits)
		}
		value, ok := decimal(strings.ReplaceAll(digits, ",", ""))
		if !ok || !grouped.MatchString(digits) {
			return fmt.Errorf("line %d: %.40q is not an amount such as 1234%s50", b.Line, b.Amount, cmp.Or(mark, "."))
		}
		bookings[i].value = value
	}
	return nil
}

// decimal drops the sign, since books give a credit note, or either side of an invoice, the one that suits them.
func decimal(s string) (*apd.Decimal, bool) {
	d, _, err := apd.NewFromString(s)
	if err != nil || d.Form != apd.Finite {
		return nil, false
	}
	return d.Abs(d), true
}

// hasAmount reports whether a booking has the document's total, or what is left of it to pay.
func (r Record) hasAmount(b Booking) bool {
	return b.value != nil && slices.ContainsFunc([]string{r.Header.Total, r.Header.Payable}, func(stated string) bool {
		d, ok := decimal(stated)
		return ok && d.Cmp(b.value) == 0
	})
}

package pip

import "github.com/cockroachdb/apd/v3"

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

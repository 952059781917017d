package pip

import "github.com/cockroachdb/apd/v3"

// A decimal is an exact number, never changed once made. The zero value is 0.
type decimal struct{ apd.Decimal }

var (
	one     = decimal{*apd.New(1, 0)}
	half    = decimal{*apd.New(5, -1)}
	percent = decimal{*apd.New(1, -2)}

	// Without a precision apd does not round.
	exact = &apd.BaseContext
	// Quotients are only shown, never compared. This is room for a product of
	// two inputs over a third.
	approximate = apd.BaseContext.WithPrecision(4 * maxDigits)
)

// must takes the result of an operation that maxDigits keeps far inside apd's range.
func must(_ apd.Condition, err error) {
	if err != nil {
		panic("pip: arithmetic on validated decimals failed: " + err.Error())
	}
}

// parseDecimal takes an exponent too, and is exact all the same.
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

// over divides by y, which must not be 0.
func (x decimal) over(y decimal) (z decimal) {
	must(approximate.Quo(&z.Decimal, &x.Decimal, &y.Decimal))
	return z
}

func (x decimal) abs() (z decimal) {
	z.Abs(&x.Decimal)
	return z
}

// round rounds as XPath does, and so the official rules: halves go towards
// plus infinity, which is none of apd's modes.
func (x decimal) round(decimals int32) (z decimal) {
	shifted := x.times(decimal{*apd.New(1, decimals)}).plus(half)
	must(exact.Floor(&z.Decimal, &shifted.Decimal))
	return z.times(decimal{*apd.New(1, -decimals)})
}

func (x decimal) r2() decimal { return x.round(cents) }

func (x decimal) compare(y decimal) int { return x.Cmp(&y.Decimal) }

func (x decimal) String() string { return x.Text('f') }

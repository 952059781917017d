package pip

import (
	"github.com/cockroachdb/apd/v3"
	"golang.org/x/text/currency"
)

// cents is the number of decimals in the official rules, whatever the currency.
const cents = 2

// decimalsOf returns the decimals of a currency's minor unit, for judging an amount that is stated in it.
func decimalsOf(code string, stated figure) int32 {
	unit, err := currency.ParseISO(code)
	if err != nil {
		return cents
	}
	decimals, _ := currency.Standard.Rounding(unit)
	// The library follows everyday use, which has whole dinars and rupiahs. Invoices may still state their hundredths.
	if decimals == 0 && stated.round(0).compare(stated.decimal) != 0 {
		return cents
	}
	return int32(decimals)
}

// lineTolerance is two minor units. It is Peppol's allowance for prices that were rounded.
func lineTolerance(decimals int32) decimal { return decimal{*apd.New(2, -decimals)} }

package pip

import (
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// cents is the number of decimals that EN 16931 and Peppol use for every currency.
const cents = 2

// currenciesByDecimals lists the currencies whose minor unit in ISO 4217 is not a hundredth. x/text/currency cannot
// serve here: it has the digits of everyday use, in which rupiahs and Serbian dinars are whole.
var currenciesByDecimals = map[int32][]string{
	0: strings.Fields("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"),
	3: strings.Fields("BHD IQD JOD KWD LYD OMR TND"),
	4: strings.Fields("CLF UYW"),
}

// A precision says how closely an amount must match the value that was computed for it.
type precision struct {
	decimals  int32
	tolerance decimal // of the line rule
}

// minorUnits is the precision of a number of decimals. Two minor units are Peppol's allowance for rounded prices.
func minorUnits(decimals int32) precision {
	return precision{decimals, decimal{*apd.New(2, -decimals)}}
}

// precisionOf returns the precision for an amount that is stated in a currency.
func precisionOf(code string, stated figure) precision {
	decimals := int32(cents)
	for n, codes := range currenciesByDecimals {
		if slices.Contains(codes, strings.ToUpper(code)) {
			decimals = n
		}
	}
	switch {
	case decimals > 0 || stated.Exponent >= 0:
		return minorUnits(decimals)
	case stated.round(0).compare(stated.decimal) == 0:
		// 833.00 yen may have been rounded to a whole yen, but its decimals rule out any larger difference.
		return precision{0, decimal{*apd.New(99, -cents)}}
	}
	return minorUnits(cents)
}

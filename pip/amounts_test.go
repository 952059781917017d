package pip

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// money writes "12.50 EUR" as a UBL field, and gives nothing for "".
func money(name, value string) string {
	amount, code, _ := strings.Cut(value, " ")
	if amount == "" {
		return ""
	}
	return fmt.Sprintf("<cbc:%s currencyID=%q>%s</cbc:%[1]s>", name, code, amount)
}

func validateInvoice(t *testing.T, set RuleSet, children ...string) error {
	t.Helper()
	return mustCheck(t, "3C3", Request, ublDocument("Invoice", header, strings.Join(children, "\n"))).Validate(set)
}

func TestTaxIsItsRateOfTheTaxableAmount(t *testing.T) {
	for _, c := range []struct {
		taxable, rate, tax string
		valid              bool
	}{
		{"100.00", "19", "19.00", true}, {"100.00", "19", "91.00", false},
		{"100", "19", "19.99", true}, {"100", "19", "20", false}, {"100", "19", "18.01", true}, {"100", "19", "18", false},
		{"-1710.50", "19", "-325.00", true}, {"-1710.50", "19", "-325.99", true}, {"100", "19", "-19", false},
		{"1000", "0.4", "4", true}, {"100", "0", "0.49", true}, {"100", "0", "0.50", false},
		{"100", "", "0", true}, {"100", "", "19", false}, {"", "19", "0", false}, {"0", "19", "", false},
	} {
		category := ""
		if c.rate != "" {
			category = cac("TaxCategory", cbc("Percent", c.rate))
		}
		subtotal := cac("TaxSubtotal", money("TaxableAmount", c.taxable), money("TaxAmount", c.tax), category)
		err := validateInvoice(t, EN16931, cac("TaxTotal", subtotal), cac("LegalMonetaryTotal"))
		if slices.Contains(brokenRules(t, err), "BR-CO-17") == c.valid {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestThePayableAmountIsRoundedOnlyAfterASubtraction(t *testing.T) {
	for _, c := range []struct {
		prepaid, rounding, payable string
		want                       []string
	}{
		{"", "", "119.000", nil}, {"", "", "119.004", []string{"BR-CO-16"}}, {"", "", "118.996", []string{"BR-CO-16"}},
		{"19", "", "100", nil}, {"19", "", "100.004", []string{"BR-CO-16"}},
		{"", "1", "120", nil}, {"19", "-0.5", "99.5", nil}, {"19", "-0.5", "100", []string{"BR-CO-16"}},
	} {
		totals := strings.Replace(totalsOf("119", "119", c.payable), "<cbc:Payable",
			money("PrepaidAmount", c.prepaid)+money("PayableRoundingAmount", c.rounding)+"<cbc:Payable", 1)
		wantRules(t, mustCheck(t, "3C3", Request, invoiceWith(totals, invoiceLine("1", "119", "119"))).Validate(EN16931), c.want...)
	}
}

func TestAnAmountWithAnUnclearMeaningIsAFinding(t *testing.T) {
	amount, totals, line := cbc("Amount", "25"), totalsOf("10", "10", "10"), invoiceLine("1", "10", "10")
	neither := cac("AllowanceCharge", amount)
	both := cac("AllowanceCharge", cbc("ChargeIndicator", "true"), cbc("ChargeIndicator", "false"), cbc("Amount", "0"))
	for text, want := range map[string]string{
		invoiceWith(neither, totals, line):                                                     ruleRequired,
		invoiceWith(totals, invoiceLine("1", "10", "10", neither)):                             ruleRequired,
		invoiceWith(cac("AllowanceCharge", cac("ChargeIndicator", "x"), amount), totals, line): ruleRequired,
		invoiceWith(both, totals, line):                                                        ruleOnce,
		invoiceWith(cbc("DocumentCurrencyCode", "USD"), totals, line):                          ruleOnce,
	} {
		for _, set := range []RuleSet{EN16931, Peppol, Amounts} {
			wantRules(t, mustCheck(t, "3C3", Request, text).Validate(set), want)
		}
	}
}

func TestOurSetsFollowTheMinorUnit(t *testing.T) {
	for _, c := range []struct {
		currency, quantity, price, amount, total string
		want                                     []string
	}{
		{"JPY", "2.5", "333", "833", "833", nil},
		{"JPY", "2.5", "333", "832", "832", nil},
		{"JPY", "2.5", "333", "835", "835", []string{"line-amount"}},
		{"JPY", "2.5", "333", "832.5", "833", nil},
		{"JPY", "2.5", "333", "833", "834", []string{"line-total"}},
		{"EUR", "2.5", "333", "833", "833", []string{"line-amount"}},
		{"EUR", "2.5", "333", "832.5", "833", []string{"line-total"}},
		{"KWD", "3", "1.111", "3.335", "3.335", nil},
		{"KWD", "3", "1.111", "3.340", "3.340", []string{"line-amount"}},
		{"KWD", "3", "1.111", "3.333", "3.33", []string{"line-total"}},
		{"KWD", "3", "1.1112", "3.3336", "3.334", nil},
		{"RSD", "1", "100.555", "100.555", "100.56", nil},
		{"RSD", "1", "100.50", "101.50", "101.50", []string{"line-amount"}},
		{"RSD", "3", "333", "999.02", "999.02", nil},
		{"RSD", "3", "333", "1001.00", "1001.00", []string{"line-amount"}},
		{"IDR", "3", "333", "1001", "1001", []string{"line-amount"}},
		{"COP", "3", "333", "1000.00", "1000.00", []string{"line-amount"}},
		{"PKR", "3", "333", "1001.00", "1001.00", []string{"line-amount"}},
		{"ALL", "2.5", "333", "832.50", "833.00", []string{"line-total"}},
		{"IQD", "3", "1.111", "3.340", "3.340", []string{"line-amount"}},
		{"JPY", "3", "333", "1000.00", "1000.00", []string{"line-amount"}},
		{"JPY", "3", "333", "999.03", "999.03", []string{"line-amount"}},
		{"JPY", "2.5", "333", "833.00", "833.00", nil},
		{"ZZZ", "1", "1.005", "1.005", "1.01", nil},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			in := " " + c.currency
			wantRules(t, validateInvoice(t, Amounts, cbc("DocumentCurrencyCode", c.currency), totalsOf(c.total, "0", "0"),
				invoiceLine(c.quantity, c.price, c.amount)), c.want...)
			wantRules(t, validateInvoice(t, Amounts, cac("LegalMonetaryTotal", money("LineExtensionAmount", c.total+in)),
				invoiceLine(c.quantity, c.price, "", money("LineExtensionAmount", c.amount+in))), c.want...)
			for _, d := range dialects {
				text := d.document(c.total+in, d.line(c.quantity, c.price+in, c.amount+in))
				wantRules(t, mustCheck(t, d.code, Request, text).Validate(RosettaNet), c.want...)
			}
		})
	}
	// Peppol has cents in every currency.
	err := validateInvoice(t, Peppol, cbc("DocumentCurrencyCode", "JPY"), cac("LegalMonetaryTotal"), invoiceLine("2.5", "333", "833"))
	wantRules(t, err, "PEPPOL-EN16931-R120")
}

func TestAmountsAddsOnlyFiguresOfOneCurrency(t *testing.T) {
	line := func(price, charge, amount string) string {
		return cac("InvoiceLine", cbc("InvoicedQuantity", "1"), money("LineExtensionAmount", amount),
			cac("AllowanceCharge", cbc("ChargeIndicator", "true"), money("Amount", charge)), cac("Price", money("PriceAmount", price)))
	}
	total := cac("LegalMonetaryTotal", money("LineExtensionAmount", "10 EUR"))
	for lines, want := range map[string][]string{
		line("9 EUR", "1 eur", "10 EUR"): nil,
		line("9", "1", "10"):             nil,
		line("", "", "10 USD"):           {ruleCurrency},
		line("", "", "11 USD"):           {ruleCurrency},
		line("9 USD", "1 EUR", "10 EUR"): {ruleCurrency},
		line("9 EUR", "1 USD", "10 EUR"): {ruleCurrency},
	} {
		tax := cac("TaxTotal", money("TaxAmount", "1 SEK"))
		wantRules(t, validateInvoice(t, Amounts, cbc("DocumentCurrencyCode", "EUR"), tax, total, lines), want...)
	}
}

func TestPeppolAllowsOneCurrency(t *testing.T) {
	subtotal := func(tax string) string { return cac("TaxSubtotal", money("TaxAmount", tax)) }
	for part, place := range map[string]string{
		cac("TaxTotal", money("TaxAmount", "1 SEK")):                                       "",
		cac("TaxTotal", money("TaxAmount", "1 EUR"), subtotal("1 EUR")):                    "",
		cac("TaxTotal", money("TaxAmount", "1 SEK"), subtotal("1 EUR")):                    "TaxTotal/TaxAmount",
		cac("TaxTotal", money("TaxAmount", "1 EUR"), subtotal("1 SEK")):                    "TaxTotal/TaxSubtotal/TaxAmount",
		cac("LegalMonetaryTotal", money("PayableAmount", "1 USD")):                         "LegalMonetaryTotal/PayableAmount",
		cac("InvoiceLine", cac("Price", cac("AllowanceCharge", money("Amount", "0 USD")))): "InvoiceLine/Price/AllowanceCharge/Amount",
	} {
		var want []Finding
		if place != "" {
			_, found, _ := strings.Cut(strings.ReplaceAll(part, `currencyID="EUR"`, ""), "currencyID=")
			want = []Finding{{"PEPPOL-EN16931-R051", "/Invoice/" + place + ", line 3", `"EUR" (the document's currency)`, found[:5]}}
		}
		err := validateInvoice(t, Peppol, part, cbc("DocumentCurrencyCode", "EUR"), cac("LegalMonetaryTotal"))
		if got := findings(t, err); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", part, got, want)
		}
	}
	item := cac("OrderLine", cac("LineItem", money("LineExtensionAmount", "1 EUR"), cac("Price", money("PriceAmount", "1 USD"))))
	wantRules(t, mustCheck(t, "3A4", Request, ublDocument("Order", header, item)).Validate(Peppol), "PEPPOL-T01-R003")
}

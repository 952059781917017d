package pip

import (
	"errors"
	"strings"
	"testing"
)

// lineFields leaves out each figure that is "".
func lineFields(quantityName, quantity, price, amount string) (fields string) {
	if quantity != "" {
		fields += cbc(quantityName, quantity)
	}
	if amount != "" {
		fields += cbc("LineExtensionAmount", amount)
	}
	if price != "" {
		fields += cac("Price", cbc("PriceAmount", price))
	}
	return fields
}

func invoiceLine(quantity, price, amount string, more ...string) string {
	return cac("InvoiceLine", lineFields("InvoicedQuantity", quantity, price, amount), strings.Join(more, ""))
}

func orderLine(quantity, price, amount string) string {
	return cac("OrderLine", cac("LineItem", lineFields("Quantity", quantity, price, amount)))
}

func adjustment(charge, amount string) string {
	return cac("AllowanceCharge", cbc("ChargeIndicator", charge), cbc("Amount", amount))
}

func totalsOf(lines, net, payable string) string {
	return cac("LegalMonetaryTotal", cbc("LineExtensionAmount", lines), cbc("TaxExclusiveAmount", net),
		cbc("TaxInclusiveAmount", net), cbc("PayableAmount", payable))
}

func invoiceWith(children ...string) string {
	return ublDocument("Invoice", header, cbc("DocumentCurrencyCode", "EUR"),
		cac("TaxTotal", `<cbc:TaxAmount currencyID="EUR">0</cbc:TaxAmount>`), strings.Join(children, "\n"))
}

func TestRounding(t *testing.T) {
	for text, want := range map[string]string{
		"0.125": "0.13", "-0.125": "-0.12", "-0.1251": "-0.13", "-0.005": "0.00", "-0.00501": "-0.01",
		"+.5": "0.50", "5.": "5.00", "-0": "0.00", "99999999999999999999999999999999999999999.995": "100000000000000000000000000000000000000000.00",
	} {
		if d, ok := parseDecimal(text); !ok || d.roundToCents().String() != want {
			t.Errorf("roundToCents(%s) = %s, want %s", text, d.roundToCents(), want)
		}
	}
}

func TestPeppolLineRule(t *testing.T) {
	per := func(base string, more ...string) string {
		return cac("Price", cbc("PriceAmount", "10"), cbc("BaseQuantity", base), strings.Join(more, ""))
	}
	huge, tiny := strings.Repeat("9", maxDigits), "."+strings.Repeat("0", maxDigits-1)+"7"
	for line, valid := range map[string]bool{
		invoiceLine("3", "10", "30.02"):   true,
		invoiceLine("3", "10", "29.98"):   true,
		invoiceLine("3", "10", "30.0201"): false,
		invoiceLine("-3", "10", "30"):     false,
		invoiceLine("", "10", "10"):       true,
		invoiceLine("3", "", ""):          true,
		invoiceLine("3", "10", ""):        false,
		invoiceLine("3", "", "30"):        false,

		invoiceLine("3", "", "10.02", per("3")):                        true,
		invoiceLine("1", "", "3.36", per("3")):                         false,
		invoiceLine("3", "", "-10", per("-3")):                         true,
		invoiceLine("3", "", "30", per("0.0")):                         true,
		invoiceLine("3", "", "30", per("1", adjustment("false", "5"))): true,
		invoiceLine(huge, "", tiny, per(tiny)):                         false,

		invoiceLine("3", "10", "27", adjustment("1", "2"), adjustment("false", "5")): true,
		invoiceLine("3", "10", "30.02", adjustment("false", "0.004")):                true,
	} {
		err := mustCheck(t, "3C3", Request, invoiceWith(cac("LegalMonetaryTotal"), line)).Validate(Peppol)
		if valid != (findings(t, err) == nil) {
			t.Errorf("%s: got %v, want valid = %t", line, err, valid)
		}
	}
}

func TestInvoiceTotals(t *testing.T) {
	line, good := invoiceLine("1", "10", "10"), totalsOf("10", "10", "10")
	creditNote := strings.NewReplacer("InvoicedQ", "CreditedQ", "Invoice", "CreditNote")
	for text, want := range map[string][]string{
		invoiceWith(good, line):                                                        nil,
		invoiceWith(good, line, line):                                                  {"BR-CO-10"},
		invoiceWith(adjustment("false", "1"), good, line):                              {"BR-CO-11"},
		invoiceWith(adjustment("true", "1"), good, line):                               {"BR-CO-12"},
		invoiceWith(totalsOf("10", "11", "11"), line):                                  {"BR-CO-13"},
		invoiceWith(cac("TaxTotal", cac("TaxSubtotal")), good, line):                   {"BR-CO-14"},
		ublDocument("Invoice", header, good, line):                                     {"BR-CO-15"},
		invoiceWith(totalsOf("10", "10", "9"), line):                                   {"BR-CO-16"},
		invoiceWith(good, cac("LegalMonetaryTotal", cbc("PayableAmount", "99")), line): {ruleOnce},
	} {
		wantRules(t, mustCheck(t, "3C3", Request, text).Validate(EN16931, EN16931), want...)
		wantRules(t, mustCheck(t, "3C3", Request, creditNote.Replace(text)).Validate(EN16931), want...)
	}
}

func TestOrders(t *testing.T) {
	total := cac("AnticipatedMonetaryTotal", cbc("LineExtensionAmount", "30"))
	wrong := mustCheck(t, "3A4", Request, ublDocument("Order", header, total, orderLine("3", "10", "31")))
	wantRules(t, wrong.Validate())
	wantRules(t, wrong.Validate(EN16931))
	wantRules(t, wrong.Validate(Peppol), "PEPPOL-T01-R024", "PEPPOL-T01-R008")
	wantRules(t, wrong.Validate(Amounts), "line-amount", "line-total")
	wantRules(t, mustCheck(t, "3A4", Request, ublDocument("Order", header, orderLine("3", "10", "30"))).Validate(Peppol, Amounts))
	wantRules(t, mustCheck(t, "3A4", Request, `{}`).Validate(EN16931, Peppol, Amounts))

	err := wrong.Validate("pepol")
	if _, verdict := errors.AsType[*InvalidError](err); err == nil || verdict {
		t.Errorf("an unknown set gave %v, want a plain error", err)
	}
}

func TestAmountsOfAResponse(t *testing.T) {
	for lines, want := range map[string][]string{
		"":                         nil,
		orderLine("3", "10", "30"): nil,
		orderLine("", "10", "30"):  nil,
		orderLine("3", "11", "30"): {"line-amount"},
		orderLine("2", "10", "20"): {"line-total"},
		orderLine("2", "10", "20") + orderLine("1", "10", ""): nil,
	} {
		doc := mustCheck(t, "3A4", Response, ublDocument("OrderResponse", header, cac("OrderReference"),
			cac("LegalMonetaryTotal", cbc("LineExtensionAmount", "30")), lines))
		wantRules(t, doc.Validate(Amounts), want...)
		wantRules(t, doc.Validate(EN16931, Peppol))
	}
}

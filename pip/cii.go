package pip

import (
	"cmp"
	"strings"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	ciiRoot      = "CrossIndustryInvoice"
	ciiNamespace = "urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"

	ciiID         = "ExchangedDocument/ID"
	ciiDate       = "ExchangedDocument/IssueDateTime/DateTimeString"
	ciiLine       = "SupplyChainTradeTransaction/IncludedSupplyChainTradeLineItem"
	ciiSettlement = "SupplyChainTradeTransaction/ApplicableHeaderTradeSettlement"
	ciiTotals     = ciiSettlement + "/SpecifiedTradeSettlementHeaderMonetarySummation"

	// These are below a line.
	ciiPrice      = "SpecifiedLineTradeAgreement/NetPriceProductTradePrice"
	ciiQuantity   = "SpecifiedLineTradeDelivery/BilledQuantity"
	ciiLineAmount = "SpecifiedLineTradeSettlement/SpecifiedTradeSettlementLineMonetarySummation/LineTotalAmount"
)

var ciiRules = func() fieldRules {
	types := map[string]*dataType{"Indicator": booleanType, ciiDate: {"a date such as 20260131", isStamp}}
	for name := range strings.FieldsSeq(`LineTotalAmount ChargeTotalAmount AllowanceTotalAmount TaxBasisTotalAmount
		TaxTotalAmount RoundingAmount GrandTotalAmount TotalPrepaidAmount DuePayableAmount ChargeAmount ActualAmount
		BasisAmount CalculatedAmount BilledQuantity BasisQuantity RateApplicablePercent CalculationPercent`) {
		types[name] = decimalType
	}
	return fieldRules{id: ciiID, required: []string{ciiID, ciiDate, ciiTotals}, types: types}
}()

var ciiVocabulary = vocabulary{}.at("", vocabulary{
	ciiDate: factDate, "ExchangedDocument/TypeCode": factTypeCode, "ExchangedDocument/IncludedNote/Content": factNote,
	ciiSettlement + "/InvoiceCurrencyCode": factCurrency,
}).at("SupplyChainTradeTransaction/ApplicableHeaderTradeAgreement", vocabulary{
	"SellerTradeParty/Name": factSeller, "BuyerTradeParty/Name": factBuyer,
	"BuyerOrderReferencedDocument/IssuerAssignedID": factOrder,
}).at(ciiTotals, vocabulary{
	"TaxBasisTotalAmount": factNet, "TaxTotalAmount": factTax, "GrandTotalAmount": factTotal, "DuePayableAmount": factPayable,
}).at(ciiLine, vocabulary{
	"": factLine, "AssociatedDocumentLineDocument/LineID": factLineNumber, "SpecifiedTradeProduct/Name": factItem,
	ciiQuantity: factQuantity, ciiPrice + "/ChargeAmount": factPrice, ciiLineAmount: factAmount,
})

// ciiNames are CII's names for what the rules about totals know by those of UBL.
var ciiNames = map[string]string{
	"LineExtensionAmount": "LineTotalAmount", "TaxExclusiveAmount": "TaxBasisTotalAmount",
	"TaxInclusiveAmount": "GrandTotalAmount", "PayableAmount": "DuePayableAmount",
	"DocumentCurrencyCode": "InvoiceCurrencyCode", "TaxTotal/TaxAmount": "TaxTotalAmount",
}

// ciiContent is the text of a base-valid Cross Industry Invoice.
type ciiContent string

func (c ciiContent) text() string                      { return string(c) }
func (ciiContent) amends() bool                        { return false }
func (ciiContent) references(func(string, place) bool) {}

func (c ciiContent) validate(findings *report, sets []RuleSet) []RuleSet {
	r := &ciiReader{eval: newEvaluator(findings, invoice, sets)}
	if len(r.eval.rules) == 0 {
		return nil
	}
	s, _ := xmlscan.Open(string(c))
	r.walker = walker{Scanner: s, visit: r.element}
	r.descend()
	// An invoice without tax need not state its total.
	if sum := &r.eval.sum; !r.statesTax {
		sum.taxTotals = 1
		r.taxes.at, r.taxes.amount.present = sum.totals.at, true
		r.eval.taxTotal(&r.taxes)
	}
	return r.eval.summary()
}

// A ciiReader passes the figures of a Cross Industry Invoice to an evaluator.
type ciiReader struct {
	walker
	eval      *evaluator
	line      line
	taxes     taxTotal // has the sum of the taxes by rate
	statesTax bool
}

func (r *ciiReader) element(el xmlscan.Element) {
	sum := &r.eval.sum
	switch string(r.path) {
	case ciiLine:
		r.line = line{at: place{r.Path(), el.Offset}}
		r.descend()
		r.eval.line(&r.line)
	case ciiLine + "/" + ciiPrice:
		r.figures(map[string]*figure{"ChargeAmount": &r.line.price, "BasisQuantity": &r.line.baseQuantity})
	case ciiLine + "/" + ciiQuantity:
		r.eval.readFigure(r.Scanner, el, decimalType, &r.line.quantity)
	case ciiLine + "/" + ciiLineAmount:
		r.eval.readFigure(r.Scanner, el, decimalType, &r.line.amount)
		r.line.at = childPlace(r.Scanner, el)
	case ciiLine + "/SpecifiedLineTradeSettlement/SpecifiedTradeAllowanceCharge":
		r.adjustment(el, &r.line.adjustments)
	case ciiSettlement + "/SpecifiedTradeAllowanceCharge":
		r.adjustment(el, &sum.adjustments)
	case ciiSettlement + "/InvoiceCurrencyCode":
		r.eval.readOnce(r.Scanner, el, &sum.currency)
	case ciiSettlement + "/ApplicableTradeTax":
		sub := taxSubtotal{at: place{r.Path() + "/CalculatedAmount", el.Offset}}
		r.figures(map[string]*figure{"CalculatedAmount": &sub.amount, "BasisAmount": &sub.taxable,
			"RateApplicablePercent": &sub.rate})
		r.eval.taxSubtotal(&sub)
		r.taxes.subtotals, r.taxes.hasSubtotals = r.taxes.subtotals.plus(sub.amount.decimal), true
	case ciiTotals:
		r.totals(el, &sum.totals)
	default:
		r.descend()
	}
}

func (r *ciiReader) figures(byName map[string]*figure) {
	for el := range r.Children() {
		if f := byName[el.Local]; f != nil {
			r.eval.readFigure(r.Scanner, el, decimalType, f)
		}
	}
}

func (r *ciiReader) adjustment(el xmlscan.Element, sums *adjustments) {
	var amount figure
	var indicator string
	for field := range r.Children() {
		switch field.Local {
		case "ChargeIndicator":
			for value := range r.Children() {
				r.eval.readOnce(r.Scanner, value, &indicator)
			}
		case "ActualAmount":
			r.eval.readFigure(r.Scanner, field, decimalType, &amount)
		}
	}
	r.eval.adjust(sums, indicator, amount, childPlace(r.Scanner, el))
}

func (r *ciiReader) totals(el xmlscan.Element, t *totals) {
	t.at, t.linesName, t.names = place{r.Path(), el.Offset}, "LineTotalAmount", ciiNames
	byName := map[string]*figure{
		"LineTotalAmount": &t.lines, "AllowanceTotalAmount": &t.allowances, "ChargeTotalAmount": &t.charges,
		"TaxBasisTotalAmount": &t.taxExclusive, "GrandTotalAmount": &t.taxInclusive, "TotalPrepaidAmount": &t.prepaid,
		"RoundingAmount": &t.rounding, "DuePayableAmount": &t.payable,
	}
	for field := range r.Children() {
		if f := byName[field.Local]; f != nil {
			r.eval.readFigure(r.Scanner, field, decimalType, f)
		} else if field.Local == "TaxTotalAmount" {
			r.taxTotal(field)
		}
	}
}

// taxTotal skips the total in a second currency, which has no taxes by rate of its own.
func (r *ciiReader) taxTotal(el xmlscan.Element) {
	sum, tax := &r.eval.sum, r.taxes
	r.statesTax = true
	if cmp.Or(r.Attribute("currencyID"), sum.currency) != sum.currency {
		return
	}
	r.eval.readFigure(r.Scanner, el, decimalType, &tax.amount)
	tax.at = childPlace(r.Scanner, el)
	r.eval.taxTotal(&tax)
	sum.tax = tax.amount.decimal
	sum.taxTotals++
}

package pip

import (
	"slices"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

// A generation holds the element paths of one of RosettaNet's two formats: the older DTDs, or the XML schemas of V11.
type generation struct {
	id, answers string // the paths of the document's own id, and of its request's
	header      string // the optional element that holds the id, or "" if every document has an id
	types       map[string]*dataType
	// amount and currency are the children of an element that holds money.
	amount, currency string
	roles            map[string]role // by path
}

// A role says which figure an element holds, for the rules about amounts.
type role int

const (
	roleLine role = iota + 1
	roleQuantity
	rolePrice
	roleConfirmedPrice // the seller's, where it differs from the requested one
	roleLineAmount
	roleTotal
)

var dtdGeneration = &generation{
	id:      "thisDocumentIdentifier/ProprietaryDocumentIdentifier",
	answers: "requestingDocumentIdentifier/ProprietaryDocumentIdentifier",
	types: map[string]*dataType{
		"MonetaryAmount": numberType, "ProductQuantity": numberType,
		"DateStamp": stampType, "DateTimeStamp": stampType,
	},
	amount: "MonetaryAmount", currency: "GlobalCurrencyCode",
	roles: map[string]role{
		"PurchaseOrder/ProductLineItem": roleLine,
		"PurchaseOrder/ProductLineItem/OrderQuantity/requestedQuantity/ProductQuantity": roleQuantity,
		"PurchaseOrder/ProductLineItem/requestedUnitPrice/FinancialAmount":              rolePrice,
		"PurchaseOrder/ProductLineItem/unitPrice/FinancialAmount":                       roleConfirmedPrice,
		"PurchaseOrder/ProductLineItem/totalLineItemAmount/FinancialAmount":             roleLineAmount,
		"PurchaseOrder/ServiceLineItem":                                                 roleLine,
		"PurchaseOrder/ServiceLineItem/totalLineItemAmount/FinancialAmount":             roleLineAmount,
		"PurchaseOrder/totalAmount/FinancialAmount":                                     roleTotal,

		"Invoice/InvoiceLineItem": roleLine,
		"Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder/ProductLineItem/ProductQuantity":           roleQuantity,
		"Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder/ProductLineItem/unitPrice/FinancialAmount": rolePrice,
		"Invoice/InvoiceLineItem/totalLineItemAmount/FinancialAmount":                                 roleLineAmount,
		"Invoice/totalInvoiceAmount/FinancialAmount":                                                  roleTotal,
	},
}

var v11Generation = &generation{
	header:  "DocumentHeader",
	id:      "DocumentHeader/DocumentInformation/DocumentIdentification/Identifier",
	answers: "DocumentHeader/CorrelationInformation/RequestingDocumentInformation/RequestingDocumentInstanceIdentifier",
	types: map[string]*dataType{
		"Amount": numberType, "ProductQuantity": numberType, "RequestedQuantity": numberType,
		"Creation": dateTimeType,
	},
	amount: "Amount", currency: "Currency",
	roles: map[string]role{
		"PurchaseOrder/OrderLineItem/ProductLineItem":                                     roleLine,
		"PurchaseOrder/OrderLineItem/ProductLineItem/OrderQuantity/RequestedQuantity":     roleQuantity,
		"PurchaseOrder/OrderLineItem/ProductLineItem/RequestedUnitPrice/FinancialAmount":  rolePrice,
		"PurchaseOrder/OrderLineItem/ProductLineItem/UnitPrice/FinancialAmount":           roleConfirmedPrice,
		"PurchaseOrder/OrderLineItem/ProductLineItem/TotalLineItemAmount/FinancialAmount": roleLineAmount,
		"PurchaseOrder/OrderLineItem/ServiceLineItem":                                     roleLine,
		"PurchaseOrder/OrderLineItem/ServiceLineItem/TotalLineItemAmount/FinancialAmount": roleLineAmount,
		"PurchaseOrder/OrderLineItem/ServiceLineItemByOption":                             roleLine,
		"PurchaseOrder/TotalAmount/FinancialAmount":                                       roleTotal,

		"Invoice/InvoiceLineItem": roleLine,
		"Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder/ProductLineItem/ProductQuantity": roleQuantity,
		"Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder/ProductLineItem/UnitPrice":       rolePrice,
		"Invoice/InvoiceLineItem/TotalLineItemAmount/FinancialAmount":                       roleLineAmount,
		"Invoice/TotalInvoiceAmount/FinancialAmount":                                        roleTotal,
	},
}

// rosettaNet performs base validation of the elements below root, which s has just entered.
func (c *checker) rosettaNet(s *xmlscan.Scanner, root xmlscan.Element, required []string) *Document {
	g, v := v11Generation, v11Vocabulary
	if root.Space == "" {
		g, v = dtdGeneration, dtdVocabulary
	}
	rules := fieldRules{id: g.id, required: slices.Concat([]string{g.id}, required), types: g.types}
	if !slices.Contains(required, g.id) {
		rules.header = g.header
	}
	id := c.fields(s, root, rules)
	return &Document{id: id, content: rosettaNetContent{g, c.text}, source: &xmlSource{c.text, v}}
}

// rosettaNetContent is a base-valid RosettaNet document.
type rosettaNetContent struct {
	*generation
	source string
}

func (c rosettaNetContent) text() string { return c.source }

// amends is false, since a RosettaNet response always refers to the very document that it answers.
func (rosettaNetContent) amends() bool { return false }

func (c rosettaNetContent) references(yield func(string, place) bool) {
	s, _ := xmlscan.Open(c.source)
	w, more := &walker{Scanner: s}, true
	w.visit = func(el xmlscan.Element) {
		if len(w.path) < len(c.answers) {
			w.descend()
		} else if more && string(w.path) == c.answers {
			id, _ := s.Text()
			if id != "" {
				more = yield(id, childPlace(s, el))
			}
		}
	}
	w.descend()
}

func (c rosettaNetContent) validate(findings *report, sets []RuleSet) []RuleSet {
	r := &rosettaNetReader{generation: c.generation, eval: newEvaluator(findings, rosettaNetDocument, sets)}
	if len(r.eval.rules) == 0 {
		return nil
	}
	s, _ := xmlscan.Open(c.source)
	r.walker = walker{Scanner: s, visit: r.element}
	r.descend()
	return r.eval.summary()
}

// A rosettaNetReader passes the figures of a RosettaNet document to an evaluator.
type rosettaNetReader struct {
	walker
	*generation
	eval *evaluator

	line           line // the one being read
	confirmedPrice figure
}

func (r *rosettaNetReader) element(el xmlscan.Element) {
	switch r.roles[string(r.path)] {
	case roleLine:
		r.readLine()
	case roleQuantity:
		r.eval.readFigure(r.Scanner, el, numberType, &r.line.quantity)
	case rolePrice:
		r.money(&r.line.price)
	case roleConfirmedPrice:
		r.money(&r.confirmedPrice)
	case roleLineAmount:
		path := r.Path() + "/" + r.amount
		r.money(&r.line.amount)
		r.line.at = place{path, r.line.amount.offset}
	case roleTotal:
		t := &r.eval.sum.totals
		t.at, t.linesName = place{r.Path(), el.Offset}, r.amount
		r.money(&t.lines)
	default:
		r.descend()
	}
}

func (r *rosettaNetReader) readLine() {
	r.line, r.confirmedPrice = line{}, figure{}
	r.descend()
	if r.confirmedPrice.present {
		r.line.price = r.confirmedPrice
	}
	r.line.currency = r.eval.sum.firstCurrency
	r.eval.line(&r.line)
}

func (r *rosettaNetReader) money(f *figure) {
	for el := range r.Children() {
		switch el.Local {
		case r.amount:
			r.eval.readFigure(r.Scanner, el, numberType, f)
		case r.currency:
			code, _ := r.Text()
			r.eval.currency(r.Scanner, el, code)
		}
	}
}

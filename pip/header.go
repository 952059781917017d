package pip

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// A Kind is a document's business meaning, whatever its format. A PIP's definition may name further kinds.
type Kind string

// The kinds of an order's life.
const (
	Order             Kind = "order"
	OrderResponse     Kind = "order-response"
	OrderChange       Kind = "order-change"
	OrderCancellation Kind = "order-cancellation"
	DespatchAdvice    Kind = "despatch-advice"
	ReceiptAdvice     Kind = "receipt-advice"
	Invoice           Kind = "invoice"
	CreditNote        Kind = "credit-note"
	RemittanceAdvice  Kind = "remittance-advice"
)

// Title is the kind as people write it, such as "Credit note".
func (k Kind) Title() string {
	if k == "" {
		return "Document"
	}
	return strings.ToUpper(string(k[:1])) + strings.ReplaceAll(string(k[1:]), "-", " ")
}

// Bills reports whether a document of this kind changes what a party owes, so that a duplicate costs money.
func (k Kind) Bills() bool { return k == Invoice || k == CreditNote }

var kindSyntax = regexp.MustCompile(`^[a-z][a-z0-9-]{0,39}$`)

// ParseKind reads a kind as it is stored or as its title.
func ParseKind(s string) (Kind, error) {
	kind := strings.Join(strings.Fields(strings.ToLower(s)), "-")
	if !kindSyntax.MatchString(kind) {
		return "", fmt.Errorf(`%s is not a kind of document: use up to 40 of a-z, 0-9 and "-", such as credit-note`, quote(s))
	}
	return Kind(kind), nil
}

// typeKinds gives the kinds of the document types that mean the same in every PIP. The keys have only letters and digits.
var typeKinds = map[string]Kind{
	"order": Order, "orderresponse": OrderResponse, "orderchange": OrderChange, "ordercancellation": OrderCancellation,
	"despatchadvice": DespatchAdvice, "receiptadvice": ReceiptAdvice, "invoice": Invoice, "creditnote": CreditNote,
	"remittanceadvice": RemittanceAdvice, "crossindustryinvoice": Invoice,
	"850": Order, "855": OrderResponse, "860": OrderChange, "865": OrderResponse, "856": DespatchAdvice, "810": Invoice,
	"820": RemittanceAdvice, "861": ReceiptAdvice,
	"orders": Order, "ordrsp": OrderResponse, "ordchg": OrderChange, "desadv": DespatchAdvice, "invoic": Invoice,
	"remadv": RemittanceAdvice, "recadv": ReceiptAdvice,
}

var dropSeparators = strings.NewReplacer("-", "", "_", "", " ", "")

func kindOfType(name string) Kind { return typeKinds[dropSeparators.Replace(strings.ToLower(name))] }

// creditCodes are the codes of UNTDID 1001 with which EN 16931 marks a credit note.
var creditCodes = strings.Fields("81 83 261 262 296 308 381 396 420 458 532")

// Kind is that of the documents that a direction usually has, or "" if the definition gives no clue.
func (p *PIP) Kind(d Direction) Kind {
	a := p.action(d)
	if a == nil {
		return ""
	}
	kind := a.kind
	for _, r := range a.roots {
		kind = cmp.Or(kind, kindOfType(r.name))
	}
	for _, t := range a.edi {
		kind = cmp.Or(kind, t.kind)
	}
	return kind
}

// A Header is what a document says of itself. Whatever it does not state is empty.
type Header struct {
	Kind Kind `json:"kind,omitempty"`
	// Type is the document's name in its own format, such as CreditNote, 850 or ORDERS.
	Type string `json:"type,omitempty"`
	// Number is its own business number. A change or a response that has none takes that of its order.
	Number string `json:"number,omitempty"`
	// Date is the day of issue, as in 2026-01-31.
	Date string `json:"date,omitempty"`
	// Sequence tells apart the changes, responses or releases that share a number. If a change or a response states
	// none, it follows from its text.
	Sequence string `json:"sequence,omitempty"`
	// RefersTo is the number of the order that it belongs to. AlsoRefersTo has up to 32 further ones.
	RefersTo     string   `json:"refers_to,omitempty"`
	AlsoRefersTo []string `json:"also_refers_to,omitempty"`
	// Total includes tax, and Payable is what is left of it to pay. Both are decimals as they are written.
	Total    string `json:"total,omitempty"`
	Payable  string `json:"payable,omitempty"`
	Currency string `json:"currency,omitempty"`
}

// Header reads the document's header. That of opaque bytes has only the PIP's kind.
func (d *Document) Header() Header { return d.describe(0).Header }

// day returns the date at the start of a date or an instant, in ISO 8601's basic or extended form, or "".
func day(s string) string {
	layout := "20060102"
	if len(s) > 4 && s[4] == '-' {
		layout = time.DateOnly
	}
	t, err := time.Parse(layout, s[:min(len(s), len(layout))])
	if err != nil {
		return ""
	}
	return t.Format(time.DateOnly)
}

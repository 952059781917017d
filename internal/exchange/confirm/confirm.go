// Package confirm writes the response that accepts an order as it is, for a supplier that has no program to write one.
package confirm

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/pip"
)

// ErrUnknownForm means that no confirmation can be written for a request.
var ErrUnknownForm = errors.New("only an order in UBL, X12, EDIFACT or JSON can be confirmed as it is: send a response of your " +
	"own")

// Possible reports whether [Order] knows a request's form, by its header.
func Possible(h pip.Header) bool {
	return h.Kind == pip.Order && slices.Contains([]string{"Order", "850", "ORDERS", ""}, h.Type)
}

// Order returns the confirmation of an order, in the order's own format. The same arguments give the same bytes.
func Order(ctx context.Context, p *pip.PIP, order []byte, id string, day time.Time) ([]byte, error) {
	document, err := p.Check(ctx, pip.Request, order)
	if err != nil {
		return nil, err
	}
	o, day := document.Overview(), day.UTC()
	switch format := pip.Extension(order); {
	case !Possible(o.Header):
	case format == "json":
		number := cmp.Or(o.Number, id)
		return json.Marshal(map[string]string{"id": number, "order": number, "status": "accepted"}, json.Deterministic(true))
	case o.Type == "Order":
		return fmt.Appendf(nil, ublResponse, escape(o.Number), day.Format(time.DateOnly), escape(o.Seller), escape(o.Buyer)), nil
	case format == "edi":
		return confirmEDI(order, o.Number, day)
	}
	return nil, ErrUnknownForm
}

func confirmEDI(order []byte, number string, day time.Time) ([]byte, error) {
	decoded, err := charset.Decode(order)
	if err != nil {
		return nil, err
	}
	marked, _ := charset.Sniff(order)
	file, _ := edi.Read(decoded, marked != nil) // it has passed base validation
	d := edi.Only(file)
	if d == nil {
		return nil, ErrUnknownForm
	}
	// The answer declares the order's character set, and ASCII is the same in all of them.
	answer := d.Confirmation(number, day)
	if strings.ContainsFunc(answer, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return nil, ErrUnknownForm
	}
	return []byte(answer), nil
}

func escape(s string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(s)) // a builder does not fail
	return b.String()
}

const ublResponse = `<?xml version="1.0" encoding="UTF-8"?>
<OrderResponse xmlns="urn:oasis:names:specification:ubl:schema:xsd:OrderResponse-2"
  xmlns:cac="urn:oasis:names:specification:ubl:schema:xsd:CommonAggregateComponents-2"
  xmlns:cbc="urn:oasis:names:specification:ubl:schema:xsd:CommonBasicComponents-2">
  <cbc:ID>%[1]s</cbc:ID>
  <cbc:IssueDate>%[2]s</cbc:IssueDate>
  <cbc:OrderResponseCode>AP</cbc:OrderResponseCode>
  <cac:OrderReference><cbc:ID>%[1]s</cbc:ID></cac:OrderReference>
  <cac:SellerSupplierParty><cac:Party><cac:PartyName><cbc:Name>%[3]s</cbc:Name></cac:PartyName></cac:Party>
  </cac:SellerSupplierParty>
  <cac:BuyerCustomerParty><cac:Party><cac:PartyName><cbc:Name>%[4]s</cbc:Name></cac:PartyName></cac:Party>
  </cac:BuyerCustomerParty>
</OrderResponse>
`

package pip

var ublVocabulary = vocabulary{}.at("", vocabulary{
	"IssueDate": factDate, "InvoiceTypeCode": factTypeCode, "SequenceNumberID": factSequence, "OrderReference/ID": factOrder,
	"DocumentCurrencyCode": factCurrency, "Note": factNote, "CancellationNote": factNote, "TaxTotal/TaxAmount": factTax,
	"TotalPaymentAmount": factTotal, "DocumentResponse/DocumentReference/ID": factOrder,
	"DocumentResponse/Response/Description": factNote,
}).at("LegalMonetaryTotal AnticipatedMonetaryTotal QuotedMonetaryTotal", vocabulary{
	"TaxExclusiveAmount": factNet, "TaxInclusiveAmount": factTotal, "PayableAmount": factPayable,
}).at("AccountingSupplierParty SellerSupplierParty DespatchSupplierParty", vocabulary{
	"Party/PartyName/Name": factSeller, "Party/PartyLegalEntity/RegistrationName": factSeller,
}).at("AccountingCustomerParty BuyerCustomerParty DeliveryCustomerParty", vocabulary{
	"Party/PartyName/Name": factBuyer, "Party/PartyLegalEntity/RegistrationName": factBuyer,
}).at("InvoiceLine CreditNoteLine DespatchLine ReceiptLine OrderLine/LineItem QuotationLine/LineItem "+
	"RequestForQuotationLine/LineItem", vocabulary{
	"": factLine, "ID": factLineNumber, "Item/Name": factItem, "Item/Description": factItemID,
	"Item/SellersItemIdentification/ID": factItemID, "Price/PriceAmount": factPrice, "LineExtensionAmount": factAmount,
	"Quantity": factQuantity, "InvoicedQuantity": factQuantity, "CreditedQuantity": factQuantity,
	"DeliveredQuantity": factQuantity, "ReceivedQuantity": factQuantity, "OrderLineReference/OrderReference/ID": factOrder,
})

// vocabulary returns the facts of a generation: those that the rules about amounts know, and some more.
func (g *generation) vocabulary(more vocabulary) vocabulary {
	v := vocabulary{}.at("", more)
	for path, r := range g.roles {
		switch r {
		case roleLine:
			v.at(path, vocabulary{"": factLine, "LineNumber": factLineNumber})
		case roleQuantity:
			v.at(path, vocabulary{"": factQuantity})
		case rolePrice, roleConfirmedPrice:
			v.at(path, vocabulary{g.amount: factPrice})
		case roleLineAmount:
			v.at(path, vocabulary{g.amount: factAmount})
		case roleTotal:
			v.at(path, vocabulary{g.amount: factTotal, g.currency: factCurrency})
		}
	}
	return v
}

var dtdVocabulary = dtdGeneration.vocabulary(vocabulary{
	"thisDocumentGenerationDateTime/DateTimeStamp": factDate,
}).at("PurchaseOrder PurchaseOrderCancellation", vocabulary{
	"purchaseOrderIdentifier/ProprietaryDocumentIdentifier": factOrder,
}).at("PurchaseOrder Invoice Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder", vocabulary{
	"DocumentReference": factOrder,
}).at("PurchaseOrder/ProductLineItem Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder/ProductLineItem", vocabulary{
	"ProductIdentification/GlobalProductIdentifier": factItem, "GlobalProductUnitOfMeasureCode": factUnit,
})

var v11Vocabulary = v11Generation.vocabulary(vocabulary{
	"DocumentHeader/DocumentInformation/Creation": factDate,
}).at("PurchaseOrder Invoice Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder", vocabulary{
	"BusinessDocumentReference": factOrder,
}).at("PurchaseOrder/OrderLineItem/ProductLineItem Invoice/InvoiceLineItem/OrderStatus/PurchaseOrder/ProductLineItem", vocabulary{
	"ProductIdentification/ProductName": factItem, "ProductIdentification/GTIN": factItem, "UnitOfMeasure": factUnit,
})

// jsonMembers are the members of a JSON document's outermost object that state facts.
var jsonMembers = map[string]fact{
	"type": factType, "date": factDate, "sequence": factSequence, "order": factOrder, "total": factTotal,
	"currency": factCurrency, "seller": factSeller, "buyer": factBuyer, "note": factNote,
}

// A factList is the source of a document whose facts were noted during its base validation.
type factList [factCount]string

func (l *factList) facts(take func(fact, string), _ bool) {
	for f, value := range l[:factLine] {
		take(fact(f), value)
	}
}

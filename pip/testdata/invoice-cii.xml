<?xml version="1.0" encoding="UTF-8"?>
<rsm:CrossIndustryInvoice xmlns:rsm="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"
    xmlns="urn:un:unece:uncefact:data:standard:ReusableAggregateBusinessInformationEntity:100"
    xmlns:udt="urn:un:unece:uncefact:data:standard:UnqualifiedDataType:100">
  <rsm:ExchangedDocument>
    <ID>R-7</ID><TypeCode>380</TypeCode>
    <IssueDateTime><udt:DateTimeString format="102">20260305</udt:DateTimeString></IssueDateTime>
  </rsm:ExchangedDocument>
  <rsm:SupplyChainTradeTransaction>
    <IncludedSupplyChainTradeLineItem>
      <AssociatedDocumentLineDocument><LineID>1</LineID></AssociatedDocumentLineDocument>
      <SpecifiedTradeProduct><Name>Washer</Name></SpecifiedTradeProduct>
      <SpecifiedLineTradeAgreement>
        <GrossPriceProductTradePrice><ChargeAmount>60</ChargeAmount></GrossPriceProductTradePrice>
        <NetPriceProductTradePrice><ChargeAmount>55</ChargeAmount><BasisQuantity>10</BasisQuantity></NetPriceProductTradePrice>
      </SpecifiedLineTradeAgreement>
      <SpecifiedLineTradeDelivery><BilledQuantity unitCode="C62">20</BilledQuantity></SpecifiedLineTradeDelivery>
      <SpecifiedLineTradeSettlement>
        <SpecifiedTradeAllowanceCharge>
          <ChargeIndicator><udt:Indicator>false</udt:Indicator></ChargeIndicator><ActualAmount>6</ActualAmount>
        </SpecifiedTradeAllowanceCharge>
        <SpecifiedTradeSettlementLineMonetarySummation><LineTotalAmount>104</LineTotalAmount></SpecifiedTradeSettlementLineMonetarySummation>
      </SpecifiedLineTradeSettlement>
    </IncludedSupplyChainTradeLineItem>
    <ApplicableHeaderTradeAgreement>
      <SellerTradeParty><Name>Example Tools</Name></SellerTradeParty>
      <BuyerTradeParty><Name>Sample Works</Name></BuyerTradeParty>
      <BuyerOrderReferencedDocument><IssuerAssignedID>PO-1</IssuerAssignedID></BuyerOrderReferencedDocument>
    </ApplicableHeaderTradeAgreement>
    <ApplicableHeaderTradeSettlement>
      <InvoiceCurrencyCode>EUR</InvoiceCurrencyCode>
      <ApplicableTradeTax>
        <CalculatedAmount>19.0</CalculatedAmount><BasisAmount>100.0</BasisAmount><RateApplicablePercent>19</RateApplicablePercent>
      </ApplicableTradeTax>
      <SpecifiedTradeAllowanceCharge>
        <ChargeIndicator><udt:Indicator>true</udt:Indicator></ChargeIndicator><ActualAmount>1</ActualAmount>
      </SpecifiedTradeAllowanceCharge>
      <SpecifiedTradeAllowanceCharge>
        <ChargeIndicator><udt:Indicator>false</udt:Indicator></ChargeIndicator><ActualAmount>5</ActualAmount>
      </SpecifiedTradeAllowanceCharge>
      <SpecifiedTradeSettlementHeaderMonetarySummation>
        <LineTotalAmount>104.00</LineTotalAmount>
        <ChargeTotalAmount>1.00</ChargeTotalAmount>
        <AllowanceTotalAmount>5.00</AllowanceTotalAmount>
        <TaxBasisTotalAmount>100.00</TaxBasisTotalAmount>
        <TaxTotalAmount currencyID="EUR">19.00</TaxTotalAmount>
        <TaxTotalAmount currencyID="SEK">210.00</TaxTotalAmount>
        <GrandTotalAmount>119.00</GrandTotalAmount>
        <TotalPrepaidAmount>50.00</TotalPrepaidAmount>
        <DuePayableAmount>69.00</DuePayableAmount>
      </SpecifiedTradeSettlementHeaderMonetarySummation>
    </ApplicableHeaderTradeSettlement>
  </rsm:SupplyChainTradeTransaction>
</rsm:CrossIndustryInvoice>

<!-- Rules for tests, in the form that a compiled Schematron has. -->
<xsl:stylesheet version="2.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:xs="http://www.w3.org/2001/XMLSchema"
    xmlns:svrl="http://purl.oclc.org/dsdl/svrl">
  <xsl:template match="/">
    <svrl:schematron-output><xsl:apply-templates select="*:Invoice"/></svrl:schematron-output>
  </xsl:template>
  <xsl:template match="*:Invoice">
    <svrl:fired-rule context="Invoice"/>
    <xsl:if test="not(*:DocumentCurrencyCode = document('currencies.xml')//code)">
      <svrl:failed-assert id="d1e7" flag="fatal" location="/*:Invoice[namespace-uri()='{namespace-uri()}'][1]">
        <svrl:text>[T-01]-An invoice shall have
          a <svrl:emph>known</svrl:emph> currency.</svrl:text>
      </svrl:failed-assert>
    </xsl:if>
    <xsl:if test="not(*:Note)">
      <svrl:failed-assert id="T-02" flag="warning"><svrl:text>An invoice should have a note.</svrl:text></svrl:failed-assert>
    </xsl:if>
    <!-- These trust the document too far. -->
    <xsl:value-of select="*:UUID/document(string(.)), *:BuyerReference/unparsed-text(.), *:AccountingCost/xs:decimal(.)"/>
    <xsl:for-each select="*:CustomizationID"><xsl:value-of select="parse-xml(.)"/></xsl:for-each>
  </xsl:template>
</xsl:stylesheet>

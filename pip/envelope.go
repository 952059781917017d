package pip

import (
	"fmt"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

const envelopeNamespace = "http://www.unece.org/cefact/namespaces/StandardBusinessDocumentHeader"

func isEnvelope(root xmlscan.Element) bool {
	return root.Space == envelopeNamespace && root.Local == "StandardBusinessDocument"
}

// unwrap returns the document in a Standard Business Document, whose root s has just entered. It is "" after a finding.
func (c *checker) unwrap(s *xmlscan.Scanner, root xmlscan.Element) (content string) {
	count := 0
	for el := range s.Children() {
		if el.Space == envelopeNamespace && el.Local == "StandardBusinessDocumentHeader" {
			continue
		}
		count++
		if count == 1 {
			content = s.Detach()
		}
	}
	if !c.wellFormed(s) {
		return ""
	} else if count != 1 {
		c.add(ruleRequired, place{"/" + root.Local, root.Offset}, "one document after the envelope's header", fmt.Sprint(count))
		return ""
	}
	return content
}

package pip

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/base/edi"
)

// edifactContent is a message of an accepted type.
type edifactContent struct{ ediSource }

// edifactLayouts are the formats of a DTM that start with a day. An absent format is taken for 102.
var edifactLayouts = func() map[string]string {
	layouts := map[string]string{"2": "020106", "3": "010206", "4": "02012006", "": "20060102"}
	for layout, formats := range map[string]string{"060102": "101 201 202 301 302", "20060102": "102 203 204 205 303 304"} {
		for format := range strings.FieldsSeq(formats) {
			layouts[format] = layout
		}
	}
	return layouts
}()

// edifactDate returns "" for a DTM that has no valid day.
func edifactDate(dtm edi.Segment) string {
	value, layout := dtm.Component(1, 2), edifactLayouts[dtm.Component(1, 3)]
	t, err := time.Parse(layout, value[:min(len(value), len(layout))])
	if err != nil || layout == "" {
		return ""
	}
	return t.Format(time.DateOnly)
}

func (c *checker) edifact(doc *Document, content edifactContent) {
	var bgm edi.Segment
	for s := range content.Segments {
		switch {
		case s.Tag == "BGM" && bgm.Tag == "":
			bgm, doc.id = s, s.Value(2)
		case s.Tag == "BGM":
			c.add(ruleOnce, placeIn(s, 0), "one BGM", "a second")
		case s.Tag == "DTM" && s.Value(1) == "137" && edifactDate(s) == "" && edifactLayouts[s.Component(1, 3)] != "":
			c.add(ruleDataType, placeIn(s, 1), "a date such as 137:20260131:102", quote(s.Raw(1)))
		}
		if s.Tag != "BGM" && s.Tag != "DTM" && bgm.Tag != "" {
			break
		}
	}
	if doc.id == "" && content.needsSequence() {
		for s := range content.Segments {
			if doc.orderID = orderIn(s); doc.orderID != "" {
				break
			}
		}
	}
	switch {
	case bgm.Tag == "":
		c.add(ruleRequired, placeIn(content.Header(), 0), "the document's number in BGM element 2", "no BGM")
	case doc.number() == "":
		c.add(ruleRequired, placeIn(bgm, 2), "the document's number", "none")
	}
}

func orderIn(s edi.Segment) string {
	if s.Tag == "RFF" && s.Value(1) == "ON" {
		return s.Component(1, 2)
	}
	return ""
}

func (c edifactContent) references(yield func(string, place) bool) {
	for s := range c.Segments {
		if order := orderIn(s); order != "" && !yield(order, placeIn(s, 1)) {
			return
		}
	}
}

var (
	edifactParties = map[string]fact{"SU": factSeller, "SE": factSeller, "PE": factSeller, "BY": factBuyer, "PR": factBuyer}
	// edifactTotals are the amounts of the summary, by their qualifiers.
	edifactTotals = map[string]fact{
		"77": factTotal, "86": factTotal, "39": factTotal, "12": factTotal, "9": factPayable, "125": factNet, "176": factTax,
		"124": factTax,
	}
	// lineQuantities are the qualifiers of what is invoiced, ordered, despatched and to be delivered, the best first.
	lineQuantities = []string{"47", "21", "12", "113", "1"}
)

func isLineAmount(moa edi.Segment) bool { return moa.Value(1) == "203" || moa.Value(1) == "66" }

func (c edifactContent) facts(take func(fact, string), lines bool) {
	take(factType, c.name)
	number := func(s edi.Segment) string { return strings.Replace(s.Component(1, 2), ",", ".", 1) }
	inSummary, revises, ownNumber, order := false, false, "", ""
	for s := range c.Segments {
		switch {
		case s.Tag == "BGM":
			ownNumber, revises = s.Value(2), c.revises(s.Value(3)) && !c.needsSequence()
			take(factTypeCode, s.Value(1))
		case s.Tag == "DTM" && s.Value(1) == "137":
			take(factDate, edifactDate(s))
		case s.Tag == "RFF":
			order = cmp.Or(order, orderIn(s))
			take(factOrder, orderIn(s))
		case s.Tag == "NAD":
			take(edifactParties[s.Value(1)], cmp.Or(s.Value(4), s.Value(3), s.Value(2)))
		case s.Tag == "CUX":
			take(factCurrency, s.Component(1, 2))
		case s.Tag == "UNS":
			inSummary = s.Value(1) == "S"
		case s.Tag == "MOA" && inSummary:
			take(edifactTotals[s.Value(1)], number(s))
		case !lines:
		case s.Tag == "LIN":
			take(factLine, "")
			take(factLineNumber, s.Value(1))
			take(factItemID, s.Value(3))
		case s.Tag == "IMD":
			take(factItem, strings.TrimSpace(s.Component(3, 4)+" "+s.Component(3, 5)))
		case s.Tag == "QTY" && slices.Contains(lineQuantities, s.Value(1)):
			take(factQuantity, number(s))
			take(factUnit, s.Component(1, 3))
		case s.Tag == "PRI":
			take(factPrice, number(s))
		case s.Tag == "MOA" && isLineAmount(s):
			take(factAmount, number(s))
		}
	}
	if c.needsSequence() && cmp.Or(ownNumber, order) == order || revises {
		take(factSequence, sequenceOf(c.Document))
	}
}

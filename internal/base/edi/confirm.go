package edi

import (
	"slices"
	"strconv"
	"time"
)

// Confirmation returns an 855 or an ORDRSP that accepts this order as it is. It reuses the order's control numbers, which are
// as unique among the answers as they are among the orders.
func (d *Document) Confirmation(order string, now time.Time) string {
	numbers := d.Numbers()
	if numbers.Syntax == EDIFACT {
		s, control := d.Group.Interchange.Subject(), composite(numbers.Interchange)
		directory := components(d.Header(), 2)
		w := s.answerUNB(control, now)
		w.segment("UNH", "1", composite(slices.Concat([]string{"ORDRSP"}, directory[1:min(len(directory), 4)])...))
		w.segment("BGM", "231", composite(order), "29")
		w.segment("DTM", composite("137", now.Format("20060102"), "102"))
		w.segment("RFF", composite("ON", order))
		w.segment("UNS", "S")
		w.segment("UNT", strconv.Itoa(w.count+1), "1")
		w.segment("UNZ", "1", control)
		return w.String()
	}
	s := d.Group.Subject(Form997)
	gs, date, ordered := s.Groups[0], now.Format("20060102"), ""
	if gs.value(8) < "004" {
		date = date[2:]
	}
	for segment := range d.Segments {
		if segment.Tag == "BEG" {
			ordered = segment.Value(5)
			break
		}
	}
	w := s.answerISA(numbers.Interchange, now)
	w.segment("GS", "PR", gs.value(3), gs.value(2), date, now.Format("1504"), numbers.Group, "X", gs.value(8))
	w.segment("ST", "855", "0001")
	w.segment("BAK", "00", "AT", order, ordered)
	w.segment("SE", "3", "0001")
	w.segment("GE", "1", numbers.Group)
	w.segment("IEA", "1", numbers.Interchange)
	return w.String()
}

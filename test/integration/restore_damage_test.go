package integration

import (
	"strings"
	"testing"
)

func TestADamagedHistoryGivesAConflictAndNoSecondCopy(t *testing.T) {
	m := newMarket(t, false, "buyer", "seller")
	m.backUp("backup")
	note, end := deal{"buyer", "seller", "3C3", "note"}, deal{"buyer", "seller", "3C3", "end"}
	whole := deal{"buyer", "seller", "3C3", "whole"}
	m.send(note, end, whole)
	m.awaitEnds(note, end, whole)
	m.awaitEmpty("seller/.state/placed")
	m.close("buyer", "seller")
	for _, name := range m.files("seller/.state/history") {
		name = "seller/.state/history/" + name
		var damaged strings.Builder
		for line := range strings.Lines(m.read(name)) {
			if !strings.Contains(line, `"state"`) {
				line = strings.Replace(line, `"id":"note"`, `"id":"nots"`, 1)
			} else if strings.Contains(line, `"id":"end"`) && strings.Contains(line, `"ended"`) {
				line = strings.Replace(line, `"body":"e`, `"body":"d`, 1)
			}
			damaged.WriteString(line)
		}
		m.write(name, damaged.String())
	}
	m.restore("backup")
	m.open("buyer", "seller")
	for _, d := range []deal{note, end} {
		stem := "seller/failed/buyer/3C3/" + d.id + "~conflict."
		m.explains(stem+"reason.txt", "the history is damaged")
		m.holds(stem+"now.request.json", d.request())
	}
	m.awaitEmpty("seller/.state/placed")
	m.holdsOnly("seller/agreed")
}

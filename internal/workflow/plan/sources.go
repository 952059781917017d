package plan

import (
	"cmp"
	"slices"
	"strings"
)

// warnOfOthersEvents finds the waits that a third party could end by using the instance's id. That is likely where other
// parties start the process, since each of them picks its own ids.
func (c *compiler) warnOfOthersEvents(d *Definition) {
	if d.Start == nil {
		return
	}
	remedy := "name the party under source"
	if d.Start.Answer != nil {
		remedy = "add source: =sender, or name another party there"
	}
	byLine := func(a, b *Task) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Name, b.Name))
	}
	for _, t := range slices.SortedFunc(d.Walk, byLine) {
		c.file = t.File
		for _, s := range t.Selectors {
			switch {
			case s.Type == "conversation" && s.Source == nil && !s.tests("source", "initiator", "responder"):
				c.warn(t.Line, "%s can be woken by any party's conversation with the same id: %s", t.Name, remedy)
			case s.Type == "result" && !s.tests("parties", "data.key"):
				c.warn(t.Line, "%s can be woken by any party's agreement with the same id: test event.data.parties under if", t.Name)
			}
		}
	}
}

// tests reports whether the selector's condition names one of these fields.
func (s Selector) tests(fields ...string) bool {
	return s.If != nil && slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(s.If.Source, "."+field) })
}

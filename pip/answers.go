package pip

import "cmp"

// Answers checks that d refers to request by its id, and returns an [*InvalidError] if it refers only to others. It
// returns nil if d refers to no request at all, or if request has no id.
func (d *Document) Answers(request *Document) error {
	if d.content == nil {
		return nil
	}
	r := report{text: d.content.text()}
	d.answers(&r, request)
	return r.err()
}

func (d *Document) answers(r *report, request *Document) {
	names, expected := request.referenceIDs()
	if len(names) == 0 {
		return
	}
	for id := range d.content.references {
		if names[id] {
			return // one response may answer several orders
		}
	}
	for id, at := range d.content.references {
		r.add(ruleAnswers, at, expected, quote(id))
	}
}

// referenceIDs returns the ids by which a response may refer to this request, and describes the usual one for a finding.
func (d *Document) referenceIDs() (names map[string]bool, usual string) {
	names = map[string]bool{}
	if d.content != nil && d.content.amends() {
		for id := range d.content.references {
			names[id] = true
			usual = cmp.Or(usual, "the id of the request's order "+quote(id))
		}
	}
	if d.id != "" {
		names[d.id] = true
		usual = cmp.Or(usual, "the request's id "+quote(d.id))
	}
	return names, usual
}

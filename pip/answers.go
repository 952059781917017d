package pip

// Answers checks that d responds to request. It returns nil, also if d names
// no request or request has no id, or else an [*InvalidError].
func (d *Document) Answers(request *Document) error {
	if d.content == nil {
		return nil
	}
	r := report{text: d.content.text()}
	d.answers(&r, request)
	return r.err()
}

func (d *Document) answers(r *report, request *Document) {
	names, expected := request.names()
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

// names returns the ids by which a response may name this request, and the usual one in words.
func (d *Document) names() (names map[string]bool, usual string) {
	names = map[string]bool{}
	if d.content != nil && d.content.amends() {
		for id := range d.content.references {
			names[id] = true
			if usual == "" {
				usual = "the id of the request's order " + quote(id)
			}
		}
	}
	if d.id != "" {
		names[d.id] = true
		if usual == "" {
			usual = "the request's id " + quote(d.id)
		}
	}
	return names, usual
}

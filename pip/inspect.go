package pip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxFaultyDocuments bounds the documents of one file whose own findings are kept.
const maxFaultyDocuments = 1000

// An Inspection is all that validation has to say of a file.
type Inspection struct {
	// InvalidError has the findings of the whole file. It is valid if there are none.
	InvalidError
	Remarks
	// Documents are those of a type that could be told. Only X12 and EDIFACT have several in a file.
	Documents []Inspected
}

// Inspected is one document of an [Inspection].
type Inspected struct {
	Type   string `json:"type"`
	Number string `json:"number"`
	// Valid is also false for a document in a faulty envelope, whose findings are the file's.
	Valid    bool      `json:"valid"`
	Findings []Finding `json:"findings,omitempty"`
}

// Review combines [PIP.Check], [Document.Validate] and, unless request is nil, [Document.Answers], for a person who
// wants all findings at once. It accepts the same documents as they do, but goes on to content validation even if a
// required field is missing.
func (p *PIP) Review(ctx context.Context, d Direction, body []byte, request *Document, sets ...RuleSet) error {
	c := checker{pip: p, direction: d, action: p.action(d)}
	_, _, err := c.review(ctx, body, request, sets)
	return cmp.Or(err, c.err())
}

// Inspect is [PIP.Review] for a file that may have several documents. An error says nothing about the file.
func (p *PIP) Inspect(ctx context.Context, d Direction, body []byte, request *Document, sets ...RuleSet) (*Inspection, error) {
	c := checker{pip: p, direction: d, action: p.action(d)}
	if err := checkSets(sets...); err != nil {
		return nil, err
	} else if file := c.batch(body); file != nil {
		return c.inspectEach(ctx, file, request, sets)
	}
	doc, remarks, err := c.review(ctx, body, request, sets)
	if invalid, ok := errors.AsType[*InvalidError](err); ok {
		return &Inspection{InvalidError: *invalid}, nil
	} else if err != nil {
		return nil, err
	}
	all := &Inspection{InvalidError: c.invalid, Remarks: remarks}
	if doc != nil {
		entry := Inspected{Type: doc.ediType, Number: doc.number(), Valid: c.err() == nil}
		if entry.Type == "" {
			h := doc.Header()
			entry.Type, entry.Number = cmp.Or(h.Type, string(h.Kind)), h.Number
		}
		all.Documents = []Inspected{entry}
	}
	return all, nil
}

func (c *checker) review(ctx context.Context, body []byte, request *Document, sets []RuleSet) (*Document, Remarks, error) {
	if err := checkSets(sets...); err != nil {
		return nil, Remarks{}, err
	}
	doc, err := c.run(ctx, body)
	if err != nil {
		return nil, Remarks{}, err
	}
	remarks, err := c.content(ctx, doc, request, sets)
	return doc, remarks, err
}

func (c *checker) content(ctx context.Context, doc, request *Document, sets []RuleSet) (Remarks, error) {
	// If a number is malformed, findings about sums would only repeat that error.
	if doc == nil || len(sets) == 0 && request == nil ||
		slices.ContainsFunc(c.invalid.Findings, func(f Finding) bool { return f.Rule == ruleDataType }) {
		return Remarks{}, nil
	}
	return doc.judge(ctx, &c.report, request, sets)
}

func (c *checker) inspectEach(ctx context.Context, file ediFile, request *Document, sets []RuleSet) (*Inspection, error) {
	count, _ := file.count(c.action)
	all, faulty := &Inspection{Documents: make([]Inspected, 0, count)}, 0
	one := checker{pip: c.pip, direction: c.direction, action: c.action}
	for d := range file.documents {
		one.report = report{}
		doc := one.ediDocument(d)
		if doc != nil {
			doc.awaitsResponse = c.awaitsResponse()
		}
		remarks, err := one.content(ctx, doc, request, sets)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		for _, set := range remarks.Skipped {
			if !slices.Contains(all.Skipped, set) {
				all.Skipped = append(all.Skipped, set)
			}
		}
		sound := len(d.Group.Faults)+len(d.Group.Interchange.Faults) == 0
		entry := Inspected{Type: d.Type(), Number: doc.number(), Valid: sound && one.err() == nil}
		if one.err() != nil && faulty < maxFaultyDocuments {
			faulty, entry.Findings = faulty+1, one.invalid.Findings
		}
		all.Documents = append(all.Documents, entry)
		c.invalid.Omitted += one.invalid.Omitted
		for _, f := range one.invalid.Findings {
			where := strings.TrimSuffix(fmt.Sprintf("document %d, %s", len(all.Documents), f.Place), ", ")
			c.addAt(f.Rule, where, f.Expected, f.Found)
		}
	}
	c.envelopes(file)
	all.InvalidError = c.invalid
	return all, nil
}

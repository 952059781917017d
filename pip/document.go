package pip

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// MaxDocumentBytes bounds the memory of a partner, which holds a document whole.
const MaxDocumentBytes = 64 << 20

// A Document has passed base validation. It holds the text and no tree:
// content validation reads the text again.
type Document struct {
	id      string
	content content // nil in a family of which we know no more than the syntax
}

// content is what a family of documents offers to content validation.
type content interface {
	text() string
	validate(r *report, sets []RuleSet)
	// references yields the ids of the documents that this one names as its request or order.
	references(yield func(id string, at place) bool)
	// amends reports whether a response names this document by its references, and not by its id.
	amends() bool
}

// ID returns the document's own id, or "" if it has none. It need not be the
// id of the conversation.
func (d *Document) ID() string { return d.id }

// Check is base validation of the PIP's request or response, schemas included.
// An invalid document gives an [*InvalidError]; any other error is a passing
// fault and no verdict.
//
// Check does not change body. To save a copy the Document shares its memory,
// so leave body as it is while the Document is in use.
func (p *PIP) Check(ctx context.Context, d Direction, body []byte) (*Document, error) {
	c := check{pip: p, direction: d, action: p.action(d)}
	doc, err := c.run(ctx, body)
	if err == nil {
		err = c.err()
	}
	if err != nil {
		return nil, err
	}
	return doc, nil
}

// Review is [PIP.Check], [Document.Validate] and, unless request is nil,
// [Document.Answers], for a person who wants all findings at once. It gives
// the same verdict, but goes on to the content where only a field is missing.
func (p *PIP) Review(ctx context.Context, d Direction, body []byte, request *Document, sets ...RuleSet) error {
	if err := checkSets(sets); err != nil {
		return err
	}
	c := check{pip: p, direction: d, action: p.action(d)}
	doc, err := c.run(ctx, body)
	if err != nil {
		return err
	}
	// Sums of unreadable figures would only add symptoms.
	if doc != nil && doc.content != nil && !c.has(ruleDataType) {
		doc.content.validate(&c.report, sets)
		if request != nil {
			doc.answers(&c.report, request)
		}
	}
	return c.err()
}

// A check is one run of base validation. Its methods return a Document if the
// text is well-formed and of an accepted type, whatever else they find.
type check struct {
	report
	pip       *PIP
	direction Direction
	action    *action
}

func (c *check) run(ctx context.Context, body []byte) (doc *Document, err error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.action == nil:
		return nil, refuse(ruleDocumentType, fmt.Sprintf("no %s, since PIP %s has none", c.direction, c.pip.Code), "a document")
	case len(body) > MaxDocumentBytes:
		return nil, refuse(ruleLimit, fmt.Sprintf("at most %d bytes (%d MiB)", MaxDocumentBytes, MaxDocumentBytes>>20), fmt.Sprint(len(body)))
	}
	format := Extension(body)
	if len(body) > 0 && c.action.carries(format) {
		return new(Document), nil
	}
	if c.text, err = decode(body); err != nil {
		return nil, err
	}
	switch start := strings.TrimLeft(c.text, whiteSpace); {
	case start == "":
		c.wrongType(place{}, "an empty document")
	case start[0] == '<':
		return c.xml(ctx)
	case start[0] == '{' && c.action.json != nil:
		return c.json()
	case slices.Contains([]string{"pdf", "edi"}, format):
		c.wrongType(place{}, strings.ToUpper(format))
	default:
		c.wrongType(place{}, "text that starts with "+quote(start))
	}
	return nil, nil
}

func (c *check) wrongType(at place, found string) {
	expected := fmt.Sprintf("%s as the %s of PIP %s", oneOf(c.action.accepted()), c.direction, c.pip.Code)
	c.add(ruleDocumentType, at, expected, found)
}

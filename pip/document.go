package pip

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/edi"
)

// MaxDocumentBytes is the size limit of a document. It bounds the memory of a partner, which holds each document whole.
const MaxDocumentBytes = 64 << 20

// A Document has passed base validation. It keeps only the text, which content validation parses again.
type Document struct {
	id      string
	content content // nil for JSON, opaque bytes and users' own XML, which have no content validation
	source  source  // nil for opaque bytes
	// These are set for EDI. orderID stands in for the id of a document that has none.
	ediType, orderID string
	awaitsResponse   bool
	kind             Kind    // the PIP's
	body             *[]byte // a pointer, so that Documents stay comparable
}

// content is what content validation needs from a family of documents.
type content interface {
	text() string
	// validate returns the sets that have judged something.
	validate(r *report, sets []RuleSet) []RuleSet
	// references yields the ids of the requests or orders that this document refers to.
	references(yield func(id string, at place) bool)
	// amends reports whether this document changes an earlier order, so that a response may refer to that order's id.
	amends() bool
}

// ID returns the document's own id, or "" if it has none. It may differ from the id of the conversation.
func (d *Document) ID() string { return d.id }

// number is that of an EDI document, which may be nil.
func (d *Document) number() string {
	if d == nil {
		return ""
	}
	return cmp.Or(d.id, d.orderID)
}

// Check performs base validation of the PIP's request or response, including any schemas. An invalid document gives an
// [*InvalidError]. Any other error is a transient fault that says nothing about the document, so try again.
//
// Check does not change body. The Document shares body's memory, so do not modify body while the Document is in use.
func (p *PIP) Check(ctx context.Context, d Direction, body []byte) (*Document, error) {
	c := checker{pip: p, direction: d, action: p.action(d)}
	doc, err := c.run(ctx, body)
	if err := cmp.Or(err, c.err()); err != nil {
		return nil, err
	}
	return doc, nil
}

// A checker performs one base validation. Its methods return a Document whenever the text is well-formed and of an
// accepted type, even if they also report findings.
type checker struct {
	report
	pip       *PIP
	direction Direction
	action    *action
	current   *ediDocument
	file      ediFile // nil until it has been read
}

func (c *checker) run(ctx context.Context, body []byte) (*Document, error) {
	doc, err := c.read(ctx, body)
	if doc != nil {
		doc.kind, doc.body, doc.awaitsResponse = c.pip.Kind(c.direction), &body, c.awaitsResponse()
	}
	return doc, err
}

func (c *checker) awaitsResponse() bool { return c.direction == Request && c.pip.TwoAction() }

func (c *checker) read(ctx context.Context, body []byte) (doc *Document, err error) {
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case c.action == nil:
		expected := fmt.Sprintf("no %s, since PIP %s has none", c.direction, c.pip.Code)
		return nil, invalidDocument(ruleDocumentType, expected, "a document")
	case len(body) > MaxDocumentBytes:
		limit := fmt.Sprintf("at most %d bytes (%d MiB)", MaxDocumentBytes, MaxDocumentBytes>>20)
		return nil, invalidDocument(ruleLimit, limit, fmt.Sprint(len(body)))
	}
	format := Extension(body)
	if len(body) > 0 && c.action.acceptsUnread(format) {
		return new(Document), nil
	}
	c.text, err = decode(body)
	if err != nil {
		return nil, err
	}
	switch start := strings.TrimLeft(c.text, whiteSpace); {
	case start == "":
		c.wrongType(place{}, "an empty document")
	case start[0] == '<':
		return c.xml(ctx)
	case start[0] == '{' && c.action.json != nil:
		return c.json()
	case edi.Starts(start) && len(c.action.edi) > 0:
		if c.file == nil {
			if c.file, err = readEDI(body, c.text); err != nil {
				return nil, err
			}
		}
		return c.edi(c.file), nil
	case c.action.opaque && format == "edi": // it only looks like EDI
		return new(Document), nil
	case binaryFormat(body) != "":
		c.addAt(ruleDocumentType, "", c.expectedType(), binaryFormat(body)+`, which is sent unread if the PIP has "opaque: true"`)
	case format == "edi" && len(c.action.edi) > 0:
		c.wrongType(place{}, "an EDIFACT message without its UNB")
	case format == "edi":
		c.wrongType(place{}, "EDI")
	default:
		c.wrongType(place{}, "text that starts with "+quote(start))
	}
	return nil, nil
}

func (c *checker) expectedType() string {
	return fmt.Sprintf("%s as the %s of PIP %s", oneOf(c.action.accepted()), c.direction, c.pip.Code)
}

func (c *checker) wrongType(at place, found string) {
	c.add(ruleDocumentType, at, c.expectedType(), found)
}

// Answers checks that d refers to request by its id, and returns an [*InvalidError] if it refers only to others. It
// returns nil if d refers to no request at all, or if request is nil or has no id.
func (d *Document) Answers(request *Document) error {
	if d.content == nil || request == nil {
		return nil
	}
	r := report{text: d.content.text()}
	d.answers(&r, request)
	return r.err()
}

// answers reports whether there was a reference to judge.
func (d *Document) answers(r *report, request *Document) (judged bool) {
	names, expected := request.referenceIDs()
	if len(names) == 0 {
		return false
	}
	for id := range d.content.references {
		if names[id] {
			return true // one response may answer several orders
		}
	}
	for id, at := range d.content.references {
		judged = true
		r.add(ruleAnswers, at, expected, quote(id))
	}
	return judged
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

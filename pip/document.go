package pip

import (
	"context"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/xmlscan"
)

// MaxDocumentBytes bounds the memory of a partner, which holds a document whole.
const MaxDocumentBytes = 64 << 20

// A Document has passed base validation. It holds one copy of the text and no
// tree: content validation reads the text again.
type Document struct {
	id      string
	content content // nil in a family of which we know no more than the syntax
}

// content is what a family of documents offers to content validation.
type content interface {
	validate(sets []RuleSet) error
	answers(requestID string) error
}

// ID returns the document's own id, or "" if it has none. It need not be the
// id of the conversation.
func (d *Document) ID() string { return d.id }

// Answers checks that d responds to request. It returns nil, also if d names
// no request or request has no id, or else an [*InvalidError].
func (d *Document) Answers(request *Document) error {
	if d.content == nil || request.id == "" {
		return nil
	}
	return d.content.answers(request.id)
}

// Check is base validation of the PIP's request or response. An invalid
// document gives an [*InvalidError]; any other error is a passing fault and no
// verdict. Check neither changes nor keeps body.
func (p *PIP) Check(ctx context.Context, d Direction, body []byte) (*Document, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := check{pip: p, direction: d, action: p.request}
	if d == Response {
		c.action = p.response
	}
	if c.action == nil {
		return nil, refuse(ruleDocumentType, fmt.Sprintf("no %s, since PIP %s has none", d, p.Code), "a document")
	}
	if len(body) > MaxDocumentBytes {
		return nil, refuse(ruleLimit, fmt.Sprintf("at most %d bytes (%d MiB)", MaxDocumentBytes, MaxDocumentBytes>>20), fmt.Sprint(len(body)))
	}
	var err error
	if c.text, err = decode(body); err != nil {
		return nil, err
	}

	var doc *Document
	switch start := strings.TrimLeft(c.text, " \t\r\n"); {
	case start == "":
		c.wrongType(place{}, "an empty document")
	case start[0] == '<':
		doc = c.xml()
	case start[0] == '{' && c.action.json != nil:
		doc = c.json()
	default:
		c.wrongType(place{}, "text that starts with "+quote(start))
	}
	if err := c.err(); err != nil {
		return nil, err
	}
	return doc, nil
}

// A check is one run of base validation. Its methods return a Document that
// counts only if there is no finding.
type check struct {
	report
	pip       *PIP
	direction Direction
	action    *action
}

func (c *check) wrongType(at place, found string) {
	expected := fmt.Sprintf("%s as the %s of PIP %s", oneOf(c.action.accepted()), c.direction, c.pip.Code)
	c.add(ruleDocumentType, at, expected, found)
}

// xml picks the family by the root element.
func (c *check) xml() *Document {
	s, root := xmlscan.Open(c.text)
	var doc *Document
	at := place{s.Path(), root.Offset}
	switch form := c.action.root(root.Space, root.Local); {
	case form != nil && form.family == familyUBL:
		doc = c.ubl(s, root, form.required)
	case form != nil:
		doc = new(Document)
	case isUBL(root):
		c.wrongType(at, "a UBL "+root.Local)
	default:
		c.wrongType(at, "XML with the root element "+root.Local)
	}
	if err := s.Finish(); err != nil {
		rule := ruleWellFormed
		if err.Limit {
			rule = ruleLimit
		}
		c.only(rule, place{s.Path(), err.Offset}, err.Expected, err.Found)
	}
	return doc
}

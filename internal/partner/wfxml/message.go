package wfxml

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"regexp"
	"strings"

	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	namespace = "http://www.wfmc.org/standards/docs/Wf-XML"
	// maxMessage is far above the size of any real message, whose only long parts are two URLs.
	maxMessage = 64 << 10
)

// versions are those that a request may claim. The first is used where none is known.
var versions = []string{"1.0", "1.1"}

// An element is a part of a message. It has text or children.
type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Text       string     `xml:",chardata"`
	Children   []*element `xml:",any"`
}

func leaf(name, text string) *element { return &element{XMLName: xml.Name{Local: name}, Text: text} }

func parent(name string, children ...*element) *element {
	return &element{XMLName: xml.Name{Local: name}, Children: children}
}

func (e *element) with(attribute, value string) *element {
	e.Attributes = append(e.Attributes, xml.Attr{Name: xml.Name{Local: attribute}, Value: value})
	return e
}

func (e *element) name() string { return e.XMLName.Local }

// standard is false for a vendor's extension, which has a namespace of its own.
func (e *element) standard() bool { return e.XMLName.Space == "" || e.XMLName.Space == namespace }

// all returns the children with a name. A nil element has none.
func (e *element) all(name string) (found []*element) {
	if e == nil {
		return nil
	}
	for _, c := range e.Children {
		if c.standard() && c.name() == name {
			found = append(found, c)
		}
	}
	return found
}

// An echo is the parts of a request that its response and its notifications repeat.
type echo struct {
	version, space string
	correlation    *string // may be nil
}

// A message is what is sent: a request, or a response to one.
type message struct {
	echo
	kind *element // Request or Response
	key  string
	body *element
}

func (m message) encode() []byte {
	root := parent("WfMessage").with("Version", cmp.Or(m.version, versions[0]))
	if m.space != "" {
		root.with("xmlns", m.space)
	}
	if m.correlation != nil {
		root.Children = append(root.Children, parent("WfTransport", leaf("CorrelationData", *m.correlation)))
	}
	root.Children = append(root.Children, parent("WfMessageHeader", m.kind, leaf("Key", m.key)), parent("WfMessageBody", m.body))
	data, err := xml.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // marshalling fails only for an unsupported type, and the types are fixed
	}
	return append(append([]byte(xml.Header), data...), '\n')
}

var (
	// keyText matches comments and CDATA too, so that what looks like a key inside them is left alone.
	keyText = regexp.MustCompile(`(?s)<!\[CDATA\[.*?\]\]>|<!--.*?-->|` +
		`<(?:[\w.-]+:)?(?:Observer|ProcessInstance)?Key(?:\s[^<>]*)?>[^<]*`)
	ampersand = regexp.MustCompile(`&(?:#?[\w.-]+;)?`)
)

// escapeKeys escapes a bare & in a key, which is how vendors' manuals write one. Anywhere else it stays an error.
func escapeKeys(source string) string {
	return keyText.ReplaceAllStringFunc(source, func(match string) string {
		if strings.HasPrefix(match, "<!") {
			return match
		}
		return ampersand.ReplaceAllStringFunc(match, func(reference string) string {
			if reference == "&" {
				return "&amp;"
			}
			return reference
		})
	})
}

// parse returns a message's root, and the version that it claims. It loads no external entities.
func parse(body []byte) (root *element, claimed string, refusal *exception) {
	source, err := charset.Decode(body)
	if err != nil {
		return nil, "", parsing.because("%v", err)
	}
	source = escapeKeys(source)
	scanner, start := xmlscan.Open(source)
	if start.Local != "" {
		claimed = strings.TrimSpace(scanner.Attribute("Version"))
	}
	size := 0
	var read func(xmlscan.Element) *element
	read = func(start xmlscan.Element) *element {
		e := &element{XMLName: xml.Name{Space: start.Space, Local: start.Local}}
		e.Text, _ = scanner.Content(func(child xmlscan.Element) { e.Children = append(e.Children, read(child)) })
		size += len(e.Text)
		return e
	}
	root = read(start)
	switch err := scanner.Finish(); {
	case err != nil:
		return nil, "", parsing.because("line %d: %v", 1+strings.Count(source[:min(err.Offset, len(source))], "\n"), err)
	case size > maxMessage:
		return nil, "", parsing.because("the message has more than %d bytes of text, once its entities are expanded", maxMessage)
	case root.name() != "WfMessage" || !root.standard():
		return nil, "", parsing.because("the root must be WfMessage, in no namespace or in %s", namespace)
	}
	return root, claimed, nil
}

// maxDescription keeps an exception short, whatever it quotes.
const maxDescription = 1000

// A code is one kind of exception.
type code struct {
	main, sub, subject string
	temporary          bool
}

var (
	parsing      = code{main: "100", subject: "Parsing error"}
	missing      = code{main: "101", subject: "Element missing"}
	badVersion   = code{main: "102", subject: "Invalid version"}
	badKey       = code{main: "104", subject: "Invalid key"}
	badOperation = code{main: "105", subject: "Invalid operation"}
	forbidden    = code{main: "201", sub: "004", subject: "Forbidden"}
	locked       = code{main: "201", sub: "005", subject: "Object locked", temporary: true}
	invalidName  = code{main: "201", sub: "006", subject: "Invalid name"}
	invalidData  = code{main: "201", sub: "007", subject: "Invalid data"}
	badArgument  = code{main: "201", sub: "008", subject: "Bad argument"}
	badTarget    = code{main: "201", sub: "009", subject: "Bad target"}
	unauthorised = code{main: "300", subject: "No authorisation"}
	failed       = code{main: "400", subject: "Operation failed", temporary: true}
	badState     = code{main: "600", subject: "Invalid state transition"}
)

// An exception is Wf-XML's form of an error.
type exception struct {
	code
	description string
}

func (c code) because(format string, args ...any) *exception {
	return &exception{c, text.Clip(fmt.Sprintf(format, args...), maxDescription)}
}

func (e *exception) Error() string { return e.description }

func (e *exception) element() *element {
	kind := "F"
	if e.temporary {
		kind = "T"
	}
	return parent("Exception", leaf("MainCode", e.main), leaf("SubCode", e.sub), leaf("Type", kind),
		leaf("Subject", e.subject), leaf("Description", e.description))
}

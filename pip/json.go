package pip

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	// maxDepth is the same as for XML, so that users have one limit to know.
	maxDepth = xmlscan.MaxDepth
	// maxFields bounds the names in one object, which are all held in memory to find duplicates. Arrays have no limit.
	maxFields = 500_000
	// A JSON Schema is applied to a tree, which takes many times the text's memory. These bound it.
	maxSchemaBytes, maxSchemaTokens = 16 << 20, 500_000
)

// json checks a text that starts with "{".
func (c *checker) json() (*Document, error) {
	if c.action.json.schema != nil && len(c.text) > maxSchemaBytes {
		expected := fmt.Sprintf("at most %d MiB, since a JSON Schema applies", maxSchemaBytes>>20)
		return nil, invalidDocument(ruleLimit, expected, fmt.Sprint(len(c.text), " bytes"))
	}
	doc := c.jsonObject()
	if schema := c.action.json.schema; schema != nil && c.err() == nil {
		return doc, schema.validate(&c.report)
	}
	return doc, nil
}

// jsonTokens returns a decoder that reads text without copying it. The decoder copies from any reader other than a
// bytes.Buffer, and one long string would then cost several times its size.
func jsonTokens(text string) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(unsafe.Slice(unsafe.StringData(text), len(text))))
}

func (c *checker) jsonObject() *Document {
	dec := jsonTokens(c.text)
	here := func() place { return jsonPlace(dec.StackPointer(), dec.InputOffset()) }
	stated := new(factList)
	doc := &Document{source: stated}
	missing := slices.Clone(c.action.json.required)
	field := "" // of the outermost object; its value comes next
	for count := 1; ; count++ {
		outer := dec.StackDepth()
		token, err := dec.ReadToken()
		if err != nil {
			c.malformedJSON(err, here())
			return nil
		}
		depth := dec.StackDepth()
		if depth == 0 {
			break
		}
		kind, tokens := dec.StackIndex(depth)
		// A schema computes with numbers exactly, so their size is limited if one applies.
		hugeNumber := c.action.json.schema != nil && token.Kind() == '0' && !isNumber(token.String())
		switch {
		case depth > maxDepth:
			c.replaceAll(ruleLimit, here(), fmt.Sprintf("at most %d levels of nesting", maxDepth), "more")
			return nil
		case kind == '{' && tokens > 2*maxFields:
			c.replaceAll(ruleLimit, here(), fmt.Sprintf("at most %d members in an object", maxFields), "more")
			return nil
		case count > maxSchemaTokens && c.action.json.schema != nil:
			expected := fmt.Sprintf("at most %d names, values and brackets, since a JSON Schema applies", maxSchemaTokens)
			c.replaceAll(ruleLimit, here(), expected, "more")
			return nil
		case hugeNumber:
			c.replaceAll(ruleLimit, here(), numberType.expected, quote(token.String()))
			return nil
		case outer != 1: // inside a nested value
		case depth == 1 && tokens%2 == 1:
			field = token.String()
		case token.Kind() != 'n':
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == field })
			if scalar := token.Kind() == '"' || token.Kind() == '0'; scalar && field == "id" {
				doc.id = token.String()
			} else if f, known := jsonMembers[field]; scalar && known {
				stated[f] = token.String()
			}
		}
	}
	if rest := strings.TrimLeft(c.text[dec.InputOffset():], whiteSpace); rest != "" {
		c.replaceAll(ruleWellFormed, place{offset: len(c.text) - len(rest)}, "nothing after the object", quote(rest))
		return nil
	}
	for _, name := range missing {
		c.add(ruleRequired, place{path: "/" + name}, "a value", "none")
	}
	return doc
}

func (c *checker) malformedJSON(err error, at place) {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		at, err = jsonPlace(syntax.JSONPointer, syntax.ByteOffset), syntax.Err
	}
	found := err.Error()
	if errors.Is(err, io.ErrUnexpectedEOF) {
		found = "the end of the document"
	}
	c.replaceAll(ruleWellFormed, at, "valid JSON", found)
}

// jsonPlace escapes the pointer, since the document's field names may hold control characters.
func jsonPlace(pointer jsontext.Pointer, offset int64) place {
	quoted := strconv.Quote(clip(string(pointer)))
	return place{quoted[1 : len(quoted)-1], int(offset)}
}

package pip

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	// xmllintInvalid is xmllint's exit code for a document that breaks its schema.
	xmllintInvalid = 3
	// compileWait bounds the trial of a schema at the start. UBL's, which is large, takes 50 ms.
	compileWait = time.Minute
	// maxTreeBytes is the size above which xmllint streams, since its tree takes many times the text.
	maxTreeBytes = 4 << 20
	// maxStreamedText is the longest value that it streams. The time for that is
	// quadratic, and an embedded attachment would take minutes.
	maxStreamedText = 16 << 10
)

// An xsd is an XML Schema, which xmllint applies.
type xsd struct {
	program, path string
	namespace     string // its target
}

func loadXSD(path string) (*xsd, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("the XSD cannot be read (%w): correct the path, which starts at this file's folder", err)
	}
	x := &xsd{path: path}
	if x.program, err = exec.LookPath("xmllint"); err != nil {
		return nil, errors.New("an XSD needs the program xmllint, which is not on the PATH: install it (Debian and Ubuntu: libxml2-utils), or remove xsd")
	}
	// Only a schema that compiles can find fault with a root that it does not know.
	ctx, cancel := context.WithTimeout(context.Background(), compileWait)
	defer cancel()
	if err := x.validate(ctx, &report{text: "<synservice-trial/>"}); err != nil {
		return nil, fmt.Errorf("%w: correct the schema, and keep the files that it imports beside it, since none is fetched", err)
	}
	decoded, err := decode(source)
	s, root := xmlscan.Open(decoded)
	if err != nil || root.Local != "schema" {
		return nil, fmt.Errorf("the start of %s cannot be read: save it as UTF-8, without external entities", path)
	}
	x.namespace = strings.Clone(s.Attribute("targetNamespace"))
	return x, nil
}

func (x *xsd) describes(r xmlRoot) bool { return r.nameIn(x.namespace) != "" }

// xsd returns the schema for a document, or nil. Another version of a V11
// document meets a schema that refuses it, and does not slip by.
func (a *action) xsd(r xmlRoot, namespace string) (schema *xsd) {
	for _, x := range a.xsds {
		if x.namespace == namespace {
			return x
		}
		if x.describes(r) && x.namespace != "" && namespace != "" {
			schema = x
		}
	}
	return schema
}

// validate adds xmllint's findings about r's well-formed text. An error is no verdict.
func (x *xsd) validate(ctx context.Context, r *report) error {
	// --huge lifts limits that are below ours. With a schema given, xmllint
	// ignores a document's xsi:schemaLocation.
	args := []string{"--nonet", "--noout", "--huge", "--schema", x.path}
	if len(r.text) > maxTreeBytes && xmlscan.LongestText(r.text) <= maxStreamedText {
		args = append(args, "--stream")
	}
	cmd := exec.CommandContext(ctx, x.program, append(args, "-")...)
	output, outputEnd := io.Pipe()
	input, inputEnd := io.Pipe()
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = input, outputEnd, time.Second

	heard := complaints{schema: filepath.Base(x.path)}
	var streams sync.WaitGroup
	streams.Go(func() { inputEnd.CloseWithError(xmlscan.WriteStandalone(inputEnd, r.text)) })
	streams.Go(func() { heard.read(output) })
	err := cmd.Run()
	input.CloseWithError(err)
	outputEnd.CloseWithError(err)
	streams.Wait()

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		return nil
	case cmd.ProcessState.ExitCode() == xmllintInvalid && heard.invalid.Findings != nil && !heard.faulty:
		r.invalid = heard.invalid
		return nil
	}
	return fmt.Errorf("xmllint could not apply %s (%s)", x.path, cmp.Or(heard.first, err.Error()))
}

// complaints are what xmllint writes to stderr.
type complaints struct {
	report
	schema string
	first  string // of the lines that are not findings
	faulty bool   // xmllint blames itself
}

var (
	validityError = regexp.MustCompile(`^-:(\d+): .*?Schemas validity error : (?:Element '([^']*)'(?:, attribute '([^']*)')?: )?(.*)`)
	namespacePart = regexp.MustCompile(`\{[^{}\s]+:[^{}\s]+\}`)
	misplaced     = regexp.MustCompile(`^(This element is not expected|Missing child element\(s\))\. Expected is (?:one of )?\( (.*) \)`)
	mistyped      = regexp.MustCompile(`^'(.*)' is not a valid value of the (.*)\.$`)
)

func (c *complaints) read(output io.Reader) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		c.hear(strings.TrimSpace(line))
		if err != nil {
			return
		}
	}
}

func (c *complaints) hear(line string) {
	m := validityError.FindStringSubmatch(line)
	switch {
	case m == nil:
		c.first = cmp.Or(c.first, text.Line(text.Clip(line, 500)))
	case strings.HasPrefix(m[4], "Internal error"), strings.HasPrefix(m[4], "Memory allocation failed"):
		c.first, c.faulty = text.Line(clip(m[4])), true
	case !c.omit():
		short := func(s string) string { return text.Line(namespacePart.ReplaceAllString(s, "")) }
		c.invalid.Findings = append(c.invalid.Findings, c.finding(m[1], short(m[2]), short(m[3]), short(m[4])))
	}
}

func (c *complaints) finding(line, element, attribute, message string) Finding {
	at, expected, found := element, "what "+c.schema+" allows", "otherwise: "+strings.TrimSuffix(message, ".")
	if attribute != "" {
		at += "/@" + attribute
	}
	if m := misplaced.FindStringSubmatch(message); m != nil {
		expected, found = oneOf(strings.Split(m[2], ", ")), element
		if strings.HasPrefix(m[1], "Missing") {
			found = "the end of " + element
		}
	} else if m := mistyped.FindStringSubmatch(message); m != nil {
		expected, found = "a value of the "+m[2], quote(m[1])
	}
	return Finding{ruleSchema, strings.TrimPrefix(clip(at)+", line "+line, ", "), clip(expected), clip(found)}
}

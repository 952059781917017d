package pip

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/base/xmlscan"
)

const (
	// xmllintInvalid is xmllint's exit code for a document that violates its schema.
	xmllintInvalid = 3
	// compileTimeout bounds the trial run that compiles a schema when it is loaded. UBL's, which is large, takes 50 ms.
	compileTimeout = time.Minute
	// maxTreeBytes is the size above which xmllint is run with --stream, since its tree takes many times the text's memory.
	maxTreeBytes = 4 << 20
	// maxStreamedText is the longest value with which --stream is used. Streaming takes time quadratic in the length of
	// a value, so an embedded attachment would take minutes.
	maxStreamedText = 16 << 10
)

// An xsd is an XML Schema, which xmllint applies.
type xsd struct {
	program, path string
	namespace     string // its targetNamespace
}

func loadXSD(path string) (*xsd, error) {
	source, err := files.Read(path, files.MaxSchemaBytes)
	if err != nil {
		return nil, fmt.Errorf("the XSD cannot be read (%w): correct the path, which starts at this file's folder", err)
	}
	x := &xsd{path: path}
	x.program, err = exec.LookPath("xmllint")
	if err != nil {
		return nil, errors.New("an XSD needs the program xmllint, which is not on the PATH: " +
			"install it (Debian and Ubuntu: libxml2-utils), or remove xsd")
	}
	// To find out whether the schema compiles, validate a dummy document: only a schema that compiles can report findings.
	ctx, cancel := context.WithTimeout(context.Background(), compileTimeout)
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

// xsd returns the schema for a document, or nil. A V11 document of another version than the schema's gets that schema
// all the same, so that it is refused and does not pass unchecked.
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

// validate adds xmllint's findings about r's well-formed text. An error is a fault, and no verdict on the text.
func (x *xsd) validate(ctx context.Context, r *report) error {
	// --huge lifts xmllint's own limits, which are below ours. With --schema, it ignores a document's xsi:schemaLocation.
	args := []string{"--nonet", "--noout", "--huge", "--schema", x.path}
	if len(r.text) > maxTreeBytes && xmlscan.LongestText(r.text) <= maxStreamedText {
		args = append(args, "--stream")
	}
	cmd := exec.CommandContext(ctx, x.program, append(args, "-")...)
	output, outputEnd := io.Pipe()
	input, inputEnd := io.Pipe()
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = input, outputEnd, time.Second

	stderr := xmllintOutput{schema: filepath.Base(x.path)}
	var streams sync.WaitGroup
	streams.Go(func() { inputEnd.CloseWithError(xmlscan.WriteStandalone(inputEnd, r.text)) })
	streams.Go(func() { stderr.read(output) })
	err := cmd.Run()
	input.CloseWithError(err)
	outputEnd.CloseWithError(err)
	streams.Wait()

	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		return nil
	case cmd.ProcessState.ExitCode() == xmllintInvalid && stderr.invalid.Findings != nil && !stderr.internalError:
		r.invalid = stderr.invalid
		return nil
	}
	return fmt.Errorf("xmllint could not apply %s (%s)", x.path, cmp.Or(stderr.first, err.Error()))
}

// xmllintOutput parses xmllint's stderr into findings.
type xmllintOutput struct {
	report
	schema        string
	first         string // the first line that is no finding
	internalError bool   // xmllint has reported a failure of its own
}

var (
	validityError = regexp.MustCompile(`^-:(\d+): .*?Schemas validity error : ` +
		`(?:Element '([^']*)'(?:, attribute '([^']*)')?: )?(.*)`)
	namespacePart = regexp.MustCompile(`\{[^{}\s]+:[^{}\s]+\}`)
	misplaced     = regexp.MustCompile(`^(This element is not expected|Missing child element\(s\))\. ` +
		`Expected is (?:one of )?\( (.*) \)`)
	mistyped = regexp.MustCompile(`^'(.*)' is not a valid value of the (.*)\.$`)
)

func (c *xmllintOutput) read(output io.Reader) {
	lines := bufio.NewReader(output)
	for {
		line, err := lines.ReadString('\n')
		c.parseLine(strings.TrimSpace(line))
		if err != nil {
			return
		}
	}
}

func (c *xmllintOutput) parseLine(line string) {
	m := validityError.FindStringSubmatch(line)
	switch {
	case m == nil:
		c.first = cmp.Or(c.first, text.SingleLine(text.Clip(line, 500)))
	case strings.HasPrefix(m[4], "Internal error"), strings.HasPrefix(m[4], "Memory allocation failed"):
		c.first, c.internalError = text.SingleLine(clip(m[4])), true
	case !c.omitIfFull():
		short := func(s string) string { return text.SingleLine(namespacePart.ReplaceAllString(s, "")) }
		c.invalid.Findings = append(c.invalid.Findings, c.finding(m[1], short(m[2]), short(m[3]), short(m[4])))
	}
}

func (c *xmllintOutput) finding(line, element, attribute, message string) Finding {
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

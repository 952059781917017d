package partnercmd

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/pip"
)

type validateFlags struct {
	code, request string
	response      bool
	rules         ruleFlags
}

// A verdict is what validate prints with --json.
type verdict struct {
	Valid     bool            `json:"valid"`
	Findings  []pip.Finding   `json:"findings"`
	Omitted   int             `json:"omitted,omitzero"`
	Warnings  []string        `json:"warnings,omitempty"`
	Documents []pip.Inspected `json:"documents"`
	Skipped   []string        `json:"skipped"`
}

func (p *program) validate() *cobra.Command {
	var f validateFlags
	cmd := &cobra.Command{
		Use:   "validate FILE --pip CODE",
		Short: "Check a document, without a server",
		Long: `Check a document as its receiver would, without a server. FILE may be - for stdin.

Exit code 0 means valid. Exit code 3 means invalid, with one finding a line on stdout.
In a file with several X12 or EDIFACT documents, each gets a line of its own.`,
		Example: `  partner validate invoice.xml --pip 3C3 --rules en16931,peppol
  partner validate confirmation.xml --pip 3A4 --response --request order.xml`,
		Args: cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := p.policyWithoutSecrets()
			if err != nil {
				return err
			}
			v, err := f.review(cmd, config.Catalogue, args[0])
			if err != nil {
				return err
			}
			if err := p.printVerdict(cmd, args[0], v); err != nil || v.Valid {
				return err
			}
			return cli.ExitFailure
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.code, "pip", "", "the PIP's `CODE`, such as 3A4")
	flags.BoolVar(&f.response, "response", false, "FILE is the PIP's response, and not its request")
	f.rules.add(cmd, "it")
	flags.StringVar(&f.request, "request", "", "check that it answers the request in this `FILE`; implies --response")
	cli.AllowEmpty(cmd, "request")
	cli.Require(cmd, "pip")
	return p.addConfigFlag(cmd)
}

func (f validateFlags) review(cmd *cobra.Command, catalogue *pip.Catalogue, file string) (verdict, error) {
	definition, err := catalogue.Lookup(pip.Code(f.code))
	if err != nil {
		return verdict{}, cli.ExitUsage.With(err)
	}
	sets, err := f.rules.sets()
	if err != nil {
		return verdict{}, err
	}
	direction := pip.Request
	if f.response || f.request != "" {
		direction = pip.Response
	}
	switch {
	case direction == pip.Response && !definition.TwoAction():
		return verdict{}, cli.Usagef("PIP %s has no response: leave out --response and --request", definition.Code)
	case file == "-" && f.request == "-":
		return verdict{}, cli.Usagef("only one of FILE and --request can be stdin")
	case f.request == "" && slices.Contains(sets, pip.Answers):
		cmd.PrintErrln("warning: the set answers checks nothing without --request FILE")
	}
	request, err := f.readRequest(cmd, definition)
	if err != nil {
		return verdict{}, err
	}
	body, err := documents.ReadFile(file, cmd.InOrStdin())
	if errors.Is(err, documents.ErrTooLarge) {
		expected := fmt.Sprintf("at most %d bytes (%d MiB)", pip.MaxDocumentBytes, pip.MaxDocumentBytes>>20)
		return verdict{Findings: []pip.Finding{{Rule: "limit", Expected: expected, Found: "more"}}}, nil
	} else if err != nil {
		return verdict{}, err
	}
	found, err := definition.Inspect(cmd.Context(), direction, body, request, sets...)
	if err != nil {
		return verdict{}, err
	}
	v := verdict{
		Valid: found.Findings == nil, Findings: found.Findings, Omitted: found.Omitted, Documents: found.Documents,
		Skipped: found.Skipped,
	}
	if v.Valid {
		v.Warnings = pip.Warnings(body)
	}
	for _, w := range found.Warnings {
		v.Warnings = append(v.Warnings, text.SingleLine(w.String()))
	}
	return v, nil
}

// readRequest treats an invalid request as an ordinary error, since exit code 3 is about FILE alone.
func (f validateFlags) readRequest(cmd *cobra.Command, definition *pip.PIP) (*pip.Document, error) {
	if f.request == "" {
		return nil, nil
	}
	body, err := documents.ReadFile(f.request, cmd.InOrStdin())
	if err != nil {
		return nil, fmt.Errorf("--request: %w", err)
	}
	request, err := definition.Check(cmd.Context(), pip.Request, body)
	if errors.As(err, new(*pip.InvalidError)) {
		return nil, hint.Wrap(fmt.Errorf("--request %s: %w", f.request, err), "name the request as it was sent")
	}
	return request, err
}

func (p *program) printVerdict(cmd *cobra.Command, file string, v verdict) error {
	for _, warning := range v.Warnings {
		cmd.PrintErrln("warning:", warning)
	}
	printRemarks(cmd, pip.Remarks{Skipped: v.Skipped})
	if len(v.Documents) > 1 && !p.JSON {
		if err := printDocuments(cmd.OutOrStdout(), v.Documents); err != nil {
			return err
		}
	}
	if p.JSON { // as a stream, since a file may have very many documents
		return cmp.Or(json.MarshalWrite(cmd.OutOrStdout(), &v), cli.Printf(cmd, "\n"))
	} else if v.Valid {
		return cli.Printf(cmd, "valid\n")
	}
	for _, finding := range v.Findings {
		if err := cli.Printf(cmd, "%s\n", text.Sanitize(finding.String())); err != nil {
			return err
		}
	}
	if v.Omitted > 0 {
		cmd.PrintErrf("%s has %d more findings\n", file, v.Omitted)
	}
	return nil
}

func printDocuments(w io.Writer, documents []pip.Inspected) error {
	out, line := bufio.NewWriter(w), make([]byte, 0, 256)
	for i, d := range documents {
		state := "valid\n"
		if !d.Valid {
			state = "invalid\n"
		}
		line = strconv.AppendInt(append(line[:0], "document "...), int64(i+1), 10)
		line = append(append(line, ", "...), text.Sanitize(d.Type+" "+d.Number)...)
		_, _ = out.Write(append(append(line, ": "...), state...)) // Flush reports an error
	}
	return out.Flush()
}

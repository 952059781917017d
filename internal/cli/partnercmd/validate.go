package partnercmd

import (
	"errors"
	"fmt"
	"slices"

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
	rules         []string
}

// A verdict is what validate prints with --json.
type verdict struct {
	Valid    bool          `json:"valid"`
	Findings []pip.Finding `json:"findings"`
	Omitted  int           `json:"omitted,omitzero"`
	Warnings []string      `json:"warnings,omitempty"`
}

func (p *program) validate() *cobra.Command {
	var f validateFlags
	cmd := &cobra.Command{
		Use:   "validate FILE --pip CODE",
		Short: "Check a document, without a server",
		Long: `Check a document as its receiver would, without a server. FILE may be - for stdin.

Exit code 0 means valid. Exit code 3 means invalid, with one finding a line on stdout.`,
		Example: `  partner validate invoice.xml --pip 3C3 --rules en16931,peppol
  partner validate confirmation.xml --pip 3A4 --response --request order.xml`,
		Args: cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := p.policy()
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
	flags.StringSliceVar(&f.rules, "rules", nil,
		"rule `SETS` that it must pass: en16931, peppol, amounts, rosettanet, or (for a response) answers")
	flags.StringVar(&f.request, "request", "", "check that it answers the request in this `FILE`; implies --response")
	cli.AllowEmpty(cmd, "rules", "request")
	cli.Require(cmd, "pip")
	return p.addConfigFlag(cmd)
}

func (f validateFlags) review(cmd *cobra.Command, catalogue *pip.Catalogue, file string) (verdict, error) {
	definition, err := catalogue.Lookup(pip.Code(f.code))
	if err != nil {
		return verdict{}, cli.ExitUsage.With(err)
	}
	sets, err := pip.ParseRuleSets(f.rules...)
	if err != nil {
		return verdict{}, cli.ExitUsage.With(err)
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
	err = definition.Review(cmd.Context(), direction, body, request, sets...)
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		return verdict{Findings: invalid.Findings, Omitted: invalid.Omitted}, nil
	}
	return verdict{Valid: err == nil, Warnings: pip.Warnings(body)}, err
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
	if p.JSON || v.Valid {
		return cli.Print(cmd, v, "valid\n")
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

package partnercmd

import (
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/pip"
)

// A pipView is what pips prints with --json.
type pipView struct {
	Code      pip.Code   `json:"code"`
	Name      string     `json:"name"`
	Initiator string     `json:"initiator"`
	Responder string     `json:"responder"`
	Limits    pip.Limits `json:"limits"`
	Request   []string   `json:"request"`
	Response  []string   `json:"response,omitzero"`
}

func (p *program) pips() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pips",
		Short: "List the PIPs, with their limits and documents",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			catalogue, err := p.catalogue()
			if err != nil {
				return err
			}
			var views []pipView
			for _, d := range catalogue.All() {
				request, response := d.Accepts(pip.Request), d.Accepts(pip.Response)
				views = append(views, pipView{d.Code, d.Name, d.Initiator, d.Responder, d.Limits, request, response})
			}
			return cli.NewListing(cmd, pipView.row, "PIP", "NAME", "ACK", "PERFORM", "VALIDATE", "RETRIES", "DOCUMENTS").Print(views)
		},
	}
	p.addConfigFlag(cmd)
	return cmd
}

var terse = strings.NewReplacer("a JSON object", "JSON", "a UBL", "UBL", "a RosettaNet", "RosettaNet", "an XML", "XML")

func (v pipView) row() []string {
	cell := func(d time.Duration) string {
		if d == 0 {
			return "-"
		}
		return duration.Duration(d).String()
	}
	documents := strings.Join(v.Request, ", ")
	if v.Response != nil {
		documents += " -> " + strings.Join(v.Response, ", ")
	}
	l := v.Limits
	return []string{string(v.Code), v.Name, cell(l.TimeToAck), cell(l.TimeToPerform), cell(l.TimeToValidate), strconv.Itoa(l.Retries), terse.Replace(documents)}
}

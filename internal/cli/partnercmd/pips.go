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
	return p.addConfigFlag(&cobra.Command{
		Use:   "pips",
		Short: "List the PIPs, with their limits and documents",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := p.policyWithoutSecrets()
			if err != nil {
				return err
			}
			var views []pipView
			for _, d := range config.Catalogue.All() {
				request, response := d.Accepts(pip.Request), d.Accepts(pip.Response)
				views = append(views, pipView{d.Code, d.Name, d.Initiator, d.Responder, d.Limits, request, response})
			}
			out := cli.NewListing(cmd, pipView.row, "PIP", "NAME", "ACK", "PERFORM", "VALIDATE", "RETRIES", "DOCUMENTS")
			return out.Print(views)
		},
	})
}

var shorten = strings.NewReplacer("a JSON object", "JSON", "a UBL", "UBL", "a RosettaNet", "RosettaNet", "an XML", "XML",
	"a CII", "CII", "an X12", "X12", "an EDIFACT", "EDIFACT")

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
	ack, perform, validate := cell(v.Limits.TimeToAck), cell(v.Limits.TimeToPerform), cell(v.Limits.TimeToValidate)
	return []string{string(v.Code), v.Name, ack, perform, validate, strconv.Itoa(v.Limits.Retries), shorten.Replace(documents)}
}

package partnercmd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
)

const configurationHead = `# For --config of "partner serve" and "partner send". docs/partner.md has every key.
# Only the counterparts below may send documents. "*" stands for each PIP that is not listed.
counterparts:
`

const counterpartEntry = `  %[1]q:
    receive:
      3C3:                          # invoices and credit notes
        rules: [amounts]            # the lines must add up; en16931 and peppol check more
        strict: true                # reject one whose figures cannot be checked, such as JSON
        duplicates: refuse          # never book one number twice
        approval: true              # a person accepts each, in pending/ or in the console
        sync: [full]                # our rejection then makes it fail on both sides
      3B2:                          # despatch advices, which have no amounts
        duplicates: refuse
        sync: [full]
      "*":
        rules: [amounts]            # where a document has figures
        duplicates: refuse
        sync: [full]
    send:
      3C3:
        rules: [amounts]
        strict: true
        duplicates: refuse
        time-to-validate: P14D      # for the other side's approval
      3A4:                          # orders
        rules: [amounts, answers]   # the response must refer to our order
        duplicates: refuse
        time-to-perform: P5D        # for the response, even over a long weekend
      3B2:                          # despatch advices, which have no amounts and get no response
        duplicates: refuse
      "*":
        rules: [amounts, answers]
        duplicates: refuse
    # If %[1]s has not joined the hub, docs/bridge.md tells how to make your key and a stand-in. Over AS2, only EDI
    # can be rejected, and an order and its response each go on their own. So put these two in the place of 3A4:
    #   3A19: {rules: [amounts], duplicates: refuse}    # orders
    #   3A20: {rules: [amounts], duplicates: refuse}    # responses to orders
    # bridge:
    #   as2: {name: ITS-NAME, url: "https://as2.%[1]s.example/in"}
    #   certificates: [%[1]s.crt]
`

func configure() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "init COUNTERPART... [--out FILE]",
		Short: "Write a commented configuration with the safe choices",
		Long: `Write a commented configuration for trading with some counterparts. It refuses duplicates, checks amounts
and that a response answers its request, and leaves each invoice for a person to approve. It overwrites no file.`,
		Example: "  partner init acme globex",
		Args:    cli.ArgsOrMore("COUNTERPART"),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, listed := []byte(configurationHead), []agreement.Party{}
			for _, arg := range args {
				name, err := agreement.ParseParty(arg)
				if err != nil {
					return cli.ExitUsage.With(err)
				} else if !slices.Contains(listed, name) {
					text, listed = fmt.Appendf(text, counterpartEntry, name), append(listed, name)
				}
			}
			if _, err := os.Lstat(out); err == nil {
				return hint.Wrap(fmt.Errorf("%s exists", out), "edit it, or name another file with --out")
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			if err := files.Replace(out, text); err != nil {
				return err
			}
			written := struct {
				File string `json:"file"`
			}{out}
			return cli.Print(cmd, written, "%[1]s is written: read it, and pass it with --config %[1]s\n", out)
		},
	}
	cmd.Flags().StringVar(&out, "out", "partner.yaml", "the `FILE` to write")
	return cmd
}

package partnercmd

import (
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner/wfxml"
)

// maxPasswordInput is far above any password, and keeps a wrong file from being read whole.
const maxPasswordInput = 1 << 10

type passwordHash struct {
	Hash string `json:"hash"`
}

func hashPassword() *cobra.Command {
	return &cobra.Command{
		Use:     "hash-password",
		Short:   "Read a Wf-XML user's password from stdin, and print the hash for the configuration",
		Example: "  partner hash-password < portal.password",
		Args:    cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readPassword(cmd)
			if err != nil {
				return err
			}
			hash, err := wfxml.HashPassword(strings.TrimRight(string(password), "\r\n"))
			if err != nil {
				return cli.ExitUsage.With(err)
			}
			return cli.Print(cmd, passwordHash{hash}, "%s\n", hash)
		},
	}
}

// readPassword does not echo what is typed at a terminal.
func readPassword(cmd *cobra.Command) ([]byte, error) {
	if in, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		cmd.PrintErr("Password: ")
		defer cmd.PrintErrln()
		return term.ReadPassword(int(in.Fd()))
	}
	data, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxPasswordInput))
	if err != nil {
		return nil, err
	}
	return text.DecodeBOM(data)
}

package partnercmd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

// How a command opens the party's engine.
const (
	reading = true // a party that has none gets none
	writing = false
)

// withEngine runs a replica of the party's engine that takes no work, for as long as a command uses it.
func (p *program) withEngine(cmd *cobra.Command, existing bool, use func(context.Context, *process.Engine) error) error {
	if _, err := p.speaker(); err != nil {
		return err
	}
	s, err := p.connect()
	if err != nil {
		return err
	}
	defer s.Close()
	h, err := host.Open(cmd.Context(), s.Conn, host.Config{Manager: s.config(p.Logger(cmd, slog.LevelError)), Existing: existing})
	if errors.Is(err, host.ErrNeverRan) {
		return hint.Wrap(fmt.Errorf("%s has never had a process or an object", s.party), "check --party")
	} else if err != nil {
		return err
	}
	err = use(cmd.Context(), (*process.Engine)(h))
	if closeErr := h.Close(); closeErr != nil {
		return closeErr
	}
	return err
}

// readJSON takes a flag's value: JSON itself, @FILE, or - for stdin. Empty gives nil.
func readJSON(cmd *cobra.Command, flag, value string) (data []byte, err error) {
	data = []byte(value)
	if name, isFile := strings.CutPrefix(value, "@"); isFile || value == "-" {
		if data, err = documents.ReadFile(name, cmd.InOrStdin()); err == nil {
			data, err = text.Unmark(data)
		}
		if err != nil {
			return nil, err
		}
	}
	if data, err = engine.Compact(data); err != nil {
		return nil, hint.Wrap(cli.Usagef("%s is %w", flag, err), `write JSON in single quotes, as '{"total": 12.50}', or name a file as @FILE`)
	}
	return data, nil
}

func group(use, short, long string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Long: long}
	cmd.AddCommand(commands...)
	return cmd
}

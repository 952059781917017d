package partner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/engine"
	"github.com/synservice/synservice/internal/files"
	"github.com/synservice/synservice/internal/hint"
	"github.com/synservice/synservice/internal/host"
	"github.com/synservice/synservice/internal/text"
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
		if data, err = files.ReadDocument(name, cmd.InOrStdin()); err == nil {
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

// A selection tells instances apart that have the same id.
type selection struct{ process, from string }

func (s *selection) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.process, "process", "", "only instances of the process with this `NAME`")
	cmd.Flags().StringVar(&s.from, "from", "", "only instances that this `PARTY` has started, by a document or from its engine")
}

func (s selection) passes(ref process.Ref) bool {
	return (s.process == "" || strings.EqualFold(s.process, ref.Process)) && (s.from == "" || strings.EqualFold(s.from, string(ref.From)))
}

func (s selection) find(ctx context.Context, e *process.Engine, id string) ([]*process.Instance, error) {
	if _, err := agreement.ParseID(id); err != nil {
		return nil, cli.ExitUsage.With(err)
	}
	found, err := e.Find(ctx, id)
	if found = slices.DeleteFunc(found, func(i *process.Instance) bool { return i == nil || !s.passes(i.Ref) }); err == nil && len(found) == 0 {
		err = hint.Wrap(fmt.Errorf("there is no instance with the id %q", id), `check --party; "partner process list" shows the instances`)
	}
	return found, err
}

// one prefers an instance that still runs.
func (s selection) one(ctx context.Context, e *process.Engine, id string) (*process.Instance, error) {
	found, err := s.find(ctx, e, id)
	if err != nil {
		return nil, err
	}
	if running := slices.DeleteFunc(slices.Clone(found), func(i *process.Instance) bool { return !i.Ended.IsZero() }); len(running) > 0 {
		found = running
	}
	if len(found) > 1 {
		var names []string
		for _, i := range found {
			names = append(names, title(i.Ref))
		}
		return nil, hint.Wrap(cli.Usagef("several instances have this id: %s", text.Clip(strings.Join(names, "; "), 400)), "pick one with --process or --from")
	}
	return found[0], nil
}

func title(ref process.Ref) string {
	if ref.From != "" {
		return fmt.Sprintf("%s (%s, from %s)", ref.ID, ref.Process, ref.From)
	}
	return fmt.Sprintf("%s (%s)", ref.ID, ref.Process)
}

func group(use, short, long string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Long: long}
	cmd.AddCommand(commands...)
	return cmd
}

package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

var errNoInstance = errors.New("there is no instance")

// A selection holds the flags that choose among instances with the same id.
type selection struct{ process, from, part string }

func (s *selection) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.process, "process", "", "only instances of the process with this `NAME`")
	cmd.Flags().StringVar(&s.from, "from", "", "only instances that this `PARTY` has started; your own name selects your own")
	cmd.Flags().StringVar(&s.part, "part", "", "only the `PART` with this name, of those that another party has handed over")
}

func (s selection) selects(e *process.Engine, ref process.Ref) bool {
	matches := func(flag, value string) bool { return flag == "" || strings.EqualFold(strings.TrimSpace(flag), value) }
	return matches(s.process, ref.Process) && matches(s.from, string(starter(e, ref))) && matches(s.part, ref.Part)
}

// starter returns the party that has started an instance, which may be this one.
func starter(e *process.Engine, ref process.Ref) agreement.Party {
	return cmp.Or(ref.From, (*host.Host)(e).Party())
}

func (s selection) find(ctx context.Context, e *process.Engine, id string) ([]*process.Instance, error) {
	if _, err := agreement.ParseID(id); err != nil {
		return nil, cli.ExitUsage.With(err)
	}
	all, err := e.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, hint.Wrap(fmt.Errorf("%w with the id %q", errNoInstance, id),
			`check --party; "partner process list" shows the instances`)
	}
	found := slices.DeleteFunc(slices.Clone(all), func(i *process.Instance) bool { return !s.selects(e, i.Ref) })
	if len(found) == 0 {
		return nil, hint.Wrap(fmt.Errorf("%w with the id %q that these flags select", errNoInstance, id),
			"there is %s", candidates(e, all))
	}
	return found, nil
}

// findOne prefers the instances that have the outermost task of path, which may be empty.
func (s selection) findOne(ctx context.Context, e *process.Engine, id, path string) (*process.Instance, error) {
	found, err := s.find(ctx, e, id)
	if err != nil {
		return nil, err
	}
	outermost, _, _ := strings.Cut(strings.TrimSpace(path), "/")
	outermost, _, _ = strings.Cut(outermost, "#")
	having := slices.DeleteFunc(slices.Clone(found), func(i *process.Instance) bool {
		return !slices.ContainsFunc(i.Tasks, func(t process.Task) bool { return t.Name == outermost })
	})
	if len(having) > 0 {
		found = having
	}
	// Ended instances count too. Otherwise, repeating a command after its instance has ended would act on another party's.
	if len(found) > 1 {
		err := cli.Usagef("several instances have this id: %s", candidates(e, found))
		return nil, hint.Wrap(err, "pick one by adding its flags")
	}
	return found[0], nil
}

// candidates lists the flags that select each instance.
func candidates(e *process.Engine, all []*process.Instance) string {
	var lines []string
	for _, i := range all {
		flags := fmt.Sprintf("--process %s --from %s", i.Process, starter(e, i.Ref))
		if i.Part != "" {
			flags += " --part " + i.Part
		}
		lines = append(lines, fmt.Sprintf("%s (%s)", flags, i.State))
	}
	return text.Clip(strings.Join(lines, "; "), 1000)
}

// origin is the FROM column of a listing.
func origin(ref process.Ref) string {
	if ref.Part != "" {
		return fmt.Sprintf("%s, part %s", ref.From, ref.Part)
	}
	return cmp.Or(string(ref.From), "-")
}

func title(ref process.Ref) string {
	if ref.From != "" {
		return fmt.Sprintf("%s (%s, from %s)", ref.ID, ref.Process, origin(ref))
	}
	return fmt.Sprintf("%s (%s)", ref.ID, ref.Process)
}

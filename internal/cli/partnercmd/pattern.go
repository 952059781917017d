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
	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/workflow/patterns"
)

func (p *program) pattern() *cobra.Command {
	return group("pattern", "Keep patterns in the hub's registry, which all gateways share",
		`A pattern is a named, typed step with several implementations. A task that names one gets the first that fits.
Each party has its own patterns. A gateway uses another party's only if its configuration says so.`,
		p.patternAdd("add FILE", "Store the pattern in a file, replacing this party's pattern of that name"),
		p.patternAdd("import FILE", "Store all patterns of an export as this party's; - reads stdin"),
		p.patternList("list", "List the patterns that this party can see", cli.Args()),
		p.patternList("search TEXT", "List the patterns whose definitions have all of these words",
			cli.FilterArgs("TEXT", cli.ArgsOrMore("TEXT"))),
		p.patternShow(), p.patternExport(), p.patternRemove())
}

// A registry is one party's copy of the hub's patterns, with the client that changes them.
type registry struct {
	patterns.Registry
	client *patterns.Client
	party  agreement.Party
}

func (p *program) withRegistry(cmd *cobra.Command, use func(context.Context, registry) error) error {
	return p.withSession(func(s session) (err error) {
		r := registry{party: s.party}
		if r.client, err = patterns.NewClient(s.Conn, s.ns, s.party); err != nil {
			return err
		}
		if r.Registry, err = r.client.Read(cmd.Context()); err != nil {
			return err
		}
		return use(cmd.Context(), r)
	})
}

type patternView struct {
	Name            string          `json:"pattern"`
	Author          agreement.Party `json:"author,omitempty"`
	About           string          `json:"about,omitempty"`
	Is              []string        `json:"is,omitempty"`
	Input           string          `json:"input"`
	Returns         string          `json:"returns"`
	Implementations []string        `json:"implementations"`
	Source          string          `json:"source,omitempty"`
}

func viewPattern(p *patterns.Pattern) patternView {
	v := patternView{p.Name, p.Author, p.About, p.Is, p.Input.String(), p.Returns.String(), nil, p.Source}
	for _, i := range p.Implementations {
		v.Implementations = append(v.Implementations, i.Name)
	}
	return v
}

func printPatterns(cmd *cobra.Command, all []*patterns.Pattern) error {
	var views []patternView
	for _, pattern := range all {
		views = append(views, viewPattern(pattern))
	}
	return cli.NewListing(cmd, func(v patternView) []string {
		is, implementations := cmp.Or(strings.Join(v.Is, ", "), "-"), cmp.Or(strings.Join(v.Implementations, ", "), "-")
		return []string{v.Name, cmp.Or(string(v.Author), "(built in)"), is, implementations, text.Clip(v.About, 100)}
	}, "PATTERN", "AUTHOR", "IS", "IMPLEMENTATIONS", "ABOUT").Print(views)
}

func (p *program) patternAdd(use, short string) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cli.Args("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			data, err := documents.ReadFile(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			added, err := patterns.Parse(data)
			if err == nil {
				err = yamlfile.CheckLookalikes(data)
			}
			if err != nil {
				return cli.ExitFailure.With(fmt.Errorf("%s, %w", args[0], err))
			}
			return p.withRegistry(cmd, func(ctx context.Context, r registry) error {
				if err := r.client.Add(ctx, added); errors.As(err, new(*patterns.NoFitError)) {
					return cli.ExitFailure.With(err)
				} else if err != nil {
					return err
				}
				for _, pattern := range added {
					pattern.Author = r.party
				}
				return printPatterns(cmd, added)
			})
		},
	}
}

func (p *program) patternList(use, short string, args cobra.PositionalArgs) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: args,
		RunE: func(cmd *cobra.Command, args []string) error {
			words := strings.Fields(strings.ToLower(strings.Join(args, " ")))
			return p.withRegistry(cmd, func(_ context.Context, r registry) error {
				return printPatterns(cmd, slices.DeleteFunc(r.Registry, func(pattern *patterns.Pattern) bool {
					all := strings.ToLower(fmt.Sprintln(pattern.Name, pattern.Author, pattern.About, pattern.Source))
					return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) })
				}))
			})
		},
	}
}

func (r registry) named(name string) (patterns.Registry, error) {
	found := r.Named(strings.ToLower(strings.TrimSpace(name)))
	if len(found) == 0 {
		return nil, hint.Wrap(fmt.Errorf("there is no pattern %.70q", name), `"partner pattern list" shows the names`)
	}
	return found, nil
}

func (p *program) patternShow() *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Show each author's pattern of a name, and the patterns that are kinds of it",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withRegistry(cmd, func(_ context.Context, r registry) error {
				found, err := r.named(args[0])
				if err != nil {
					return err
				}
				if p.JSON {
					return printPatterns(cmd, found)
				}
				var b strings.Builder
				for _, pattern := range found {
					if v := viewPattern(pattern); v.Author == "" {
						fmt.Fprintf(&b, "# built in\npattern: %s\nabout: %s\ninput: %s\nreturns: %s\n",
							v.Name, v.About, v.Input, v.Returns)
					} else {
						fmt.Fprintf(&b, "# by %s\n%s\n", v.Author, text.Sanitize(v.Source))
					}
				}
				for _, kind := range r.Kinds(found[0].Name) {
					fmt.Fprintf(&b, "# %s, by %s, is a %s\n", kind.Name, kind.Author, found[0].Name)
				}
				return cli.Printf(cmd, "%s", &b)
			})
		},
	}
}

func (p *program) patternExport() *cobra.Command {
	var author string
	cmd := &cobra.Command{
		Use:   "export [NAME...]",
		Short: "Print an author's patterns as one file, for import",
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withRegistry(cmd, func(_ context.Context, r registry) error {
				by := agreement.Party(strings.ToLower(cmp.Or(author, string(r.party))))
				r.Registry = slices.DeleteFunc(r.Registry, func(pattern *patterns.Pattern) bool { return pattern.Author != by })
				chosen := r.Registry
				if len(args) > 0 {
					chosen = nil
				}
				for _, name := range args {
					found, err := r.named(name)
					if err != nil {
						return err
					}
					chosen = append(chosen, found...)
				}
				if p.JSON {
					return printPatterns(cmd, chosen)
				}
				return cli.Printf(cmd, "%s", patterns.Export(chosen))
			})
		},
	}
	cmd.Flags().StringVar(&author, "author", "", "the `PARTY` whose patterns to print (default: this one)")
	return cmd
}

func (p *program) patternRemove() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove one of this party's patterns; running instances keep their implementation",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withRegistry(cmd, func(ctx context.Context, r registry) error {
				if err := r.client.Put(ctx, args[0], ""); err != nil {
					return err
				}
				cmd.PrintErrf("%s has no pattern %s now\n", r.party, text.SingleLine(args[0]))
				return nil
			})
		},
	}
}

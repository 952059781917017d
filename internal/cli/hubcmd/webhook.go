package hubcmd

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	maxURL = 2000
	// retriesAtOnce keeps one question within its time, since each is a synced write.
	retriesAtOnce = 100
)

func (p program) webhook() *cobra.Command {
	cmd := &cobra.Command{Use: "webhook", Short: "Have a party's or listener's results posted to a URL"}
	cmd.AddCommand(p.setWebhook(), p.listWebhooks(), p.removeWebhook(), p.failedWebhooks(), p.retryWebhook())
	return cmd
}

// named runs a command whose first argument is a party or a listener.
func (p program) named(run func(*cobra.Command, desk, agreement.Party, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		name, err := agreement.ParseParty(args[0])
		if err != nil {
			return cli.ExitUsage.With(err)
		}
		d, err := p.desk()
		if err != nil {
			return err
		}
		defer d.Close()
		return run(cmd, d, name, args[1:])
	}
}

func (p program) setWebhook() *cobra.Command {
	var hook webhook.Hook
	var out string
	cmd := &cobra.Command{
		Use:     "set NAME URL --out FILE",
		Aliases: []string{"add"},
		Short:   "Post NAME's results from now on, and write the new secret that signs them",
		Args:    cli.Args("NAME", "URL"),
		RunE: p.named(func(cmd *cobra.Command, d desk, name agreement.Party, args []string) error {
			hook.URL = strings.TrimSpace(args[0])
			if u, err := url.Parse(hook.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || len(hook.URL) > maxURL {
				return cli.Usagef("this is not an HTTP URL of at most %d bytes: write it as https://erp.example/results", maxURL)
			}
			if old, _ := findWebhook(cmd.Context(), d, name); old != nil && old.Stopped { // setting it reports any fault
				cmd.PrintErrf("note: the webhook was stopped; \"synservice webhook retry %s\" sends what it has missed\n", name)
			}
			secret := make([]byte, 32)
			_, _ = rand.Read(secret) // it never fails
			hook.Secret = "whsec_" + base64.StdEncoding.EncodeToString(secret)
			// The hub is told only if the file can be written, and the old secret stays unless the hub has the new one.
			err := files.WriteWhole(out, func(w io.Writer) error {
				if _, err := fmt.Fprintln(w, hook.Secret); err != nil {
					return err
				}
				_, err := ask(cmd.Context(), d, service.ChangeWebhooks, []webhook.Command{{Verb: webhook.Set, Name: name, Hook: &hook}})
				if err != nil && !rpc.IsFinal(err) {
					return fmt.Errorf("the hub may or may not have the new secret, so run this command again: %w", err)
				}
				return err
			})
			if err != nil {
				return err
			}
			return say(p, cmd, map[string]agreement.Party{"set": name}, "webhook of %s: set; give it the secret in %s\n", name, out)
		}),
	}
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` for the secret")
	cmd.Flags().BoolVar(&hook.EveryRule, "every-rule", false, "also give a listener results under other rules than all")
	cmd.Flags().BoolVar(&hook.Final, "final", false, "only results to act on: of a conversation's two agreements, only the last")
	cli.Require(cmd, "out")
	return cmd
}

// findWebhook returns nil if there is none.
func findWebhook(ctx context.Context, d desk, name agreement.Party) (*webhook.Listed, error) {
	hooks, err := ask(ctx, d, service.ListWebhooks, struct{}{})
	if i := slices.IndexFunc(hooks, func(h webhook.Listed) bool { return h.Name == name }); i >= 0 {
		return &hooks[i], err
	}
	return nil, err
}

func (p program) removeWebhook() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Stop posting NAME's results; its feed still has them",
		Args:  cli.Args("NAME"),
		RunE: p.named(func(cmd *cobra.Command, d desk, name agreement.Party, _ []string) error {
			if hook, err := findWebhook(cmd.Context(), d, name); err != nil {
				return err
			} else if hook == nil {
				return say(p, cmd, map[string]agreement.Party{"absent": name}, "webhook of %s: there is none\n", name)
			}
			if _, err := ask(cmd.Context(), d, service.ChangeWebhooks, []webhook.Command{{Verb: webhook.Remove, Name: name}}); err != nil {
				return err
			}
			return say(p, cmd, map[string]agreement.Party{"removed": name}, "webhook of %s: removed\n", name)
		}),
	}
}

func (p program) listWebhooks() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the webhooks",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := p.desk()
			if err != nil {
				return err
			}
			defer d.Close()
			hooks, err := ask(cmd.Context(), d, service.ListWebhooks, struct{}{})
			out := cli.NewListing(cmd, p.JSON, []string{"NAME", "URL", "RESULTS", "STATE"}, hookRow)
			for i := 0; i < len(hooks) && err == nil; i++ {
				err = out.Add(hooks[i])
			}
			if err != nil {
				return err
			}
			return out.Close()
		},
	}
}

func hookRow(h webhook.Listed) []string {
	results, state := "all", "active"
	if h.Final {
		results = "final"
	}
	if h.Stopped {
		state = fmt.Sprintf(`stopped by status 410: go on with "webhook retry %s"`, h.Name)
	} else if !h.PausedUntil.IsZero() {
		state = "paused by the receiver until " + cli.Time(h.PausedUntil)
	}
	return []string{string(h.Name), h.URL, results, state}
}

func (p program) failedWebhooks() *cobra.Command {
	return &cobra.Command{
		Use:   "failed",
		Short: "List the results that have not arrived",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			header := []string{"NAME", "ID", "ATTEMPTS", "NEXT", "ERROR"}
			return listing(cmd.Context(), p, service.Undelivered, "", cli.NewListing(cmd, p.JSON, header, func(f webhook.Failure) []string {
				next := "now"
				if f.GivenUp {
					next = "given up"
				} else if !f.Next.IsZero() {
					next = cli.Time(f.Next)
				}
				return []string{string(f.Name), f.ID, fmt.Sprint(f.Attempts), next, f.Error}
			}))
		},
	}
}

func (p program) retryWebhook() *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:   "retry NAME",
		Short: "Send NAME's failed deliveries again, now, and go on if its webhook is stopped or paused",
		Args:  cli.Args("NAME"),
		RunE: p.named(func(cmd *cobra.Command, d desk, name agreement.Party, _ []string) error {
			if hook, err := findWebhook(cmd.Context(), d, name); err != nil {
				return err
			} else if hook == nil {
				return hint.Wrap(fmt.Errorf("%s has no webhook", name), `"synservice webhook list" shows who has one`)
			}
			// This comes first, so that nothing is withheld after the failures have been listed.
			if _, err := ask(cmd.Context(), d, service.ChangeWebhooks, []webhook.Command{{Verb: webhook.Resume, Name: name}}); err != nil {
				return err
			}
			n, err := retry(cmd.Context(), d, func(f webhook.Failure) bool { return f.Name == name && (id == "" || f.ID == id) })
			if err != nil {
				return err
			}
			return say(p, cmd, map[string]int{"retried": n}, "sent again: %d\n", n)
		}),
	}
	cmd.Flags().StringVar(&id, "id", "", "only those with this `ID`")
	return cmd
}

func retry(ctx context.Context, d desk, wanted func(webhook.Failure) bool) (int, error) {
	var commands []webhook.Command
	err := rpc.Pages(func(after string) (payload.Page, error) {
		return ask(ctx, d, service.Undelivered, payload.ListRequest{After: after})
	}, func(f webhook.Failure) error {
		if wanted(f) {
			commands = append(commands, webhook.Command{Verb: webhook.Retry, Name: f.Name, Key: f.Key})
		}
		return nil
	})
	for some := range slices.Chunk(commands, retriesAtOnce) {
		if err == nil {
			_, err = ask(ctx, d, service.ChangeWebhooks, some)
		}
	}
	return len(commands), err
}

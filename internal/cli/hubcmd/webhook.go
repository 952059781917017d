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
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	maxURL = 2000
	// retriesAtOnce keeps one query within its timeout, since each retry is a synced write.
	retriesAtOnce = 100
)

func (p program) webhook() *cobra.Command {
	cmd := &cobra.Command{Use: "webhook", Short: "Have a party's or listener's results posted to a URL"}
	cmd.AddCommand(p.setWebhook(), p.listWebhooks(), p.removeWebhook(), p.failedWebhooks(), p.retryWebhook())
	return cmd
}

// A webhookAction gets the party or listener of the first argument, and the other arguments.
type webhookAction func(cmd *cobra.Command, s session, name agreement.Party, args []string) error

func (p program) onWebhook(run webhookAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		name, err := agreement.ParseParty(args[0])
		if err != nil {
			return cli.ExitUsage.With(err)
		}
		return p.withSession(func(s session) error { return run(cmd, s, name, args[1:]) })
	}
}

func (s session) changeWebhooks(ctx context.Context, commands ...webhook.Command) error {
	_, err := ask(ctx, s, service.ChangeWebhooks, commands)
	return err
}

func isHTTP(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

func (p program) setWebhook() *cobra.Command {
	var hook webhook.Hook
	var out string
	cmd := &cobra.Command{
		Use:     "set NAME URL --out FILE",
		Aliases: []string{"add"},
		Short:   "Post NAME's results from now on, and write the new secret that signs them",
		Args:    cli.Args("NAME", "URL"),
		RunE: p.onWebhook(func(cmd *cobra.Command, s session, name agreement.Party, args []string) error {
			hook.URL = strings.TrimSpace(args[0])
			if !isHTTP(hook.URL) || len(hook.URL) > maxURL {
				return cli.Usagef("this is not an HTTP URL of at most %d bytes: write it as https://erp.example/results", maxURL)
			}
			if old, _ := findWebhook(cmd.Context(), s, name); old != nil && old.Stopped { // any error comes again below
				cmd.PrintErrf("note: the webhook was stopped; \"synservice webhook retry %s\" sends what it has missed\n", name)
			}
			secret := make([]byte, 32)
			_, _ = rand.Read(secret) // it never fails
			hook.Secret = "whsec_" + base64.StdEncoding.EncodeToString(secret)
			// The hub gets the new secret only if the file can be written, and the file is replaced only once the hub has it.
			err := files.WriteSecretStream(out, func(w io.Writer) error {
				if _, err := fmt.Fprintln(w, hook.Secret); err != nil {
					return err
				}
				err := s.changeWebhooks(cmd.Context(), webhook.Command{Verb: webhook.Set, Name: name, Hook: &hook})
				if err != nil && !rpc.IsFinal(err) {
					return fmt.Errorf("the hub may or may not have the new secret, so run this command again: %w", err)
				}
				return err
			})
			if err != nil {
				return err
			}
			return cli.Print(cmd, map[string]agreement.Party{"set": name},
				"webhook of %s: set; give it the secret in %s\n", name, out)
		}),
	}
	cmd.Flags().StringVar(&out, "out", "", "the `FILE` for the secret")
	cmd.Flags().BoolVar(&hook.EveryRule, "every-rule", false, "also post a listener's results under rules other than all")
	cmd.Flags().BoolVar(&hook.Reminders, "reminders", false,
		"also post what awaits the party's answer, and when little time is left")
	cmd.Flags().BoolVar(&hook.Final, "final", false, "only results to act on: of a conversation's two agreements, only the last")
	cli.Require(cmd, "out")
	return cmd
}

// findWebhook returns nil if there is none.
func findWebhook(ctx context.Context, s session, name agreement.Party) (*webhook.Listed, error) {
	hooks, err := ask(ctx, s, service.ListWebhooks, struct{}{})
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
		RunE: p.onWebhook(func(cmd *cobra.Command, s session, name agreement.Party, _ []string) error {
			if hook, err := findWebhook(cmd.Context(), s, name); err != nil {
				return err
			} else if hook == nil {
				return cli.Print(cmd, map[string]agreement.Party{"absent": name}, "webhook of %s: there is none\n", name)
			}
			if err := s.changeWebhooks(cmd.Context(), webhook.Command{Verb: webhook.Remove, Name: name}); err != nil {
				return err
			}
			return cli.Print(cmd, map[string]agreement.Party{"removed": name}, "webhook of %s: removed\n", name)
		}),
	}
}

func (p program) listWebhooks() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the webhooks",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withSession(func(s session) error {
				hooks, err := ask(cmd.Context(), s, service.ListWebhooks, struct{}{})
				if err != nil {
					return err
				}
				return cli.NewListing(cmd, webhookRow, "NAME", "URL", "RESULTS", "STATE").Print(hooks)
			})
		},
	}
}

func webhookRow(h webhook.Listed) []string {
	results, state := "all", "active"
	if h.Final {
		results = "final"
	}
	if h.Reminders {
		results += ", and reminders"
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
		Short: "List the results whose delivery has failed",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printList(cmd.Context(), p, service.Undelivered, "", cli.NewListing(cmd, func(f webhook.Delivery) []string {
				next := "now"
				if f.GivenUp {
					next = "given up"
				} else if !f.Next.IsZero() {
					next = cli.Time(f.Next)
				}
				return []string{string(f.Name), f.ID, fmt.Sprint(f.Attempts), next, f.Error}
			}, "NAME", "ID", "ATTEMPTS", "NEXT", "ERROR"))
		},
	}
}

func (p program) retryWebhook() *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:   "retry NAME",
		Short: "Send NAME's failed deliveries again, now, and resume its webhook if it is stopped or paused",
		Args:  cli.Args("NAME"),
		RunE: p.onWebhook(func(cmd *cobra.Command, s session, name agreement.Party, _ []string) error {
			if hook, err := findWebhook(cmd.Context(), s, name); err != nil {
				return err
			} else if hook == nil {
				return hint.Wrap(fmt.Errorf("%s has no webhook", name), `"synservice webhook list" shows who has one`)
			}
			// Resume first: a stopped webhook would go on holding back results after the failures have been listed.
			if err := s.changeWebhooks(cmd.Context(), webhook.Command{Verb: webhook.Resume, Name: name}); err != nil {
				return err
			}
			var retries []webhook.Command
			err := eachItem(cmd.Context(), s, service.Undelivered, "", func(f webhook.Delivery) error {
				if f.Name == name && (id == "" || f.ID == id) {
					retries = append(retries, webhook.Command{Verb: webhook.Retry, Name: f.Name, Key: f.Key})
				}
				return nil
			})
			if err != nil {
				return err
			}
			for batch := range slices.Chunk(retries, retriesAtOnce) {
				if err := s.changeWebhooks(cmd.Context(), batch...); err != nil {
					return err
				}
			}
			return cli.Print(cmd, map[string]int{"retried": len(retries)}, "sent again: %d\n", len(retries))
		}),
	}
	cmd.Flags().StringVar(&id, "id", "", "only those with this `ID`")
	return cmd
}

// Package partnercmd holds the commands of the partner program.
package partnercmd

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/subject"
)

// storeWait bounds the time until input is stored. It outlasts an election in a cluster.
const storeWait = 30 * time.Second

type program struct {
	*cli.Globals
	party, configFile string
}

// Command returns the program.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "partner",
		Short: "Take part in agreements and conversations, for one party",
		Long: `Take part in agreements and conversations, for one party.

Exit codes: 0 agreed success, or done; 3 agreed failure, or an invalid document;
4 stored, and no result yet; 1 any other error; 2 wrong usage.`,
	}
	p := &program{Globals: cli.AddGlobals(root)}
	root.PersistentFlags().StringVar(&p.party, "party", "", "this party's or listener's `NAME` (SYN_PARTY; default: the one in --creds)")
	cli.AddGroup(root, "Agreements", p.outcome(), p.watch(), p.status(), p.reconcile())
	cli.AddGroup(root, "Conversations", p.send(), p.serve(), p.list(), p.refused(), p.validate(), p.pips(), p.rehearse(), cli.HealthCommand(""))
	cli.AddGroup(root, "Evidence", p.evidence(), p.verify(), p.keys(), p.reinstate())
	cli.AddGroup(root, "Processes and objects", p.process(), p.task(), p.worker(), p.pattern(), p.object())
	return root
}

// An identity is who we are, and at which service.
type identity struct {
	party agreement.Party
	ns    subject.Namespace
	creds *agreement.Credentials // the party's own, or nil
}

func (p *program) identity() (id identity, err error) {
	p.Use("party")
	name := cmp.Or(p.party, os.Getenv("SYN_PARTY"))
	if id.creds, err = p.Credentials(); err != nil {
		return id, err
	}
	if p.Kind() == trust.Operator { // who may act for anyone, and signs for nobody
		id.creds = nil
	}
	if id.creds != nil {
		name = cmp.Or(name, string(id.creds.Name))
		if !strings.EqualFold(strings.TrimSpace(name), string(id.creds.Name)) {
			return id, hint.Wrap(fmt.Errorf("%s holds the credentials of %s, which cannot act as %.70s", p.CredsFile(), id.creds.Name, name), "leave out --party, or pass that party's own file")
		}
	}
	if name == "" {
		return id, hint.Wrap(cli.Usagef("no party is named"), "pass --party NAME or --creds FILE, or set SYN_PARTY")
	}
	if id.party, err = agreement.ParseParty(name); err != nil {
		return id, cli.Usagef("--party: %w", err)
	}
	id.ns, err = p.Namespace()
	return id, err
}

// A session is an identity with a connection.
type session struct {
	identity
	*nats.Conn
}

// speaker is identity for a command that only a party can run.
func (p *program) speaker() (identity, error) {
	id, err := p.identity()
	if kind := p.Kind(); err == nil && (kind == trust.Listener || kind == trust.Topic) {
		err = hint.Wrap(fmt.Errorf("%s is a %s, and has no say", id.party, kind), `"partner watch" prints its results`)
	}
	return id, err
}

func (p *program) connect() (session, error) {
	id, err := p.identity()
	if err != nil {
		return session{}, err
	}
	nc, err := p.Connect("partner " + string(id.party))
	return session{id, nc}, err
}

// client returns an agreement client, which ends with the connection.
func (s session) client() (*agreement.Client, error) {
	options := []agreement.Option{agreement.WithNamespace(string(s.ns))}
	if s.creds != nil {
		options = slices.Insert(options, 0, agreement.WithCredentials(s.creds))
	}
	return agreement.NewClient(s.Conn, s.party, options...)
}

func (s session) config(log *slog.Logger) conversation.Config {
	return conversation.Config{Party: s.party, Namespace: string(s.ns), Credentials: s.creds, Logger: log}
}

// names turns a flag's list into parties. A comma at the end names nobody.
func names(list []string) (parties []agreement.Party) {
	for _, name := range list {
		if strings.TrimSpace(name) != "" {
			parties = append(parties, agreement.Party(name))
		}
	}
	return parties
}

// A limit is a flag for a duration that may be absent, but not zero.
type limit duration.Duration

func (l *limit) String() string { return "" }
func (l *limit) Type() string   { return "D" }

func (l *limit) Set(s string) error {
	if err := (*duration.Duration)(l).Set(s); err != nil || *l > 0 {
		return err
	}
	return cli.Usagef("it must be above zero")
}

// A wait is the --wait flag. Without it, a command waits for the result.
type wait struct {
	duration time.Duration
	given    bool
}

func (w *wait) String() string { return "" }
func (w *wait) Type() string   { return "D" }

func (w *wait) Set(s string) (err error) {
	if w.duration, err = duration.Parse(s); err == nil && w.duration < 0 {
		err = cli.Usagef("it must not be negative")
	}
	w.given = true
	return err
}

func (w *wait) add(cmd *cobra.Command) {
	cmd.Flags().Var(w, "wait", "stop waiting after this long, with exit code 4; 0 returns once the input is stored. It has no effect on the result")
}

func (w *wait) context(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.given {
		return context.WithTimeout(ctx, w.duration)
	}
	return context.WithCancel(ctx)
}

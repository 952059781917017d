package partnercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/queue/diskcache"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/process"
)

// An identity is the name under which a command acts, and the namespace of its service.
type identity struct {
	party    agreement.Party
	ns       subject.Namespace
	creds    *agreement.Credentials // the party's own, or nil
	sealKeys string                 // a folder, or empty
}

func (p *program) identity() (id identity, err error) {
	p.Use("party")
	name := cmp.Or(p.party, os.Getenv("SYN_PARTY"))
	if id.creds, err = p.Credentials(); err != nil {
		return id, err
	}
	if p.Kind() == keys.Operator { // an operator may act as any party, but cannot sign for it
		id.creds = nil
	}
	if id.creds != nil {
		name = cmp.Or(name, string(id.creds.Name))
		if !strings.EqualFold(strings.TrimSpace(name), string(id.creds.Name)) {
			err := fmt.Errorf("%s holds the credentials of %s, which cannot act as %.70s", p.CredsFile(), id.creds.Name, name)
			return id, hint.Wrap(err, "leave out --party, or pass that party's own file")
		}
	}
	if name == "" && p.Kind() == keys.Operator {
		return id, hint.Wrap(cli.Usagef("no party is named, and %s is an operator's file", p.CredsFile()),
			"pass --party NAME to act as that party")
	} else if name == "" {
		return id, hint.Wrap(cli.Usagef("no party is named"), "pass --party NAME or --creds FILE, or set SYN_PARTY")
	}
	if id.party, err = agreement.ParseParty(name); err != nil {
		return id, cli.Usagef("--party: %w", err)
	}
	id.sealKeys = p.sealFolder(id)
	id.ns, err = p.Namespace()
	return id, err
}

// partyIdentity is identity for a command that a listener or a topic cannot run.
func (p *program) partyIdentity() (identity, error) {
	id, err := p.identity()
	if kind := p.Kind(); err == nil && (kind == keys.Listener || kind == keys.Topic) {
		err = hint.Wrap(fmt.Errorf("%s is a %s, and has no say", id.party, kind), `"partner watch" prints its results`)
	}
	return id, err
}

// A session is an identity with a connection.
type session struct {
	identity
	*nats.Conn
	client *agreement.Client // nil outside withClient
}

func (p *program) withSession(use func(session) error) error {
	id, err := p.identity()
	if err != nil {
		return err
	}
	nc, err := p.Connect("partner " + string(id.party))
	if err != nil {
		return err
	}
	defer nc.Close()
	defer p.FollowHub(nc)()
	return use(session{identity: id, Conn: nc})
}

// withPartySession is withSession for a command that a listener or a topic cannot run.
func (p *program) withPartySession(use func(session) error) error {
	if _, err := p.partyIdentity(); err != nil {
		return err
	}
	return p.withSession(use)
}

// withClient is withSession with an agreement client.
func (p *program) withClient(use func(session) error) error {
	return p.withSession(func(s session) (err error) {
		options := []agreement.Option{agreement.WithNamespace(string(s.ns))}
		if s.creds != nil {
			options = slices.Insert(options, 0, agreement.WithCredentials(s.creds))
		}
		if s.client, err = agreement.NewClient(s.Conn, s.party, options...); err != nil {
			return err
		}
		defer s.client.Close()
		return use(s)
	})
}

func (s session) config(log *slog.Logger) conversation.Config {
	return conversation.Config{Party: s.party, Namespace: string(s.ns), Credentials: s.creds, SealKeys: s.sealKeys, Logger: log}
}

// brief keeps a command from loading a large state. It asks a running replica, or else uses the user's cache folder.
func (s session) brief(ctx context.Context) context.Context {
	caching := runner.Caching{Brief: true}
	if dir, err := os.UserCacheDir(); err == nil {
		// Two hubs may have queues of the same name, which would keep replacing each other's file.
		hub := xxhash.Sum64String(cmp.Or(s.ConnectedClusterName(), s.ConnectedUrlRedacted()))
		caching.File = diskcache.In(filepath.Join(dir, "synservice", fmt.Sprintf("%016x", hub)))
	}
	return runner.WithCaching(ctx, caching)
}

// ledger reads the party's conversations, and runs no handler.
func (s session) ledger(ctx context.Context) (*conversation.Ledger, error) {
	ctx, cancel := link.WithIdleTimeout(s.brief(ctx), s.Conn, storeWait)
	defer cancel()
	return conversation.Read(ctx, s.Conn, s.config(slog.New(slog.DiscardHandler)))
}

// Whether a command fails for a party that has never had an engine, or creates one.
const (
	mustExist = true
	mayCreate = false
)

// withEngine runs a replica of the party's engine, which takes no work, until use returns.
func (p *program) withEngine(cmd *cobra.Command, existing bool, use func(context.Context, *process.Engine) error) error {
	return p.withPartySession(func(s session) error {
		config := host.Config{Manager: s.config(p.Logger(cmd, slog.LevelError)), Existing: existing}
		if p.tiePolicy != nil {
			config.Request, config.MayMix = p.tiePolicy.Request, p.tiePolicy.MayMix
		}
		h, err := host.Open(s.brief(cmd.Context()), s.Conn, config)
		if errors.Is(err, host.ErrNeverRan) {
			return hint.Wrap(fmt.Errorf("%s has never had a process or an object", s.party), "check --party")
		} else if err != nil {
			return err
		}
		err = use(cmd.Context(), (*process.Engine)(h))
		return cmp.Or(h.Close(), err)
	})
}

// onEngine returns the RunE of a command that needs only an existing engine.
func (p *program) onEngine(run func(*cobra.Command, *process.Engine, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return p.withEngine(cmd, mustExist, func(_ context.Context, e *process.Engine) error { return run(cmd, e, args) })
	}
}

// withManager runs a replica of the party's manager, which has no handler and has read all input, until use returns.
func (p *program) withManager(cmd *cobra.Command, s session, use func(context.Context, *conversation.Manager) error) error {
	ctx, cancel := link.WithIdleTimeout(s.brief(cmd.Context()), s.Conn, storeWait)
	defer cancel()
	m, err := conversation.Open(ctx, s.Conn, s.config(p.Logger(cmd, slog.LevelWarn)))
	if err != nil {
		return err
	}
	if err = m.CatchUp(ctx); err == nil {
		err = use(ctx, m)
	}
	return cmp.Or(m.Close(), err)
}

// withExistingEngine gives use the party's engine, which has read all input, or nil if the party has never had one.
func (p *program) withExistingEngine(ctx context.Context, s session, use func(*host.Host) error) error {
	if kind := p.Kind(); kind == keys.Listener || kind == keys.Topic {
		return use(nil)
	}
	h, err := host.Open(s.brief(ctx), s.Conn, host.Config{Manager: s.config(slog.New(slog.DiscardHandler)), Existing: true})
	if errors.Is(err, host.ErrNeverRan) {
		return use(nil)
	} else if err != nil {
		return err
	}
	defer func() { _ = h.Close() }() // it has only read
	if _, err := h.Read(ctx); err != nil {
		return err
	}
	return use(h)
}

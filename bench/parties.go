package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli/bench"
	"github.com/synservice/synservice/internal/cli/load"
)

// parties connects many parties with credentials, and measures two of them while the rest are idle, and then all.
func (l lab) parties(ctx context.Context) error {
	names := []agreement.Party{"buyer", "seller"}
	few, err := l.startSecured(ctx, names)
	if err != nil {
		return err
	}
	defer few.remove()
	for len(names) < l.scaled(1000) {
		names = append(names, agreement.Party(fmt.Sprint("firm-", len(names))))
	}
	many, err := l.startSecured(ctx, names)
	if err != nil {
		return err
	}
	defer many.remove()
	clients := make([]*agreement.Client, len(names))
	for i, name := range names {
		if clients[i], err = many.client(ctx, name); err != nil {
			return err
		}
	}
	if err := l.reportIdle(fmt.Sprintf("%d parties, connected and idle", len(names)), many.cmd.Process.Pid); err != nil {
		return err
	}

	runs := 0
	everyone := &contender{name: fmt.Sprintf("all of %d parties, in changing pairs", len(names)), measure: func(ctx context.Context) (load.Report, error) {
		runs++
		side := func(own uint64) load.Side[agreement.Result] {
			return func(ctx context.Context, n uint64) (agreement.Result, error) {
				a, b := n%uint64(len(names)), (n+1)%uint64(len(names))
				return clients[(n+own)%uint64(len(names))].Agree(ctx, agreement.Outcome{ID: fmt.Sprint(runs, "-", n), Parties: []agreement.Party{names[a], names[b]}, Outcome: agreement.Success})
			}
		}
		return load.Run(ctx, l.plan(512), load.Pair(side(0), side(1), func(_ uint64, a, b agreement.Result) error {
			if !a.Succeeded() || !bytes.Equal(a.Bytes(), b.Bytes()) {
				return fmt.Errorf("%w: %s and %s", load.ErrWrong, a.Bytes(), b.Bytes())
			}
			return nil
		}))
	}}
	work := bench.Config{Plan: l.plan(512)}
	two := many.contender(fmt.Sprintf("2 of %d parties", len(names)), work)
	return l.measureInTurns(ctx, []*contender{few.contender("2 of 2 parties", work), two, everyone})
}

func (l lab) startSecured(ctx context.Context, names []agreement.Party) (*hub, error) {
	h, err := l.newHub()
	if err != nil {
		return nil, err
	}
	h.Credentials = h.data
	if _, err := h.Admit(h.data, names...); err != nil {
		return nil, err
	}
	took, err := h.start(ctx)
	fmt.Printf("%d parties: ready after %.2f s\n", len(names), took.Seconds())
	return h, err
}

// backlog leaves many of the buyer's conversations open with a party that is offline, and measures its others.
func (h *hub) backlog(ctx context.Context) error {
	n := h.scaled(100_000)
	if err := h.withBuyer(ctx, func(m *conversation.Manager) error {
		report, err := load.Run(ctx, counted(256, n), load.Each(func(ctx context.Context, n uint64) error {
			id := fmt.Sprint("OPEN-", n)
			_, err := m.Start(ctx, conversation.Request{ID: id, To: "absent", PIP: "3A4", Document: bench.Order(id)})
			return err
		}))
		fmt.Printf("%d conversations opened in %.0f s\n", n, report.Seconds)
		return err
	}); err != nil {
		return err
	}
	began := time.Now()
	if err := h.withBuyer(ctx, func(*conversation.Manager) error {
		fmt.Printf("their manager starts again in %.2f s\n", time.Since(began).Seconds())
		debug.FreeOSMemory()
		return h.reportIdle("the process of that manager, idle", os.Getpid())
	}); err != nil {
		return err
	}
	work := bench.Config{Plan: h.plan(256), Work: bench.Conversations}
	return h.measureInTurns(ctx, []*contender{
		{name: "conversations, with none open", measure: h.onEmptyHub(work)},
		h.contender(fmt.Sprintf("conversations, with %d open", n), work),
	})
}

func (h *hub) withBuyer(ctx context.Context, work func(*conversation.Manager) error) error {
	nc, _, err := h.Connect("buyer")
	if err != nil {
		return err
	}
	defer nc.Close()
	m, err := conversation.Open(ctx, nc, conversation.Config{Party: "buyer", Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	return errors.Join(work(m), m.Close())
}

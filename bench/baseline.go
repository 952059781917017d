package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/synservice/synservice/internal/cli/load"
)

// maxBatch is the most that one transaction of the batched baseline takes.
const maxBatch = 256

// A baseline is a way to use PostgreSQL. Each party has connections of its own, and listens on one more.
type baseline struct {
	design
	connections int // of each party
	batched     bool
}

type outcome struct {
	id      string
	refuses bool
	stored  chan struct{}
}

// A client submits one party's outcomes, and receives its results.
type client struct {
	design
	party    string
	outcomes chan outcome

	mu      sync.Mutex
	waiting map[string]chan string
}

func (b baseline) measure(ctx context.Context, url string, plan load.Plan) (load.Report, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel(nil)
	start := func(first string, loop func(context.Context, *pgx.Conn) error) {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			cancel(err)
			return
		}
		if _, err := conn.Exec(ctx, first); err != nil {
			cancel(err)
		}
		running.Go(func() {
			cancel(loop(ctx, conn))
			_ = conn.Close(context.WithoutCancel(ctx))
		})
	}
	start(b.schema+"; checkpoint", func(ctx context.Context, conn *pgx.Conn) error {
		<-ctx.Done()
		_, err := conn.Exec(context.WithoutCancel(ctx), "drop table agreements") // or its vacuum slows the next measurement
		return err
	})
	var sides []load.Side[string]
	for _, party := range []string{"buyer", "seller"} {
		c := &client{design: b.design, party: party, outcomes: make(chan outcome, plan.Clients)}
		c.waiting = map[string]chan string{}
		start("listen results", c.listen)
		for range b.connections {
			start("set plan_cache_mode = force_generic_plan", func(ctx context.Context, conn *pgx.Conn) error {
				return c.write(ctx, conn, b.batched)
			})
		}
		sides = append(sides, c.agree)
	}
	return load.Run(ctx, plan, load.Pair(sides[0], sides[1], func(n uint64, buyer, seller string) error {
		if want := map[bool]string{false: "success", true: "failure"}[load.Refused(n)]; buyer != want || seller != want {
			return fmt.Errorf("%w: %d ended in %s and in %s, not in %s", load.ErrWrong, n, buyer, seller, want)
		}
		return nil
	}))
}

// agree returns once the outcome is stored and the result has arrived, as our client's Agree does.
func (c *client) agree(ctx context.Context, n uint64) (string, error) {
	id, stored := "PO-BASE-"+strconv.FormatUint(n, 10), make(chan struct{})
	results := c.resultChannel(id)
	c.outcomes <- outcome{id, c.party == "seller" && load.Refused(n), stored}
	select {
	case <-stored:
	case <-ctx.Done():
	}
	select {
	case result := <-results:
		return result, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// resultChannel returns the same channel to an agreement's caller and to the listener, whichever asks first.
func (c *client) resultChannel(id string) chan string {
	c.mu.Lock()
	defer c.mu.Unlock()
	results, second := c.waiting[id]
	if second {
		delete(c.waiting, id)
		return results
	}
	c.waiting[id] = make(chan string, 1)
	return c.waiting[id]
}

func (c *client) listen(ctx context.Context, conn *pgx.Conn) error {
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		id, result, err := c.read(notification.Payload)
		if err != nil {
			return err
		}
		c.resultChannel(id) <- result
	}
}

// write stores outcomes: one to a transaction, or whatever is waiting.
func (c *client) write(ctx context.Context, conn *pgx.Conn, batched bool) (err error) {
	one := fmt.Sprintf(c.upsert, "(values ($1::text, $3::bool)) as v(id, refuses)")
	// The order keeps the two parties' transactions from deadlocking.
	many := fmt.Sprintf(c.upsert, "unnest($1::text[], $3::bool[]) as v(id, refuses) order by id")
	for err == nil {
		var batch []outcome
		select {
		case first := <-c.outcomes:
			batch = append(batch, first)
		case <-ctx.Done():
			return nil
		}
		if batched {
			batch = c.fill(batch)
			ids, refusals := make([]string, len(batch)), make([]bool, len(batch))
			for i, outcome := range batch {
				ids[i], refusals[i] = outcome.id, outcome.refuses
			}
			_, err = conn.Exec(ctx, many, ids, c.party, refusals)
		} else {
			_, err = conn.Exec(ctx, one, batch[0].id, c.party, batch[0].refuses)
		}
		for _, outcome := range batch {
			close(outcome.stored)
		}
	}
	return err
}

func (c *client) fill(batch []outcome) []outcome {
	for len(batch) < maxBatch {
		select {
		case next := <-c.outcomes:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

func (l lab) theirs(url string, b baseline, clients int) *contender {
	kind := map[bool]string{false: "plain", true: "batched"}[b.batched]
	return &contender{
		name:    fmt.Sprintf("PostgreSQL %s, %s, %d in flight, 2 x %d connections", kind, b.name, clients, b.connections),
		measure: func(ctx context.Context) (load.Report, error) { return b.measure(ctx, url, l.plan(clients)) },
	}
}

// plainPostgres commits one outcome to a transaction. Which number of connections is best depends on the machine.
func (l lab) plainPostgres(url string) []*contender {
	return []*contender{l.theirs(url, baseline{bare, 2, false}, 64), l.theirs(url, baseline{bare, 8, false}, 64)}
}

func (l lab) batchedPostgres(url string, d design) []*contender {
	return []*contender{l.theirs(url, baseline{d, 1, true}, 512), l.theirs(url, baseline{d, 2, true}, 512)}
}

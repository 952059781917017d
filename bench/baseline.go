package main

import (
	"context"
	"fmt"
	"strconv"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/synservice/synservice/internal/cli/load"
)

// maxVotes is the most that one transaction of the batched baseline takes.
const maxVotes = 256

// A baseline is a way to use PostgreSQL. Each party has connections of its own, and listens on one more.
type baseline struct {
	design
	connections int // of each party
	batched     bool
}

type vote struct {
	id      string
	refuses bool
	stored  chan struct{}
}

// A voter is one party's client.
type voter struct {
	design
	party string
	votes chan vote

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
		_, err := conn.Exec(context.WithoutCancel(ctx), "drop table agreements") // or it is vacuumed in another's turn
		return err
	})
	var sides []load.Side[string]
	for _, party := range []string{"buyer", "seller"} {
		v := &voter{design: b.design, party: party, votes: make(chan vote, plan.Clients), waiting: map[string]chan string{}}
		start("listen results", v.listen)
		for range b.connections {
			start("set plan_cache_mode = force_generic_plan", func(ctx context.Context, conn *pgx.Conn) error { return v.write(ctx, conn, b.batched) })
		}
		sides = append(sides, v.agree)
	}
	return load.Run(ctx, plan, load.Pair(sides[0], sides[1], func(n uint64, buyer, seller string) error {
		if want := map[bool]string{false: "success", true: "failure"}[load.Refused(n)]; buyer != want || seller != want {
			return fmt.Errorf("%w: %d ended in %s and in %s, not in %s", load.ErrWrong, n, buyer, seller, want)
		}
		return nil
	}))
}

// agree returns once the vote is stored and the result has been heard, as our client's Agree does.
func (v *voter) agree(ctx context.Context, n uint64) (string, error) {
	id, stored := "PO-BASE-"+strconv.FormatUint(n, 10), make(chan struct{})
	told := v.meet(id)
	v.votes <- vote{id, v.party == "seller" && load.Refused(n), stored}
	select {
	case <-stored:
	case <-ctx.Done():
	}
	select {
	case result := <-told:
		return result, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// meet gives the same channel to an agreement's caller and to its result, whichever comes first.
func (v *voter) meet(id string) chan string {
	v.mu.Lock()
	defer v.mu.Unlock()
	told, second := v.waiting[id]
	if second {
		delete(v.waiting, id)
		return told
	}
	v.waiting[id] = make(chan string, 1)
	return v.waiting[id]
}

func (v *voter) listen(ctx context.Context, conn *pgx.Conn) error {
	for {
		heard, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		id, result, err := v.read(heard.Payload)
		if err != nil {
			return err
		}
		v.meet(id) <- result
	}
}

// write stores votes: one to a transaction, or whatever is waiting.
func (v *voter) write(ctx context.Context, conn *pgx.Conn, batched bool) (err error) {
	one := fmt.Sprintf(v.vote, "(values ($1::text, $3::bool)) as v(id, refuses)")
	// The order keeps the two parties' transactions from deadlocking.
	many := fmt.Sprintf(v.vote, "unnest($1::text[], $3::bool[]) as v(id, refuses) order by id")
	for err == nil {
		var batch []vote
		select {
		case first := <-v.votes:
			batch = append(batch, first)
		case <-ctx.Done():
			return nil
		}
		if batched {
			batch = v.fill(batch)
			ids, refusals := make([]string, len(batch)), make([]bool, len(batch))
			for i, vote := range batch {
				ids[i], refusals[i] = vote.id, vote.refuses
			}
			_, err = conn.Exec(ctx, many, ids, v.party, refusals)
		} else {
			_, err = conn.Exec(ctx, one, batch[0].id, v.party, batch[0].refuses)
		}
		for _, vote := range batch {
			close(vote.stored)
		}
	}
	return err
}

func (v *voter) fill(batch []vote) []vote {
	for len(batch) < maxVotes {
		select {
		case next := <-v.votes:
			batch = append(batch, next)
		default:
			return batch
		}
	}
	return batch
}

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/load"
)

const (
	// floodBytes is what a flood offers in a second. That is many times what a hub decides, and leaves it most of the CPU.
	floodBytes = 16 << 20
	// bystanderTimeout is that of the other pair's agreements.
	bystanderTimeout = 2 * time.Second
)

// failures returns messages with so many outcomes each, which end their agreements at once.
func failures(each int) func(n int) []byte {
	return func(n int) []byte {
		outcomes := make([]string, each)
		for i := range outcomes {
			outcomes[i] = fmt.Sprintf(`{"id":"F-%d-%d","parties":["careless","other"],"outcome":"failure"}`, n, i)
		}
		if each == 1 {
			return []byte(outcomes[0])
		}
		return []byte("[" + strings.Join(outcomes, ",") + "]")
	}
}

// flood measures one pair's agreements while another party publishes without waiting for replies.
func (l lab) flood(ctx context.Context) error {
	junk := func(element string) func(int) []byte {
		message := []byte("[" + strings.Repeat(element+",", 800_000/(len(element)+1)) + element + "]")
		return func(int) []byte { return message }
	}
	for _, flood := range []struct {
		name    string
		message func(n int) []byte
	}{
		{"no flood", nil},
		{"single outcomes", failures(1)},
		{"arrays of 10,000 outcomes", failures(10_000)},
		{"messages that are no JSON", func(int) []byte { return bytes.Repeat([]byte("junk "), 16) }},
		{"arrays of 400,000 numbers", junk("1")},
		{"arrays of 40,000 wrong objects", junk(`{"colour":"purple"}`)},
	} {
		if err := l.withHub(ctx, func(h *hub) error {
			flooding, stop := context.WithCancel(ctx)
			var publisher errgroup.Group
			if flood.message != nil {
				publisher.Go(func() error { return h.publish(flooding, flood.message) })
			}
			report, err := h.bystanders(ctx)
			stop()
			used, usageErr := h.usage()
			if err := errors.Join(err, usageErr, publisher.Wait()); err != nil {
				return err
			}
			fmt.Printf("%s: p50 %.1f ms, p99 %.1f ms (target 250), %d of %d timed out (target 0); at most %.0f MB\n",
				flood.name, report.P50, report.P99, report.Wrong, report.Count+report.Wrong, used.peak)
			return nil
		}); err != nil {
			return fmt.Errorf("%s: %w", flood.name, err)
		}
	}
	return nil
}

func (h *hub) publish(ctx context.Context, message func(n int) []byte) error {
	nc, err := nats.Connect(h.NATS)
	if err != nil {
		return err
	}
	defer nc.Close()
	for n, sent, start := 0, 0, time.Now(); ctx.Err() == nil; n++ {
		data := message(n)
		if err := nc.Publish("syn.outcome.careless", data); err != nil {
			return err
		}
		sent += len(data)
		time.Sleep(time.Until(start.Add(time.Duration(sent) * time.Second / floodBytes)))
	}
	return nil
}

// bystanders counts an agreement that times out as wrong.
func (h *hub) bystanders(ctx context.Context) (load.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	parties := []agreement.Party{"buyer", "seller"}
	var sides []load.Side[agreement.Result]
	for _, party := range parties {
		client, err := h.client(ctx, party)
		if err != nil {
			return load.Report{}, err
		}
		sides = append(sides, func(ctx context.Context, n uint64) (agreement.Result, error) {
			return client.Agree(ctx, agreement.Outcome{
				ID: fmt.Sprint("B-", n), Parties: parties, Outcome: agreement.Success, Timeout: bystanderTimeout,
			})
		})
	}
	return load.Run(ctx, h.plan(4), load.Pair(sides[0], sides[1], func(_ uint64, a, b agreement.Result) error {
		if a.Result != agreement.Success || b.Result != agreement.Success {
			return load.ErrWrong
		}
		return nil
	}))
}

// plainClients measures two parties that send each outcome as a request of its own, and subscribe to their results.
func (h *hub) plainClients(ctx context.Context) error {
	var sides []load.Side[[]byte]
	for _, party := range []string{"buyer", "seller"} {
		nc, err := nats.Connect(h.NATS)
		if err != nil {
			return err
		}
		defer nc.Close()
		side, err := plainSide(nc, party)
		if err != nil {
			return err
		}
		sides = append(sides, side)
	}
	report, err := failIfWrong(load.Run(ctx, h.plan(512), load.Pair(sides[0], sides[1], func(_ uint64, a, b []byte) error {
		if !bytes.Equal(a, b) || !bytes.Contains(a, []byte(`"result":"success"`)) {
			return fmt.Errorf("%w: %s and %s", load.ErrWrong, a, b)
		}
		return nil
	})))
	if err == nil {
		fmt.Printf("512 in flight, one outcome a message: %.0f agreements a second, p99 %.0f ms\n", report.PerSecond, report.P99)
	}
	return err
}

func plainSide(nc *nats.Conn, party string) (load.Side[[]byte], error) {
	var waiting sync.Map // a channel for each id
	_, err := nc.Subscribe("syn.result."+party, func(msg *nats.Msg) {
		r, _ := agreement.ParseResult(msg.Data) // an unreadable one ends no wait, and so fails the run
		if result, ok := waiting.LoadAndDelete(r.ID); ok {
			result.(chan []byte) <- msg.Data
		}
	})
	return func(ctx context.Context, n uint64) ([]byte, error) {
		id, result := fmt.Sprint("P-", n), make(chan []byte, 1)
		waiting.Store(id, result)
		body := fmt.Appendf(nil, `{"id":%q,"parties":["buyer","seller"],"outcome":"success"}`, id)
		reply, err := nc.RequestWithContext(ctx, "syn.outcome."+party, body)
		if err != nil {
			return nil, err
		} else if bytes.Contains(reply.Data, []byte(`"error"`)) {
			return nil, fmt.Errorf("the hub answered %s", reply.Data)
		}
		select {
		case data := <-result:
			return data, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}, err
}

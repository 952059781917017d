package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/load"
)

// overload offers more than a hub can take, through each interface, and prints its peak memory.
func (l lab) overload(ctx context.Context) error {
	span := time.Duration(10 * float64(time.Second) * l.size)
	for _, flood := range []struct {
		name string
		run  func(*hub, context.Context, time.Duration) (string, error)
	}{
		{"agreements in flight", (*hub).floodClients},
		{"single outcomes, from a publisher that waits for nothing", publishing(1)},
		{"arrays of 5,000, from a publisher that waits for nothing", publishing(5000)},
		{"requests over HTTP that wait", (*hub).floodHTTP},
	} {
		if err := l.withHub(ctx, func(h *hub) error {
			seen, err := flood.run(h, ctx, span)
			used, usageErr := h.usage()
			after, afterErr := h.agreements(ctx, l.plan(512))
			if err := errors.Join(err, usageErr, afterErr); err != nil {
				return err
			}
			fmt.Printf("%s: %s; at most %.0f MB; afterwards %.0f a second\n", flood.name, seen, used.peak, after.PerSecond)
			return nil
		}); err != nil {
			return fmt.Errorf("%s: %w", flood.name, err)
		}
	}
	return nil
}

func (h *hub) floodClients(ctx context.Context, span time.Duration) (string, error) {
	report, err := h.agreements(ctx, load.Plan{Clients: h.scaled(50_000), Duration: span})
	return fmt.Sprintf("%d, at %.0f a second, p99 %.0f ms", report.Clients, report.PerSecond, report.P99), err
}

// publishing sends failures, which end their agreements at once, as fast as the connection takes them.
func publishing(each int) func(*hub, context.Context, time.Duration) (string, error) {
	return func(h *hub, ctx context.Context, span time.Duration) (string, error) {
		nc, err := nats.Connect(h.NATS)
		if err != nil {
			return "", err
		}
		defer nc.Close()
		sent := 0
		// Whatever is stored must be decided, so the count is capped to bound that wait.
		for end := time.Now().Add(span); time.Now().Before(end) && sent < h.scaled(3_000_000) && ctx.Err() == nil; {
			body := []byte("[")
			for range each {
				sent++
				body = fmt.Appendf(body, `{"id":"F-%d","parties":["buyer","seller"],"outcome":"failure"},`, sent)
			}
			body[len(body)-1] = ']'
			if err := nc.Publish("syn.outcome.buyer", body); err != nil {
				return "", err
			}
		}
		stored, err := h.awaitDecided(ctx, nc)
		return fmt.Sprintf("%d offered, and %d stored and decided", sent, stored), err
	}
}

// awaitDecided returns how many of the buyer's outcomes the hub has taken, once each has its result.
func (h *hub) awaitDecided(ctx context.Context, nc *nats.Conn) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	client, err := agreement.NewClient(nc, "buyer")
	if err != nil {
		return 0, err
	}
	defer client.Close()
	// This one waits behind all the others, and is repeated while the queue is full.
	last := agreement.Outcome{ID: "last", Parties: []agreement.Party{"buyer", "seller"}, Outcome: agreement.Failure}
	for _, err = client.Agree(ctx, last); err != nil && ctx.Err() == nil; {
		_, err = client.Agree(ctx, last)
	}
	decided, metricErr := h.metric(`synservice_results_total{reason="refused"}`)
	return int(decided) - 1, errors.Join(err, metricErr)
}

func (h *hub) floodHTTP(ctx context.Context, span time.Duration) (string, error) {
	var mu sync.Mutex
	var requests sync.WaitGroup
	answers := map[string]int{}
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for n := range h.scaled(8000) {
		requests.Go(func() {
			body := fmt.Sprintf(`{"id":"H-%d","parties":["buyer","seller"],"outcome":"success"}`, n)
			status := "no answer"
			if response, err := client.Post(fmt.Sprint(h.HTTP, "/v1/parties/buyer/outcomes?wait=", span), "application/json", strings.NewReader(body)); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				status, _ = response.Status, response.Body.Close()
			}
			mu.Lock()
			defer mu.Unlock()
			answers[status]++
		})
	}
	requests.Wait()
	accepted, shed := answers["202 Accepted"], answers["503 Service Unavailable"]
	if accepted+shed != h.scaled(8000) {
		return "", fmt.Errorf("the answers are %v", answers)
	}
	return fmt.Sprintf("%d stored, and %d told to come again", accepted, shed), h.awaitMetric(ctx, "synservice_open_agreements", accepted)
}

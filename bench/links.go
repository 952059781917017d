package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/testkit/shaper"
)

var slowLink = shaper.Shape{Rate: 125_000, RoundTrip: 300 * time.Millisecond}

// A transfer is a number of documents of one size, which are dropped at once.
type transfer struct {
	count, size int
	up          bool // from the party behind the slow link
}

// allowance is twice the time that the bytes need, plus 10 s.
func (t transfer) allowance() time.Duration {
	return 2*time.Duration(t.count*t.size)*time.Second/time.Duration(slowLink.Rate) + 10*time.Second
}

// links times documents from one party's outbox/ to another's agreed/, where one of the two is behind a slow link.
// The transfers mostly wait, so several run at once, each with a link and parties of its own.
func (h *hub) links(ctx context.Context) error {
	transfers := []transfer{{count: 40, size: 450 << 10}, {count: 1, size: 8 << 20}, {count: 40, size: 20 << 10},
		{count: 40, size: 8 << 10}, {count: 40, size: 5<<10 + 100}, {count: 40, size: 1 << 10}, {count: 1, size: 1 << 20},
		{count: 1, size: 512 << 10}, {count: 1, size: 64 << 10}, {count: 1, size: 1 << 10}}
	if h.size < 1 {
		transfers = []transfer{{count: h.scaled(40), size: 20 << 10}}
	}
	fmt.Printf("%-22s %-5s %8s %10s %-4s %s\n", "documents", "way", "seconds", "allowance", "met", "bytes moved for each byte")
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, t := range transfers {
		for _, up := range []bool{true, false} {
			group.Go(func() error { return h.transfer(ctx, fmt.Sprint(i, "-", up), transfer{t.count, t.size, up}) })
		}
	}
	return group.Wait()
}

func (h *hub) transfer(ctx context.Context, name string, t transfer) error {
	proxy, err := shaper.Start(strings.TrimPrefix(h.NATS, "nats://"), slowLink)
	if err != nil {
		return err
	}
	defer proxy.Close()
	far, near := "far-"+name, "near-"+name
	from, to, way, direction := near, far, "down", &proxy.Down
	if t.up {
		from, to, way, direction = far, near, "up", &proxy.Up
	}
	folder := func(party string) string { return filepath.Join(h.dir, party) }
	for party, server := range map[string]string{far: proxy.URL(), near: h.NATS} {
		serve, err := h.partnerAt(server, party, "serve", "--dir", folder(party))
		if err != nil {
			return err
		}
		defer kill(serve)
	}

	outbox, sent := filepath.Join(folder(from), "outbox", to, "3C3"), map[string][]byte{}
	start, before := time.Now(), direction.Bytes()
	err = os.MkdirAll(outbox, 0o777)
	for i := range t.count {
		file := fmt.Sprint("INV-", i, ".json")
		sent[file] = randomDocument(t.size)
		err = errors.Join(err, os.WriteFile(filepath.Join(outbox, file), sent[file], 0o666))
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*t.allowance())
	defer cancel()
	for file, want := range sent {
		if err := awaitFile(ctx, filepath.Join(folder(to), "agreed", from, "3C3", file), want); err != nil {
			return err
		}
	}
	took, met := time.Since(start), "yes"
	if took > t.allowance() {
		met = "NO"
	}
	fmt.Printf("%-22s %-5s %8.1f %10.1f %-4s %.2f\n", fmt.Sprintf("%d of %d KiB", t.count, t.size>>10), way,
		took.Seconds(), t.allowance().Seconds(), met, float64(direction.Bytes()-before)/float64(t.count*t.size))
	return nil
}

func randomDocument(size int) []byte {
	const frame = `{"pad":"%s"}`
	pad := make([]byte, (size-len(frame)+len("%s"))/2)
	_, _ = rand.Read(pad) // never fails
	return fmt.Appendf(nil, frame, hex.EncodeToString(pad))
}

func awaitFile(ctx context.Context, name string, want []byte) error {
	for retry.Sleep(ctx, 10*time.Millisecond) {
		got, err := os.ReadFile(name)
		if err == nil && !bytes.Equal(got, want) {
			return fmt.Errorf("%s is not what was sent", name)
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return fmt.Errorf("%s has not arrived: %w", name, ctx.Err())
}

package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// serve answers on a subject with each reply in turn, and then stays silent. It returns the number of queries.
func serve(t *testing.T, nc *nats.Conn, subject string, replies ...string) *atomic.Int32 {
	t.Helper()
	var asked atomic.Int32
	_, err := nc.Subscribe(subject, func(msg *nats.Msg) {
		if n := int(asked.Add(1)); n <= len(replies) {
			_ = msg.Respond([]byte(strings.ReplaceAll(replies[n-1], "REQUEST", string(msg.Data))))
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return &asked
}

const (
	echo      = `{"answer":REQUEST}`
	busy      = `{"error":{"message":"busy"}}`
	forbidden = `{"error":{"message":"no","final":true,"code":"forbidden"}}`
)

var bookmark = payload.Bookmark{Name: "erp", Position: 7}

func TestAskReturnsTheAnswerOrTheServicesError(t *testing.T) {
	ctx, nc := hubtest.Context(t), hubtest.Broker(t).Connect()
	serve(t, nc, "q", echo, busy, forbidden, "<html>")
	if got, err := rpc.Bookmark.Ask(ctx, nc, "q", bookmark); err != nil || got != bookmark {
		t.Errorf("got %v, %v", got, err)
	}
	for _, want := range []string{"busy, final false", "no, final true", "unreadable answer"} {
		_, err := rpc.Bookmark.Ask(ctx, nc, "q", bookmark)
		if got := fmt.Sprint(err, ", final ", rpc.IsFinal(err)); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRetriesEndWithAnAnswerOrAFinalError(t *testing.T) {
	ctx, nc := hubtest.Context(t), hubtest.Broker(t).Connect()
	asked := serve(t, nc, "q", busy, busy, echo, busy, forbidden, echo)
	if got, err := rpc.Bookmark.AskWithRetry(ctx, nc, "q", bookmark); err != nil || got != bookmark || asked.Load() != 3 {
		t.Errorf("got %v, %v after %d queries", got, err, asked.Load())
	}
	_, err := rpc.Bookmark.AskWithRetry(ctx, nc, "q", bookmark)
	if refused, ok := errors.AsType[*rpc.Error](err); !ok || refused.Code != "forbidden" || asked.Load() != 5 {
		t.Errorf("got %v after %d queries", err, asked.Load())
	}
}

func TestOnlyAMissingServiceIsReportedAsOne(t *testing.T) {
	hub := hubtest.Broker(t)
	ctx, nc := hubtest.Context(t), hub.Connect()
	_, err := rpc.Bookmark.Ask(ctx, nc, "nobody", bookmark)
	if !errors.Is(err, rpc.ErrNoService) || rpc.IsFinal(err) || !strings.Contains(err.Error(), hub.URL()) || hint.Of(err) == "" {
		t.Errorf("no responder: got %v", err)
	}
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	if _, err := rpc.Bookmark.Ask(cancelled, nc, "nobody", bookmark); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: got %v", err)
	}
	nc.Close()
	if _, err := rpc.Bookmark.Ask(ctx, nc, "nobody", bookmark); errors.Is(err, rpc.ErrNoService) || !rpc.IsFinal(err) {
		t.Errorf("closed: got %v", err)
	}
}

func TestASilentServiceCountsAsMissing(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits three seconds for the query to time out")
	}
	nc := hubtest.Broker(t).Connect()
	serve(t, nc, "q")
	if _, err := rpc.Bookmark.Ask(hubtest.Context(t), nc, "q", bookmark); !errors.Is(err, rpc.ErrNoService) {
		t.Errorf("got %v", err)
	}
}

func TestAnAddressShowsNoPassword(t *testing.T) {
	nc, err := nats.Connect(strings.Replace(hubtest.Broker(t).URL(), "://", "://user:secret@", 1))
	if err != nil {
		t.Fatal(err)
	}
	connected := rpc.Address(nc)
	nc.Close()
	for _, address := range []string{connected, rpc.Address(nc)} {
		if strings.Contains(address, "secret") || !strings.Contains(address, "127.0.0.1:") {
			t.Errorf("got %q", address)
		}
	}
}

func TestPagesFollowsNextUntilTheEndOrAnError(t *testing.T) {
	pages := map[string]payload.Page{
		"":      {Items: []jsontext.Value{[]byte("1"), []byte("2")}, Next: "empty"},
		"empty": {Next: "last"},
		"last":  {Items: []jsontext.Value{[]byte("3")}},
	}
	read := func(stopAt int) string {
		var items []int
		err := rpc.Pages(func(after string) (payload.Page, error) {
			if page, ok := pages[after]; ok {
				return page, nil
			}
			return payload.Page{}, rpc.Finalf("no page %s", after)
		}, func(item int) error {
			if item == stopAt {
				return errors.New("stopped")
			}
			items = append(items, item)
			return nil
		})
		return fmt.Sprintf("%v %.17v", items, fmt.Sprint(err))
	}
	got := []string{read(0), read(2)}
	pages["last"] = payload.Page{Items: []jsontext.Value{[]byte(`"text"`)}}
	got = append(got, read(0))
	delete(pages, "last")
	got = append(got, read(0))
	if all := strings.Join(got, "; "); all != "[1 2 3] <nil>; [1] stopped; [1 2] unreadable answer; [1 2] no page last" {
		t.Errorf("got %s", all)
	}
}

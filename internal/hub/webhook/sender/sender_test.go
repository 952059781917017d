package sender_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/hub/webhook/sender"
	"github.com/synservice/synservice/internal/queue/machine"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const (
	secret = "whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"
	trace  = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
)

// A hub has one result that waits to be posted to the seller.
type hub struct {
	*machine.Memory
	sender *sender.Sender
	work   machine.Change
	result []byte
}

func newHub(url string, earlier ...[]byte) *hub {
	h := &hub{Memory: machine.NewMemory(decide.Machine{})}
	for _, data := range earlier {
		must(h.Append(time.Now(), "_queues.syn_hub.self", data))
	}
	h.command(webhook.Command{Verb: webhook.Set, Name: "seller", Hook: &webhook.Hook{URL: url, Secret: secret}})
	outcome := `{"id": "PO-1", "parties": ["buyer", "seller"], "outcome": "failure", "traceparent": "` + trace + `"}`
	h.result = must(h.Append(time.Now(), "syn.outcome.buyer", []byte(outcome))).Announcements[0].Data
	for c := range h.State.Snapshot(machine.Key{}) {
		if webhook.IsDelivery(c.Key) {
			h.work = c
		}
	}
	h.sender = &sender.Sender{
		Source: "/test", State: func() *machine.State { return h.State },
		Result: func(_ agreement.Party, id string, key agreement.Key) ([]byte, error) {
			return decide.ResultIn(h.State, decide.EntryKey(id, key))
		},
	}
	return h
}

func (h *hub) command(c webhook.Command) {
	must(h.Append(time.Now(), "_queues.syn_hub.self", must(json.Marshal(&c))))
}

func (h *hub) attempt(ctx context.Context) (c webhook.Command) {
	must(0, json.Unmarshal(must(h.sender.Work(ctx, h.work.Key, h.work.Entry)), &c))
	return c
}

func TestAResultIsPostedByteForByteInASignedEvent(t *testing.T) {
	var event struct {
		Subject string         `json:"subject"`
		Data    jsontext.Value `json:"data"`
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		err := must(standardwebhooks.NewWebhook(secret)).Verify(body, r.Header)
		if err != nil || r.Header.Get("traceparent") != trace {
			t.Errorf("got %v with the header %v", err, r.Header)
		}
		must(0, json.Unmarshal(body, &event))
	}))
	h := newHub(server.URL)
	c := h.attempt(t.Context())
	server.Close()
	if c.Verb != webhook.Answered || c.Error != "" || event.Subject != "PO-1" || string(event.Data) != string(h.result) {
		t.Errorf("got %+v for the event %s", c, event)
	}
}

func TestOnlyAResultThatIsDecidedAfterARestoreHasANewID(t *testing.T) {
	type event struct {
		ID    string `json:"id"`
		Epoch string `json:"epoch"`
	}
	events := make(chan event, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var e event
		must(0, json.UnmarshalRead(r.Body, &e))
		if header := r.Header.Get("webhook-id"); header != e.ID {
			t.Errorf("the event %s has the header %s", e.ID, header)
		}
		events <- e
	}))
	defer server.Close()
	post := func(h *hub) event {
		h.attempt(t.Context())
		return <-events
	}
	restore := decide.RestoreRecord(time.Now(), time.Now())
	old, anew := newHub(server.URL), newHub(server.URL, restore)
	id, epoch := "result_"+string(must(agreement.ParseResult(old.result)).Key), fmt.Sprint(must(decide.Epoch(anew.State)).ID)
	before := post(old)
	must(old.Append(time.Now(), "_queues.syn_hub.self", restore))
	got := []event{before, post(old), post(anew)}
	if want := []event{{id, ""}, {id, epoch}, {id + "_" + epoch, epoch}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheReceiversStatusDecidesWhatFollows(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		want       webhook.Command
	}{
		{299, "", webhook.Command{}},
		{302, "", webhook.Command{Error: "status 302 Found"}},
		{410, "", webhook.Command{Error: "status 410 Gone", Gone: true, Stop: true}},
		{429, "", webhook.Command{Error: "status 429 Too Many Requests"}},
		{429, "86401", webhook.Command{Error: "status 429 Too Many Requests", RetryAfter: 86400, Pause: true}},
		{500, "7", webhook.Command{Error: "status 500 Internal Server Error", RetryAfter: 7}},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", c.retryAfter)
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
		}))
		got := newHub(server.URL).attempt(t.Context())
		server.Close()
		c.want.Verb, c.want.Name, c.want.Key, c.want.HookSince = webhook.Answered, "seller", got.Key, got.HookSince
		if got != c.want {
			t.Errorf("status %d: got %+v", c.status, got)
		}
	}
}

func TestAFailedConnectionIsReportedWithoutTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	c := newHub(server.URL + "/?token=private").attempt(t.Context())
	if c.Error == "" || c.Gone || strings.Contains(c.Error, "private") {
		t.Errorf("got %+v", c)
	}
}

func TestNothingIsPostedToAHookThatWasStoppedOrRemoved(t *testing.T) {
	requests := make(chan struct{}, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests <- struct{}{}
		w.WriteHeader(http.StatusGone)
	}))
	defer server.Close()
	h := newHub(server.URL)
	h.command(h.attempt(t.Context()))
	if c := h.attempt(t.Context()); c.Verb != webhook.Skipped {
		t.Errorf("a stopped hook gives %+v", c)
	}
	h.command(webhook.Command{Verb: webhook.Remove, Name: "seller"})
	if c := h.attempt(t.Context()); !c.Gone || len(requests) != 1 {
		t.Errorf("a removed hook gives %+v after %d requests", c, len(requests))
	}
}

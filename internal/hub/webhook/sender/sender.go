// Package sender posts results to webhooks, as CloudEvents that are signed by the rules of Standard Webhooks.
package sender

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// maxConcurrent bounds the requests to one hook, so that a backlog does not flood it.
	maxConcurrent = 8
	// timeout is within the 15 to 30 seconds that Standard Webhooks recommends.
	timeout = 20 * time.Second
	// maxRetryAfter bounds the pause that a receiver can ask for. It is the longest of our own pauses.
	maxRetryAfter = 24 * time.Hour
)

var client = outbound.NewClient(outbound.Transport, timeout)

// A Sender makes the attempts that package webhook schedules.
type Sender struct {
	Source string // of the CloudEvents
	State  func() *machine.State
	// Result returns a result or a reminder for a recipient, or nil if the recipient may no longer have it.
	Result func(name agreement.Party, id string, key agreement.Key) ([]byte, error)

	slots sync.Map // a *semaphore.Weighted for each hook's name
}

// Work makes one attempt, and returns its report as a [webhook.Command].
func (s *Sender) Work(ctx context.Context, key machine.Key, entry machine.Entry) ([]byte, error) {
	stored, _ := s.slots.LoadOrStore(key.Name, semaphore.NewWeighted(maxConcurrent))
	slots := stored.(*semaphore.Weighted)
	if err := slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	c, err := s.attempt(ctx, machine.Change{Key: key, Entry: entry})
	if c.Stop || c.Pause {
		// ctx ends just before this report is applied. Keep the slot a little longer, so that waiting deliveries see
		// that the hook is suspended, and do not post.
		context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { slots.Release(1) }) })
	} else {
		slots.Release(1)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(&c, jsontext.AllowInvalidUTF8(true))
}

func (s *Sender) attempt(ctx context.Context, work machine.Change) (webhook.Command, error) {
	d, err := webhook.ReadDelivery(s.State(), work)
	c := webhook.Command{Verb: webhook.Answered, Name: d.Name, Key: d.Key, Attempt: d.Attempts}
	result, resultErr := s.Result(d.Name, d.ID, d.Key)
	hook, found, hookErr := webhook.Find(s.State(), d.Name)
	switch err := errors.Join(err, resultErr, hookErr); {
	case err != nil:
		return c, err
	case result == nil || !found:
		c.Error, c.Gone = "the webhook was removed, or its member revoked", true
		return c, nil
	case hook.Suspended(time.Now()):
		c.Verb = webhook.Skipped
		return c, nil
	}
	status, header, err := s.post(ctx, d, hook, result)
	switch {
	case ctx.Err() != nil:
		return c, ctx.Err()
	case err != nil:
		c.Error = err.Error()
	case status/100 != 2:
		c.Error, c.Gone = fmt.Sprint("status ", status, " ", http.StatusText(status)), status == http.StatusGone
		c.RetryAfter = int(math.Ceil(outbound.RetryAfter(header, maxRetryAfter).Seconds()))
		c.Stop, c.Pause, c.HookSince = c.Gone, c.RetryAfter > 0 && outbound.Overloaded(status), hook.Since
	}
	return c, nil
}

// An event is a CloudEvent in structured mode.
type event struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`
	Traceparent string    `json:"traceparent,omitempty"`
	// Epoch is the hub's at the time of posting. It is a string, since the numbers of CloudEvents have only 32 bits.
	Epoch uint64         `json:"epoch,omitzero,string"`
	Data  jsontext.Value `json:"data"`
}

// resultEvent fills in what depends on the result.
func resultEvent(name agreement.Party, result []byte) (event, error) {
	r, err := agreement.ParseResult(result)
	e := event{ID: "result_" + string(r.Key), Type: "synservice.result.v1", Time: r.DecidedAt}
	// An epoch has one result for a key. A reinstated result keeps the epoch in which it was decided, and so its id.
	if r.Epoch != 0 {
		e.ID += "_" + strconv.FormatUint(r.Epoch, 10)
	}
	// A recipient without a trace of its own continues that of the first party that has one.
	e.Traceparent = r.Outcomes[name].Traceparent
	for _, party := range r.Parties {
		e.Traceparent = cmp.Or(e.Traceparent, r.Outcomes[party].Traceparent)
	}
	return e, err
}

func reminderEvent(_ agreement.Party, reminder []byte) (event, error) {
	var r webhook.Reminder
	err := json.Unmarshal(reminder, &r)
	e := event{ID: string(r.Key()), Type: "synservice.awaiting.v1", Time: r.At}
	if r.Near {
		e.Type = "synservice.deadline.v1"
	}
	return e, err
}

func (s *Sender) post(ctx context.Context, d webhook.Delivery, hook *webhook.Hook, data []byte) (int, http.Header, error) {
	describe := resultEvent
	if webhook.IsReminder(d.Key) {
		describe = reminderEvent
	}
	e, parseErr := describe(d.Name, data)
	signer, signerErr := standardwebhooks.NewWebhook(hook.Secret)
	epoch, epochErr := decide.Epoch(s.State())
	if err := errors.Join(parseErr, signerErr, epochErr); err != nil {
		return 0, nil, err
	}
	e.SpecVersion, e.ContentType = "1.0", "application/json"
	e.Source, e.Subject, e.Epoch, e.Data = s.Source, d.ID, epoch.ID, data
	id, trace := e.ID, e.Traceparent
	body, err := json.Marshal(&e, jsontext.PreserveRawStrings(true))
	now := time.Now()
	signature, signErr := signer.Sign(id, now, body)
	request, requestErr := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if errors.Join(err, signErr, requestErr) != nil {
		return 0, nil, errors.New("the request cannot be made: set the webhook again")
	}
	request.Header.Set("Content-Type", "application/cloudevents+json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	if trace != "" {
		request.Header.Set("traceparent", trace)
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, errors.Unwrap(err) // always a *url.Error, whose text repeats the URL, which may hold a token
	}
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // so that the connection can be used again
	_ = response.Body.Close()
	return response.StatusCode, response.Header, nil
}

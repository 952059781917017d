package webhook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// atOnce bounds the requests to one hook, so that a backlog does not flood it.
	atOnce = 8
	// timeout is within the 15 to 30 seconds that Standard Webhooks recommends.
	timeout = 20 * time.Second
)

var client = outbound.NewClient(outbound.Transport, timeout)

// A Sender makes the attempts.
type Sender struct {
	// Source is the CloudEvents source.
	Source string
	State  func() *machine.State
	// Result returns a result for a recipient, or nil if that may have it no longer.
	Result func(name agreement.Party, id string, key agreement.Key) ([]byte, error)

	slots sync.Map // of *semaphore.Weighted, by name
}

// Work makes one attempt, and returns how it went as a command.
func (s *Sender) Work(ctx context.Context, key machine.Key, entry machine.Entry) ([]byte, error) {
	slots, _ := s.slots.LoadOrStore(key.Name, semaphore.NewWeighted(atOnce))
	if err := slots.(*semaphore.Weighted).Acquire(ctx, 1); err != nil {
		return nil, err
	}
	c, err := s.attempt(ctx, key, entry)
	if release := func() { slots.(*semaphore.Weighted).Release(1) }; c.Stop || c.Pause {
		// ctx ends as this answer is being applied. A backlog must not take the slot before it can see the hook's new state.
		context.AfterFunc(ctx, func() { time.AfterFunc(pauses[0], release) })
	} else {
		release()
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(&c, jsontext.AllowInvalidUTF8(true))
}

func (s *Sender) attempt(ctx context.Context, key machine.Key, entry machine.Entry) (Command, error) {
	d, err := codec.Decode[delivery](entry.Value)
	c := Command{Verb: answered, Name: agreement.Party(key.Name), Key: keyOf(key), Attempt: d.Total}
	id, idErr := idOf(s.State(), c.Key)
	result, resultErr := s.Result(c.Name, id, c.Key)
	hookEntry, _, hookErr := s.State().Get(hookKey(c.Name))
	if err := errors.Join(err, idErr, resultErr, hookErr); err != nil {
		return c, err
	}
	if result == nil || len(hookEntry.Value) == 0 {
		c.Error, c.Gone = "the webhook was removed, or its member revoked", true
		return c, nil
	}
	hook, err := codec.Decode[Hook](hookEntry.Value)
	if err != nil || hook.withholds(time.Now()) {
		c.Verb = withheld
		return c, err
	}
	switch status, header, err := s.post(ctx, c.Name, hook, result); {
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
	SpecVersion string         `json:"specversion"`
	ID          string         `json:"id"`
	Source      string         `json:"source"`
	Type        string         `json:"type"`
	Subject     string         `json:"subject"`
	Time        time.Time      `json:"time"`
	ContentType string         `json:"datacontenttype"`
	Traceparent string         `json:"traceparent,omitempty"`
	Data        jsontext.Value `json:"data"`
}

func (s *Sender) post(ctx context.Context, name agreement.Party, hook *Hook, result []byte) (int, http.Header, error) {
	r, parseErr := agreement.ParseResult(result)
	signer, signerErr := standardwebhooks.NewWebhook(hook.Secret)
	if err := errors.Join(parseErr, signerErr); err != nil {
		return 0, nil, err
	}
	e := event{"1.0", "result_" + string(r.Key), s.Source, "synservice.result.v1", r.ID, r.DecidedAt, "application/json", r.Outcomes[name].Traceparent, result}
	// A recipient without a trace of its own joins the first party's that has one.
	for _, party := range r.Parties {
		e.Traceparent = cmp.Or(e.Traceparent, r.Outcomes[party].Traceparent)
	}
	body, err := json.Marshal(&e, jsontext.PreserveRawStrings(true))
	now := time.Now()
	signature, signErr := signer.Sign(e.ID, now, body)
	request, requestErr := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if errors.Join(err, signErr, requestErr) != nil {
		return 0, nil, errors.New("the request cannot be made: set the webhook again")
	}
	request.Header.Set("Content-Type", "application/cloudevents+json")
	request.Header.Set(standardwebhooks.HeaderWebhookID, e.ID)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	if e.Traceparent != "" {
		request.Header.Set("traceparent", e.Traceparent)
	}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return 0, nil, failed.Err // the whole error repeats the URL, which may hold a token
	} else if err != nil {
		return 0, nil, err
	}
	_, _ = io.CopyN(io.Discard, response.Body, 1<<16) // so that the connection can be used again
	_ = response.Body.Close()
	return response.StatusCode, response.Header, nil
}

// Package webhook posts results to URLs that the operator has set. Each delivery is an entry of the service's
// state machine, so that its attempts and their times outlast any restart.
package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// MaxHooks keeps all deliveries of the largest result inside one commit.
	MaxHooks = 256
	// Kind is the prefix of the kinds of work that Sender does.
	Kind = "webhook/"
	// feedFailed lists deliveries as they were given up.
	feedFailed = "UNDELIVERED"
	// maxRetryAfter bounds what a receiver can ask for. It is the longest of our own pauses.
	maxRetryAfter = 24 * time.Hour
)

// pauses are the waits after each failed attempt: three days in all.
var pauses = []time.Duration{
	time.Second, 5 * time.Second, 30 * time.Second, 5 * time.Minute, 30 * time.Minute,
	2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 24 * time.Hour,
}

// A Hook is where one party's or listener's results go.
type Hook struct {
	URL    string `json:"url" cbor:"1,keyasint"`
	Secret string `json:"secret" cbor:"2,keyasint"`
	// EveryRule also gives a listener the results under other rules than all.
	EveryRule bool `json:"every_rule,omitzero" cbor:"3,keyasint,omitempty"`
	// Final leaves out the results that are not [agreement.Terms.Final].
	Final bool `json:"final,omitzero" cbor:"4,keyasint,omitempty"`

	// Since is when it was last set or resumed. An answer to an earlier attempt cannot stop or pause it.
	Since codec.Time `json:"-" cbor:"5,keyasint,omitempty"`
	// Stopped means that the receiver has answered 410. Nothing is posted until the operator says so.
	Stopped bool `json:"-" cbor:"6,keyasint,omitempty"`
	// PausedUntil ends the pause that an overloaded receiver has asked for.
	PausedUntil codec.Time `json:"-" cbor:"7,keyasint,omitempty"`
}

func (h *Hook) wants(name agreement.Party, t agreement.Terms) bool {
	return (h.EveryRule || t.Rule == agreement.All || slices.Contains(t.Parties, name)) && (!h.Final || t.Final())
}

func (h *Hook) withholds(now time.Time) bool { return h.Stopped || now.Before(h.PausedUntil.Time()) }

type delivery struct {
	Attempts  int    `cbor:"1,keyasint,omitempty"` // since it was last sent again
	Total     int    `cbor:"2,keyasint,omitempty"`
	Error     string `cbor:"3,keyasint,omitempty"`
	Delivered bool   `cbor:"4,keyasint,omitempty"`
	// Withheld counts the attempts that a stopped hook has prevented, so that each listing in feedFailed has another value.
	Withheld int `cbor:"5,keyasint,omitempty"`
}

// A Verb says what a Command does.
type Verb string

// The verbs.
const (
	Set      Verb = "set"
	Remove   Verb = "remove"
	Retry    Verb = "retry"
	Resume   Verb = "resume" // ends a hook's stop or pause
	answered Verb = "answered"
	withheld Verb = "withheld" // the attempt was not made, because the hook had been stopped or paused
)

// A Command is the operator's, or the answer to an attempt. Only the hub can write one.
type Command struct {
	Verb Verb            `json:"webhook"`
	Name agreement.Party `json:"name"`
	Hook *Hook           `json:"hook,omitzero"`

	Key     agreement.Key `json:"key,omitzero"`
	Attempt int           `json:"attempt,omitzero"`
	Error   string        `json:"error,omitzero"`
	Gone    bool          `json:"gone,omitzero"` // no further attempt can help

	RetryAfter int `json:"retry_after,omitzero"` // in seconds
	// Stop and Pause apply to the whole hook, if it has not changed since HookSince.
	Stop      bool       `json:"stop,omitzero"`
	Pause     bool       `json:"pause,omitzero"`
	HookSince codec.Time `json:"hook_since,omitzero"`
}

const (
	hookGroup     = "\x05"
	deliveryGroup = "\x06"
)

func hookKey(name agreement.Party) machine.Key {
	return machine.Key{Group: hookGroup, Name: string(name)}
}

func deliveryKey(name agreement.Party, key agreement.Key) machine.Key {
	return machine.Key{Group: deliveryGroup + string(key), Name: string(name)}
}

// idKey holds an agreement's id once, however many deliveries need it to find their result.
func idKey(key agreement.Key) machine.Key { return machine.Key{Group: "\x07" + string(key)} }

var countKey = machine.Key{Group: "\x08"}

// IsDelivery tells the entries that Expire takes.
func IsDelivery(key machine.Key) bool { return strings.HasPrefix(key.Group, deliveryGroup) }

func get[T any](tx *machine.Tx, key machine.Key) (*T, machine.Entry) {
	entry, ok := tx.Get(key)
	if !ok || len(entry.Value) == 0 {
		return nil, entry
	}
	v, err := codec.Decode[T](entry.Value)
	tx.Fail(err)
	return v, entry
}

// Enqueue starts a result's delivery to a recipient, if that has a hook and would be shown it.
func Enqueue(tx *machine.Tx, name agreement.Party, terms agreement.Terms, key agreement.Key) {
	if _, set := tx.GetOpen(hookKey(name)); !set {
		return
	}
	if hook, _ := get[Hook](tx, hookKey(name)); hook == nil || !hook.wants(name, terms) {
		return
	}
	if _, known := tx.Get(idKey(key)); !known {
		tx.Put(idKey(key), machine.Entry{Value: []byte(terms.ID), Closed: true})
	}
	attempt(tx, deliveryKey(name, key), &delivery{})
}

// attempt asks for a post. If the hook withholds it, the delivery is listed as failed, so that the operator can send it again.
func attempt(tx *machine.Tx, key machine.Key, d *delivery) {
	switch hook, _ := get[Hook](tx, hookKey(agreement.Party(key.Name))); {
	case hook == nil || !hook.withholds(tx.Now()):
		tx.Put(key, machine.Entry{Value: codec.Encode(d), Work: machine.Work{Kind: Kind + key.Name, ID: fmt.Sprint(d.Total)}})
	case hook.Stopped:
		d.Error, d.Withheld = "not posted, since the receiver has answered 410 Gone", d.Withheld+1
		tx.Put(key, machine.Entry{Value: codec.Encode(d), Closed: true}, feedFailed)
	default:
		d.Error = cmp.Or(d.Error, "not posted yet, since the receiver has asked for a pause")
		tx.Put(key, machine.Entry{Value: codec.Encode(d), Due: hook.PausedUntil.Time()})
	}
}

// Expire makes the next attempt.
func Expire(tx *machine.Tx, key machine.Key) {
	if d, _ := get[delivery](tx, key); d != nil {
		attempt(tx, key, d)
	}
}

// Step obeys a command.
func Step(tx *machine.Tx, data []byte) error {
	var c Command
	if json.Unmarshal(data, &c) != nil || len(data) > 1<<14 { // the error could quote a secret
		return errors.New("this is no command for a webhook")
	}
	key := deliveryKey(c.Name, c.Key)
	switch d, entry := get[delivery](tx, key); {
	case c.Verb == Set && c.Hook != nil || c.Verb == Remove:
		return change(tx, c)
	case c.Verb == Resume:
		updateHook(tx, c.Name, func(h *Hook) { h.Since, h.Stopped, h.PausedUntil = codec.At(tx.Now()), false, 0 })
	case d == nil || d.Delivered:
	case c.Verb == Retry && entry.Work.Kind == "":
		d.Attempts = 0
		attempt(tx, key, d)
	case entry.Work.Kind == "" || c.Attempt != d.Total:
	case c.Verb == withheld:
		attempt(tx, key, d)
	case c.Verb == answered:
		settle(tx, key, d, c)
	}
	return nil
}

func updateHook(tx *machine.Tx, name agreement.Party, update func(*Hook)) {
	if hook, _ := get[Hook](tx, hookKey(name)); hook != nil {
		update(hook)
		tx.Put(hookKey(name), machine.Entry{Value: codec.Encode(hook)})
	}
}

func change(tx *machine.Tx, c Command) error {
	count, _ := get[int](tx, countKey)
	if count == nil {
		count = new(int)
	}
	if old, _ := get[Hook](tx, hookKey(c.Name)); old != nil {
		*count--
	}
	if c.Verb == Set {
		*count++
		if *count > MaxHooks {
			return &agreement.Refusal{Code: agreement.CodeLimit, Message: fmt.Sprintf("a hub has at most %d webhooks: remove one", MaxHooks)}
		}
		c.Hook.Since = codec.At(tx.Now())
		tx.Put(hookKey(c.Name), machine.Entry{Value: codec.Encode(c.Hook)})
	} else {
		tx.Delete(hookKey(c.Name))
	}
	tx.Put(countKey, machine.Entry{Value: codec.Encode(count)})
	return nil
}

func settle(tx *machine.Tx, key machine.Key, d *delivery, c Command) {
	asked := time.Duration(c.RetryAfter) * time.Second
	if c.Stop || c.Pause {
		updateHook(tx, c.Name, func(h *Hook) {
			if h.Since == c.HookSince {
				h.Stopped, h.PausedUntil = h.Stopped || c.Stop, max(h.PausedUntil, codec.At(tx.Now().Add(asked)))
			}
		})
	}
	d.Attempts, d.Total, d.Error, d.Delivered = d.Attempts+1, d.Total+1, text.Clip(text.Line(c.Error), 200), c.Error == ""
	switch entry := (machine.Entry{Value: codec.Encode(d), Closed: true}); {
	case d.Delivered:
		tx.Put(key, entry)
	case c.Gone || d.Attempts > len(pauses):
		tx.Put(key, entry, feedFailed)
	default:
		tx.Put(key, machine.Entry{Value: entry.Value, Due: tx.Now().Add(max(pauses[d.Attempts-1], asked))})
	}
}

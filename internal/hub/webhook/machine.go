// Package webhook is the part of the hub's state machine that keeps webhooks and schedules their deliveries.
// Each delivery is an entry, so its attempts and their times outlast any restart. Package sender does the posting.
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
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// MaxHooks keeps all deliveries of the largest result inside one commit.
	MaxHooks = 256
	// Kind, followed by a hook's name, is the kind of the work that posts to it.
	Kind = "webhook/"
	// feedFailed lists a delivery each time that it is given up.
	feedFailed      = "UNDELIVERED"
	maxCommandBytes = 16 << 10
	maxErrorBytes   = 200
)

// pauses are the waits after each failed attempt: three days in all.
var pauses = []time.Duration{
	time.Second, 5 * time.Second, 30 * time.Second, 5 * time.Minute, 30 * time.Minute,
	2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, 24 * time.Hour,
}

// A Hook is where one party's or listener's results are posted.
type Hook struct {
	URL    string `json:"url" cbor:"1,keyasint"`
	Secret string `json:"secret" cbor:"2,keyasint"`
	// EveryRule gives a listener the results under every rule. By default it gets only those under rule all.
	EveryRule bool `json:"every_rule,omitzero" cbor:"3,keyasint,omitempty"`
	// Final leaves out the results that are not [agreement.Terms.Final].
	Final bool `json:"final,omitzero" cbor:"4,keyasint,omitempty"`

	// Since is when the hook was last set or resumed. The answer to an earlier attempt cannot stop or pause it.
	Since codec.Time `json:"-" cbor:"5,keyasint,omitempty"`
	// Stopped means that the receiver has answered 410. Nothing is posted until the operator resumes the hook.
	Stopped bool `json:"-" cbor:"6,keyasint,omitempty"`
	// PausedUntil ends the pause that an overloaded receiver has asked for.
	PausedUntil codec.Time `json:"-" cbor:"7,keyasint,omitempty"`
	// Reminders adds those to the results.
	Reminders bool `json:"reminders,omitzero" cbor:"8,keyasint,omitempty"`
}

func (h *Hook) wants(name agreement.Party, t agreement.Terms) bool {
	ruleFits := h.EveryRule || t.Rule == agreement.All || slices.Contains(t.Parties, name)
	return ruleFits && (!h.Final || t.Final())
}

// Suspended reports whether the hook is stopped or paused.
func (h *Hook) Suspended(now time.Time) bool { return h.Stopped || now.Before(h.PausedUntil.Time()) }

// A delivery is one result on its way to one hook.
type delivery struct {
	Attempts  int    `cbor:"1,keyasint,omitempty"` // since the operator last asked for a retry
	Total     int    `cbor:"2,keyasint,omitempty"` // all attempts
	Error     string `cbor:"3,keyasint,omitempty"`
	Delivered bool   `cbor:"4,keyasint,omitempty"`
	// Skipped counts the attempts that a stopped hook has prevented. With it, a delivery never appears twice in
	// feedFailed with the same value, which is how Failures recognises its latest appearance.
	Skipped int `cbor:"5,keyasint,omitempty"`
}

// A Verb says what a Command does.
type Verb string

// The first four verbs are the operator's, the next two the sender's, and the last the service's.
const (
	Set      Verb = "set"
	Remove   Verb = "remove"
	Retry    Verb = "retry"
	Resume   Verb = "resume" // ends a hook's stop or pause
	Answered Verb = "answered"
	Skipped  Verb = "withheld" // the attempt was not made, because the hook had been stopped or paused
	Remind   Verb = "remind"
)

// A Command is an instruction from the operator, or the report of an attempt. Only the hub can write one.
type Command struct {
	Verb     Verb            `json:"webhook"`
	Name     agreement.Party `json:"name"`
	Hook     *Hook           `json:"hook,omitzero"`
	Reminder *Reminder       `json:"reminder,omitzero"`

	Key     agreement.Key `json:"key,omitzero"`
	Attempt int           `json:"attempt,omitzero"`
	Error   string        `json:"error,omitzero"`
	Gone    bool          `json:"gone,omitzero"` // no further attempt can help

	RetryAfter int `json:"retry_after,omitzero"` // in seconds
	// Stop and Pause apply to the whole hook, if its Since is still HookSince.
	Stop      bool       `json:"stop,omitzero"`
	Pause     bool       `json:"pause,omitzero"`
	HookSince codec.Time `json:"hook_since,omitzero"`
}

func hookKey(name agreement.Party) machine.Key {
	return machine.Key{Group: entries.Hooks, Name: string(name)}
}

func deliveryKey(name agreement.Party, key agreement.Key) machine.Key {
	return machine.Key{Group: entries.Deliveries + string(key), Name: string(name)}
}

// idKey is where an agreement's id is stored once for all of its deliveries, which need it to find the result.
func idKey(key agreement.Key) machine.Key {
	return machine.Key{Group: entries.DeliveryIDs + string(key)}
}

// IsDelivery reports whether an entry is a delivery.
func IsDelivery(key machine.Key) bool { return strings.HasPrefix(key.Group, entries.Deliveries) }

// Enqueue starts a result's delivery to a recipient, if that has a hook which wants it.
func Enqueue(tx *machine.Tx, name agreement.Party, terms agreement.Terms, key agreement.Key) {
	if _, set := tx.GetOpen(hookKey(name)); !set {
		return
	}
	if hook, _ := entries.Get[Hook](tx, hookKey(name)); !hook.wants(name, terms) {
		return
	}
	if _, known := tx.Get(idKey(key)); !known {
		tx.Put(idKey(key), machine.Entry{Value: []byte(terms.ID), Closed: true})
	}
	schedule(tx, deliveryKey(name, key), &delivery{})
}

// schedule asks for a delivery's next attempt. If the hook is paused, that waits. If the hook is stopped, the delivery
// is given up, and the operator can retry it.
func schedule(tx *machine.Tx, key machine.Key, d *delivery) {
	switch hook, _ := entries.Get[Hook](tx, hookKey(agreement.Party(key.Name))); {
	case !hook.Suspended(tx.Now()):
		tx.Put(key, machine.Entry{Value: codec.Encode(d), Work: machine.Work{Kind: Kind + key.Name, ID: fmt.Sprint(d.Total)}})
	case hook.Stopped:
		d.Error, d.Skipped = "not posted, since the receiver has answered 410 Gone", d.Skipped+1
		tx.Put(key, machine.Entry{Value: codec.Encode(d), Closed: true}, feedFailed)
	default:
		d.Error = cmp.Or(d.Error, "not posted yet, since the receiver has asked for a pause")
		tx.Put(key, machine.Entry{Value: codec.Encode(d), Due: hook.PausedUntil.Time()})
	}
}

// Expire ends a delivery's wait.
func Expire(tx *machine.Tx, key machine.Key) {
	d, _ := entries.Get[delivery](tx, key)
	schedule(tx, key, d)
}

// Step applies a [Command].
func Step(tx *machine.Tx, data []byte) error {
	var c Command
	if json.Unmarshal(data, &c) != nil || len(data) > maxCommandBytes { // the decoder's error could quote a secret
		return errors.New("this is no command for a webhook")
	}
	key := deliveryKey(c.Name, c.Key)
	entry, _ := tx.Get(key)
	posting := entry.Work.Kind != ""
	switch d, found := entries.Get[delivery](tx, key); {
	case c.Verb == Set && c.Hook != nil, c.Verb == Remove:
		return setOrRemove(tx, c)
	case c.Verb == Remind && c.Reminder != nil:
		return remind(tx, *c.Reminder)
	case c.Verb == Resume:
		updateHook(tx, c.Name, func(h *Hook) { h.Since, h.Stopped, h.PausedUntil = codec.At(tx.Now()), false, 0 })
	case !found || d.Delivered:
	case c.Verb == Retry && !posting:
		d.Attempts = 0
		schedule(tx, key, d)
	case !posting || c.Attempt != d.Total: // a repeated report
	case c.Verb == Skipped:
		schedule(tx, key, d)
	case c.Verb == Answered:
		recordAttempt(tx, key, d, c)
	}
	return nil
}

func updateHook(tx *machine.Tx, name agreement.Party, update func(*Hook)) {
	if hook, found := entries.Get[Hook](tx, hookKey(name)); found {
		update(hook)
		entries.Put(tx, hookKey(name), hook)
	}
}

func setOrRemove(tx *machine.Tx, c Command) error {
	countKey := machine.Key{Group: entries.HookCount}
	count, _ := entries.Get[int](tx, countKey)
	if _, replaced := tx.GetOpen(hookKey(c.Name)); replaced {
		*count--
	}
	switch {
	case c.Verb == Remove:
		tx.Delete(hookKey(c.Name))
	case *count >= MaxHooks:
		return entries.Refusef(agreement.CodeLimit, "a hub has at most %d webhooks: remove one", MaxHooks)
	default:
		*count++
		c.Hook.Since = codec.At(tx.Now())
		entries.Put(tx, hookKey(c.Name), c.Hook)
	}
	entries.Put(tx, countKey, count)
	return nil
}

// recordAttempt closes a delivery, gives it up, or sets the time of its next attempt.
func recordAttempt(tx *machine.Tx, key machine.Key, d *delivery, c Command) {
	retryAfter := time.Duration(c.RetryAfter) * time.Second
	if c.Stop || c.Pause {
		updateHook(tx, c.Name, func(h *Hook) {
			if h.Since == c.HookSince {
				h.Stopped, h.PausedUntil = h.Stopped || c.Stop, max(h.PausedUntil, codec.At(tx.Now().Add(retryAfter)))
			}
		})
	}
	d.Attempts, d.Total = d.Attempts+1, d.Total+1
	d.Error, d.Delivered = text.Clip(text.SingleLine(c.Error), maxErrorBytes), c.Error == ""
	switch value := codec.Encode(d); {
	case d.Delivered:
		tx.Put(key, machine.Entry{Value: value, Closed: true})
	case c.Gone || d.Attempts > len(pauses):
		tx.Put(key, machine.Entry{Value: value, Closed: true}, feedFailed)
	default:
		tx.Put(key, machine.Entry{Value: value, Due: tx.Now().Add(max(pauses[d.Attempts-1], retryAfter))})
	}
}

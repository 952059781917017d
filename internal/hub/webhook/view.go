package webhook

import (
	"bytes"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/entries"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Listed is a hook without its secrets.
type Listed struct {
	Name        agreement.Party `json:"name"`
	URL         string          `json:"url"`
	EveryRule   bool            `json:"every_rule"`
	Final       bool            `json:"final"`
	Stopped     bool            `json:"stopped"`
	PausedUntil time.Time       `json:"paused_until,omitzero"`
	Reminders   bool            `json:"reminders,omitzero"`
}

// Hooks lists the hooks by name.
func Hooks(state *machine.State, now time.Time) (list []Listed, err error) {
	for c := range entries.After(state, entries.Hooks, "") {
		h, err := codec.Decode[Hook](c.Entry.Value)
		if err != nil {
			return nil, err
		}
		l := Listed{agreement.Party(c.Key.Name), "(not a URL)", h.EveryRule, h.Final, h.Stopped, time.Time{}, h.Reminders}
		if u, err := url.Parse(h.URL); err == nil { // leave out a password, and a token in the query
			l.URL = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
		}
		if until := h.PausedUntil.Time(); now.Before(until) {
			l.PausedUntil = until
		}
		list = append(list, l)
	}
	return list, nil
}

// Find returns the hook with a name.
func Find(state *machine.State, name agreement.Party) (_ *Hook, found bool, _ error) {
	return entries.Read[Hook](state, hookKey(name))
}

// A Delivery is the status of one result on its way to one hook.
type Delivery struct {
	Name     agreement.Party `json:"name"`
	ID       string          `json:"id"`
	Key      agreement.Key   `json:"key"`
	Attempts int             `json:"attempts"`
	Error    string          `json:"error"`
	GivenUp  bool            `json:"given_up"`
	Next     time.Time       `json:"next,omitzero"`
}

// ReadDelivery decodes the entry of a delivery that has not arrived, and looks up its agreement's id.
func ReadDelivery(state *machine.State, c machine.Change) (Delivery, error) {
	key := agreement.Key(strings.TrimPrefix(c.Key.Group, entries.Deliveries))
	d, decodeErr := codec.Decode[delivery](c.Entry.Value)
	id, _, err := state.Get(idKey(key))
	return Delivery{
		Name: agreement.Party(c.Key.Name), ID: string(id.Value), Key: key,
		Attempts: d.Total, Error: d.Error, GivenUp: c.Entry.Closed, Next: c.Entry.Due,
	}, errors.Join(decodeErr, err)
}

// HasFailed reports whether a delivery's last attempt has failed, or was prevented because its hook is suspended.
func HasFailed(entry machine.Entry) bool {
	d, err := codec.Decode[delivery](entry.Value)
	return err != nil || d.Error != ""
}

// Failures yields the failed deliveries that are still being tried, and then those that were given up. Each comes with
// a cursor, which as after continues the list behind it: "key/name" in the first part, a feed position in the second.
func Failures(state *machine.State, after string, yield func(d Delivery, cursor string) bool) error {
	position, err := strconv.ParseUint(after, 10, 64)
	if key, name, open := strings.Cut(after, "/"); open || after == "" {
		position, err = 0, nil
		last := deliveryKey(agreement.Party(name), agreement.Key(key))
		for c := range state.Snapshot(last) {
			if !IsDelivery(c.Key) {
				break
			} else if c.Key == last || !HasFailed(c.Entry) {
				continue
			}
			d, err := ReadDelivery(state, c)
			if err != nil || !yield(d, string(d.Key)+"/"+string(d.Name)) {
				return err
			}
		}
	}
	if err != nil {
		return err
	}
	feedErr := state.Feed(feedFailed, position, func(position uint64, c machine.Change) bool {
		var current machine.Entry
		current, _, err = state.Get(c.Key)
		if retried := !current.Closed || !bytes.Equal(current.Value, c.Entry.Value); retried {
			return err == nil
		}
		var d Delivery
		d, err = ReadDelivery(state, c)
		return err == nil && yield(d, strconv.FormatUint(position, 10))
	})
	return errors.Join(err, feedErr)
}

// GivenUp counts the times that a delivery was given up.
func GivenUp(state *machine.State) uint64 { return state.FeedLength(feedFailed) }

package webhook

import (
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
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
}

// Hooks returns the hooks by name.
func Hooks(state *machine.State) (list []Listed, err error) {
	for c := range state.Snapshot(machine.Key{Group: hookGroup}) {
		if c.Key.Group != hookGroup {
			break
		}
		hook, err := codec.Decode[Hook](c.Entry.Value)
		if err != nil {
			return nil, err
		}
		// A password, or a token in the query, is not for lists.
		shown := "(not a URL)"
		if u, err := url.Parse(hook.URL); err == nil {
			shown = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
		}
		listed := Listed{Name: agreement.Party(c.Key.Name), URL: shown, EveryRule: hook.EveryRule, Final: hook.Final, Stopped: hook.Stopped}
		if until := hook.PausedUntil.Time(); time.Now().Before(until) {
			listed.PausedUntil = until
		}
		list = append(list, listed)
	}
	return list, nil
}

// A Failure is a result that has not arrived, after an attempt or because its hook is stopped or paused.
type Failure struct {
	Name     agreement.Party `json:"name"`
	ID       string          `json:"id"`
	Key      agreement.Key   `json:"key"`
	Attempts int             `json:"attempts"`
	Error    string          `json:"error"`
	GivenUp  bool            `json:"given_up"`
	Next     time.Time       `json:"next,omitzero"`
}

func keyOf(key machine.Key) agreement.Key {
	return agreement.Key(strings.TrimPrefix(key.Group, deliveryGroup))
}

func idOf(state *machine.State, key agreement.Key) (string, error) {
	entry, _, err := state.Get(idKey(key))
	return string(entry.Value), err
}

func failure(state *machine.State, c machine.Change) (Failure, error) {
	d, err := codec.Decode[delivery](c.Entry.Value)
	f := Failure{Name: agreement.Party(c.Key.Name), Key: keyOf(c.Key), Attempts: d.Total, Error: d.Error, GivenUp: c.Entry.Closed, Next: c.Entry.Due}
	if err == nil && f.Error != "" {
		f.ID, err = idOf(state, f.Key)
	}
	return f, err
}

// Failures calls yield with those that are still being tried, and then with those that were given up, until it returns
// false. Each comes with the after that leads past it.
func Failures(state *machine.State, after string, yield func(f Failure, after string) bool) error {
	position, err := strconv.ParseUint(after, 10, 64)
	if key, name, inOpen := strings.Cut(after, "/"); inOpen || after == "" {
		from := deliveryKey(agreement.Party(name), agreement.Key(key))
		for c := range state.Snapshot(from) {
			if !IsDelivery(c.Key) {
				break
			}
			if f, err := failure(state, c); err != nil || c.Key != from && f.Error != "" && !yield(f, string(f.Key)+"/"+string(f.Name)) {
				return err
			}
		}
		err = nil
	}
	if err != nil {
		return err
	}
	feedErr := state.Feed(feedFailed, position, func(position uint64, c machine.Change) bool {
		var now machine.Entry
		if now, _, err = state.Get(c.Key); err != nil || !now.Closed || string(now.Value) != string(c.Entry.Value) { // it has been sent again since
			return err == nil
		}
		var f Failure
		f, err = failure(state, c)
		return err == nil && yield(f, strconv.FormatUint(position, 10))
	})
	return errors.Join(err, feedErr)
}

// GivenUp counts the times that a delivery was given up.
func GivenUp(state *machine.State) uint64 { return state.FeedLength(feedFailed) }

// HasFailed reports whether a delivery's last attempt has failed.
func HasFailed(entry machine.Entry) bool {
	d, err := codec.Decode[delivery](entry.Value)
	return err == nil && d.Error != ""
}

package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/time/rate"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/hub/webhook"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/subject"
)

// eachAwaiting gives take the open plain agreements after a key that lack the outcome of one of some parties, by id.
func (s *Service) eachAwaiting(
	parties []agreement.Party, after machine.Key, take func(machine.Key, agreement.Status) bool,
) error {
	v := s.viewOf(operator)
	for c := range v.state.Snapshot(after) {
		// A stored agreement has its parties' names as they are, so that most need no decoding.
		named := func(p agreement.Party) bool { return bytes.Contains(c.Entry.Value, []byte(p)) }
		if c.Key == after || !slices.ContainsFunc(parties, named) {
			continue
		}
		status, isAgreement, err := v.status(c)
		missing := func(p agreement.Party) bool { return slices.Contains(status.Missing, p) }
		if err != nil || isAgreement && !subject.IsConversation(status.Scope) && slices.ContainsFunc(parties, missing) &&
			!take(c.Key, status) {
			return err
		}
	}
	return nil
}

// awaiting pages through the plain agreements that await the asker's outcome.
func (s *Service) awaiting(ctx context.Context, asker agreement.Party, request payload.ListRequest) (payload.Page, error) {
	_ = s.catchUp(ctx)
	var after machine.Key
	after.Group, after.Name, _ = strings.Cut(request.After, "\n")
	var p pager
	err := s.eachAwaiting([]agreement.Party{asker}, after, func(key machine.Key, status agreement.Status) bool {
		return p.addJSON(&status, key.Group+"\n"+key.Name)
	})
	return p.Page, errors.Join(err, p.err)
}

// remindEvery is how often the leader looks for reminders. On a large hub it rests nine times as long as a look takes.
const remindEvery = 500 * time.Millisecond

// remind tells the parties whose webhooks ask for it of what awaits them, until ctx ends.
func (s *Service) remind(ctx context.Context) {
	warning, stored := rate.Sometimes{Interval: time.Minute}, map[agreement.Key]bool{}
	for pause := remindEvery; retry.Sleep(ctx, pause); {
		start := time.Now()
		due, err := s.reminders(ctx)
		pause = max(remindEvery, 9*time.Since(start))
		known := stored
		stored = map[agreement.Key]bool{}
		for _, r := range due {
			key := r.Key()
			if !known[key] {
				if storeErr := s.storeReminder(ctx, r); storeErr != nil {
					err = storeErr
					break
				}
			}
			stored[key] = true
		}
		if err != nil && ctx.Err() == nil {
			warning.Do(func() { s.Logger.Warn("some reminders are late", "error", err) })
		}
	}
}

// storeReminder may be repeated: the machine posts each reminder once.
func (s *Service) storeReminder(ctx context.Context, r webhook.Reminder) error {
	if known, err := webhook.ReadReminder(s.runner.State(), r.Key()); known != nil || err != nil {
		return err
	}
	data, err := json.Marshal(webhook.Command{Verb: webhook.Remind, Name: r.Party, Reminder: &r})
	if err == nil {
		_, err = s.runner.Append(ctx, data)
	}
	return err
}

// reminders returns all that are due now, whether or not they have been posted.
func (s *Service) reminders(ctx context.Context) (due []webhook.Reminder, err error) {
	now := time.Now()
	hooks, err := webhook.Hooks(s.runner.State(), now)
	var parties []agreement.Party
	for _, h := range hooks {
		if h.Reminders {
			parties = append(parties, h.Name)
		}
	}
	if len(parties) == 0 {
		return nil, err
	}
	add := func(r webhook.Reminder, began time.Time) {
		due = append(due, r)
		r.Near = true
		if !r.Until.IsZero() && r.Until.Sub(now) <= r.Until.Sub(began)/4 {
			due = append(due, r)
		}
	}
	for _, party := range parties {
		conversations, readErr := s.underWay.Of(ctx, party)
		err = cmp.Or(err, readErr)
		for _, c := range conversations {
			if c.Answer != "" {
				add(webhook.Reminder{
					Party: party, ID: c.ID, Until: c.Until, PIP: string(c.PIP), Initiator: c.Initiator, Responder: c.Responder,
					Kind: string(c.Kind), Number: c.Number, Document: string(c.Answer),
				}, c.Since)
			}
		}
	}
	listErr := s.eachAwaiting(parties, machine.Key{}, func(_ machine.Key, status agreement.Status) bool {
		began := now
		for _, o := range status.Outcomes {
			began = slices.MinFunc([]time.Time{began, o.At}, time.Time.Compare)
		}
		for _, party := range status.Missing {
			if slices.Contains(parties, party) && !status.Held {
				add(webhook.Reminder{Party: party, ID: status.ID, Until: status.Deadline, Agreement: status.Key}, began)
			}
		}
		return true
	})
	return due, cmp.Or(err, listErr)
}

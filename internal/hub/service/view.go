package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/hub/underway"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/keys"
)

// One page examines at most so many entries, however much the hub holds. The next page continues from there.
const (
	maxOpenScan = 5000 // from memory
	maxFeedScan = 1000 // from the journal
)

// A View reads what one member may see of the committed state. Any replica can serve it.
type View struct {
	state    *machine.State
	dates    *lru.Cache[feedPosition, time.Time]
	asker    agreement.Party
	underWay *underway.Index
}

// View returns a member's view, or the operator's if member is nil.
func (s *Service) View(member *trust.Member) View {
	if member == nil || member.Kind == keys.Operator {
		return s.viewOf(operator)
	}
	return s.viewOf(member.Name)
}

func (s *Service) viewOf(asker agreement.Party) View {
	return View{s.runner.State(), s.dates, asker, s.underWay}
}

// Party returns whose view it is. That is empty for an operator.
func (v View) Party() agreement.Party { return v.asker }

// A Filter selects agreements. A zero field selects all.
type Filter struct {
	// Part is a substring of the id, in any letter case.
	Part  string
	Party agreement.Party
	State agreement.State
	// From and Before bound the time of the result, or the deadline while there is none.
	From, Before time.Time
	// Final leaves out the first result of a conversation that has two.
	Final bool
}

// Matches reports whether the filter selects an agreement.
func (f Filter) Matches(s agreement.Status) bool {
	at := cmp.Or(s.DecidedAt, s.Deadline)
	inPeriod := !at.Before(f.From) && (f.Before.IsZero() || at.Before(f.Before))
	hasParty := f.Party == "" || slices.Contains(s.Parties, f.Party) || slices.Contains(s.Listeners, f.Party)
	interim := f.Final && s.State != agreement.StateOpen && !s.Final()
	hasPart := f.Part == "" || strings.Contains(strings.ToLower(s.ID), strings.ToLower(f.Part))
	return inPeriod && hasParty && hasPart && !interim && (f.State == "" || f.State == s.State)
}

// A Listing is one page. If Next is not empty, it is the cursor of the following one, even if this one is short.
type Listing[T any] struct {
	Items []T
	Next  string
}

// status decodes an entry, and reports whether it is an agreement that the asker may see.
// A listener sees an agreement only once it has a result.
func (v View) status(c machine.Change) (status agreement.Status, shown bool, err error) {
	if !decide.IsAgreement(c.Key) {
		return status, false, nil
	}
	status, err = decide.Status(c)
	open := status.State == agreement.StateOpen
	if open {
		status.Held, err = decide.Held(v.state, status.Parties)
	}
	shown = v.asker == operator || slices.Contains(status.Parties, v.asker) || !open && slices.Contains(status.Listeners, v.asker)
	return status, shown && err == nil, err
}

func (v View) collect(list *[]agreement.Status, c machine.Change, f Filter) error {
	status, shown, err := v.status(c)
	if shown && f.Matches(status) {
		*list = append(*list, status)
	}
	return err
}

// Find returns the agreements with a canonical id.
func (v View) Find(id string) (found []agreement.Status, _ error) {
	group, err := v.state.Group(id)
	for _, c := range group {
		err = errors.Join(err, v.collect(&found, c, Filter{}))
	}
	return found, err
}

// Open lists agreements without a result, soonest deadline first.
func (v View) Open(f Filter, cursor string, limit int) (page Listing[agreement.Status], _ error) {
	// The cursor is a deadline, and how many entries with that deadline to skip. A key could reveal another party's id.
	from, skip := f.From, 0
	var nanos int64
	if n, _ := fmt.Sscanf(cursor, "%d.%d", &nanos, &skip); n == 2 {
		from = time.Unix(0, nanos)
	}
	for i, c := range v.state.Due(from, skip, maxOpenScan+1) {
		if !f.Before.IsZero() && !c.Entry.Due.Before(f.Before) {
			break
		}
		if !c.Entry.Due.Equal(from) {
			from, skip = c.Entry.Due, 0
		}
		if err := v.collect(&page.Items, c, f); err != nil {
			return page, err
		}
		if len(page.Items) > limit || i == maxOpenScan {
			if n := len(page.Items); n > 0 && page.Items[n-1].Key == agreement.Key(c.Key.Name) {
				page.Items = page.Items[:n-1]
			}
			page.Next = fmt.Sprintf("%d.%d", from.UnixNano(), skip)
			break
		}
		skip++
	}
	return page, nil
}

// UnderWay returns the conversations that have not ended, as [underway.Index.All] does.
func (v View) UnderWay(ctx context.Context) ([]underway.Conversation, error) {
	return v.underWay.All(ctx, v.asker)
}

// feedFor returns the shortest feed that holds every result which the filter selects.
func (v View) feedFor(f Filter) string {
	switch party := cmp.Or(v.asker, f.Party); {
	case party != "":
		return string(party)
	case f.State == agreement.StateSuccess:
		return decide.FeedSuccess
	case f.State == agreement.StateFailure:
		return decide.FeedFailure
	}
	return decide.FeedDecided
}

// Decided lists agreements with a result, newest first.
func (v View) Decided(f Filter, cursor string, limit int) (_ Listing[agreement.Status], err error) {
	feed := v.feedFor(f)
	floor, top := uint64(0), uint64(math.MaxUint64)
	if !f.From.IsZero() {
		floor, err = v.countBefore(feed, f.From)
	}
	if err == nil && !f.Before.IsZero() {
		top, err = v.countBefore(feed, f.Before)
	}
	if err != nil {
		return Listing[agreement.Status]{}, err
	}
	collect := func(list *[]agreement.Status, c machine.Change) error { return v.collect(list, c, f) }
	return listBack(v, feed, floor, min(top, position(cursor)), limit, collect)
}

// Refused lists refused input, newest first. If id is not empty, it lists only input with that id.
func (v View) Refused(id, cursor string, limit int) (Listing[agreement.Refusal], error) {
	return listBack(v, deadletter.Feed, 0, position(cursor), limit, func(list *[]agreement.Refusal, c machine.Change) error {
		r, err := deadletter.Read(c.Entry.Value)
		if err == nil && (v.asker == operator || v.asker == r.Party) && (id == "" || id == r.ID) {
			*list = append(*list, *r)
		}
		return err
	})
}

// position returns the feed position in a cursor. Without one, a listing starts at the newest.
func position(cursor string) (n uint64) {
	if _, err := fmt.Sscan(cursor, &n); err != nil {
		return math.MaxUint64
	}
	return n
}

// A collector appends an entry to a list, if it belongs there.
type collector[T any] = func(*[]T, machine.Change) error

// listBack fills a page from a feed's positions above floor, from top downwards.
func listBack[T any](v View, feed string, floor, top uint64, limit int, collect collector[T]) (page Listing[T], err error) {
	scanned := 0
	failed := v.state.FeedReverse(feed, top, func(at uint64, c machine.Change) bool {
		if at <= floor {
			return false
		}
		scanned++
		if scanned <= maxFeedScan {
			err = collect(&page.Items, c)
		}
		if len(page.Items) > limit || scanned > maxFeedScan {
			page.Items, page.Next = page.Items[:min(len(page.Items), limit)], fmt.Sprint(at)
		}
		return err == nil && page.Next == ""
	})
	return page, errors.Join(failed, err)
}

// A Tally counts results. Only the operator's has Failures, since a party's feed is not split by result.
type Tally struct{ Results, Failures int }

// Since counts the final results from a time on, so that a conversation counts once.
func (v View) Since(t time.Time) (tally Tally, err error) {
	since := func(feed string) int {
		before, countErr := v.countBefore(feed, t)
		err = errors.Join(err, countErr)
		return int(v.state.FeedLength(feed) - before)
	}
	final := func(feed string) int { return max(since(feed)-since(decide.InterimFeed(feed)), 0) }
	if v.asker == operator {
		tally.Failures = final(decide.FeedFailure)
	}
	tally.Results = final(v.feedFor(Filter{}))
	return tally, err
}

// countBefore counts a feed's results from before a time, by binary search. A feed is in order of time, except for a
// reinstated result, or one whose listener was named later. The search probes sums of powers of two, and not midpoints,
// so that the same positions stay in the cache as the feed grows.
func (v View) countBefore(feed string, t time.Time) (count uint64, _ error) {
	length := v.state.FeedLength(feed)
	for step := uint64(1) << bits.Len64(length); step > 0; step /= 2 {
		if count+step > length {
			continue
		}
		at, err := v.decidedAt(feedPosition{feed, count + step})
		if err != nil {
			return 0, err
		}
		if at.Before(t) {
			count += step
		}
	}
	return count, nil
}

type feedPosition struct {
	feed     string
	position uint64
}

// decidedAt returns the time of the result at a position. That never changes, so it is cached.
func (v View) decidedAt(p feedPosition) (_ time.Time, err error) {
	if at, cached := v.dates.Get(p); cached {
		return at, nil
	}
	var status agreement.Status
	feedErr := v.state.Feed(p.feed, p.position-1, func(_ uint64, c machine.Change) bool {
		status, err = decide.Status(c)
		return false
	})
	if err = errors.Join(feedErr, err); err == nil {
		v.dates.Add(p, status.DecidedAt)
	}
	return status.DecidedAt, err
}

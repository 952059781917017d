package service

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

// One page looks at no more than this, however much the hub holds. The next page goes on from there.
const (
	maxOpenScan = 5000 // from memory
	maxFeedScan = 1000 // from the journal
)

// A View reads what one member may see of the committed state. Any replica can serve it.
type View struct {
	state *machine.State
	dates *dateCache
	asker agreement.Party
}

// View returns a member's view, or the operator's if member is nil.
func (s *Service) View(member *trust.Member) View {
	v := View{state: s.runner.State(), dates: &s.dates}
	if member != nil && member.Kind != trust.Operator {
		v.asker = member.Name
	}
	return v
}

// A Filter selects agreements. A zero field selects all.
type Filter struct {
	// Part is in the id, in any letter case.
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
	if f.Final && s.State != agreement.StateOpen && !s.Final() {
		return false
	}
	return f.MatchesID(s.ID) && (f.Party == "" || slices.Contains(s.Parties, f.Party) || slices.Contains(s.Listeners, f.Party)) &&
		(f.State == "" || f.State == s.State) && !at.Before(f.From) && (f.Before.IsZero() || at.Before(f.Before))
}

// MatchesID reports whether an id has the filter's Part.
func (f Filter) MatchesID(id string) bool {
	return f.Part == "" || strings.Contains(strings.ToLower(id), strings.ToLower(f.Part))
}

// A Listing is one page. If Next is not empty, it is the cursor of the following one, even if this one is short.
type Listing[T any] struct {
	Items []T
	Next  string
}

// Held reports whether deadlines are suspended after a restore.
func (v View) Held() bool { return v.state.Head().Held }

func (v View) collect(list *[]agreement.Status, c machine.Change, f Filter) error {
	if !decide.IsAgreement(c.Key) {
		return nil
	}
	status, err := decide.Status(c)
	if err == nil && visible(status, v.asker) && f.Matches(status) {
		status.Held = status.State == agreement.StateOpen && v.Held()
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
	// The cursor is a deadline and a count. A key would give away the id of somebody else's agreement.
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
	return listBack(v.state, feed, floor, min(top, position(cursor)), limit, func(list *[]agreement.Status, c machine.Change) error {
		return v.collect(list, c, f)
	})
}

// Refused lists refused input, newest first. An id selects the input that bears it.
func (v View) Refused(id, cursor string, limit int) (Listing[agreement.Refusal], error) {
	return listBack(v.state, deadletter.Feed, 0, position(cursor), limit, func(list *[]agreement.Refusal, c machine.Change) error {
		var r agreement.Refusal
		err := json.Unmarshal(c.Entry.Value, &r)
		if err == nil && (v.asker == operator || v.asker == r.Party) && (id == "" || id == r.ID) {
			*list = append(*list, r)
		}
		return err
	})
}

func position(cursor string) (n uint64) {
	if _, err := fmt.Sscan(cursor, &n); err != nil {
		return math.MaxUint64
	}
	return n
}

// listBack fills a page from the positions above floor, from top downwards.
func listBack[T any](state *machine.State, feed string, floor, top uint64, limit int, collect func(*[]T, machine.Change) error) (page Listing[T], err error) {
	scanned := 0
	failed := state.FeedBack(feed, top, func(at uint64, c machine.Change) bool {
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
	count := func(feed string) (int, error) {
		before, err := v.countBefore(feed, t)
		interim := decide.InterimFeed(feed)
		interimBefore, interimErr := v.countBefore(interim, t)
		all, notFinal := int(v.state.FeedLength(feed)-before), int(v.state.FeedLength(interim)-interimBefore)
		return max(all-notFinal, 0), errors.Join(err, interimErr)
	}
	if v.asker == operator {
		if tally.Failures, err = count(decide.FeedFailure); err != nil {
			return tally, err
		}
	}
	tally.Results, err = count(v.feedFor(Filter{}))
	return tally, err
}

// countBefore bisects a feed by the time of its results. That is their order, except for one that is
// reinstated, or that reaches a listener named afterwards. It probes at round positions, which stay in the cache as the feed grows.
func (v View) countBefore(feed string, t time.Time) (count uint64, _ error) {
	length := v.state.FeedLength(feed)
	for step := uint64(1) << bits.Len64(length); step > 0; step /= 2 {
		if count+step > length {
			continue
		}
		at, err := v.dates.get(v.state, place{feed, count + step})
		if err != nil {
			return 0, err
		}
		if at.Before(t) {
			count += step
		}
	}
	return count, nil
}

// maxDates is enough for the overviews of a hundred members, in a few megabytes.
const maxDates = 1 << 15

type place struct {
	feed     string
	position uint64
}

// A dateCache remembers when the results at some places were decided, which never changes.
type dateCache struct {
	mu    sync.Mutex
	dates map[place]time.Time
}

func (d *dateCache) get(state *machine.State, p place) (time.Time, error) {
	d.mu.Lock()
	at, known := d.dates[p]
	d.mu.Unlock()
	if known {
		return at, nil
	}
	var status agreement.Status
	var err error
	failed := state.Feed(p.feed, p.position-1, func(_ uint64, c machine.Change) bool {
		status, err = decide.Status(c)
		return false
	})
	if err := errors.Join(failed, err); err != nil {
		return at, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dates == nil || len(d.dates) >= maxDates {
		d.dates = map[place]time.Time{}
	}
	d.dates[p] = status.DecidedAt
	return status.DecidedAt, nil
}

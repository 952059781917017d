package console

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/web/pages"
	"github.com/synservice/synservice/internal/wire/payload"
)

const (
	// maxCounted is where the overview stops counting open agreements.
	maxCounted = 1000
	// sampleSize is the number of latest results among which the overview counts failures.
	sampleSize = 100

	chartHours  = 24
	chartHeight = 60 // as in the template's viewBox
)

type overview struct {
	Epoch             payload.Epoch
	Open              int
	MoreOpen          bool
	Minute, Hour, Day service.Tally
	Sampled, Failed   int
	Bars              []bar
	Peak              int
	UnderWay          underWay
	Due, Failures     pages.Table[agreement.Status]
	Refused           pages.Table[agreement.Refusal]
}

// A bar is one hour of the chart. Its position is in the coordinates of the viewBox.
type bar struct {
	service.Tally
	Start                 time.Time
	X, Top, TopOfFailures int
}

func readOverview(v service.View, r *http.Request) (string, overview, error) {
	epoch, epochErr := v.Epoch()
	o, now, errs := overview{Epoch: epoch}, time.Now(), []error{epochErr}
	since := func(t time.Time) service.Tally {
		tally, err := v.Since(t)
		errs = append(errs, err)
		return tally
	}
	o.Minute, o.Hour, o.Day = since(now.Add(-time.Minute)), since(now.Add(-time.Hour)), since(now.Add(-24*time.Hour))
	o.chart(now, since)

	open, openErr := v.Open(service.Filter{}, "", maxCounted)
	open.Items = onePerConversation(open.Items)
	o.UnderWay = readUnderWay(v, r, pages.ShortList, nil)
	o.Open, o.MoreOpen = o.UnderWay.countWith(open.Items), open.Next != ""
	o.Due.Rows = open.Items[:min(len(open.Items), pages.ShortList)]
	latest, latestErr := v.Decided(service.Filter{Final: true}, "", sampleSize)
	o.Sampled = len(latest.Items)
	for _, s := range latest.Items {
		if s.State == agreement.StateFailure {
			o.Failed++
		}
	}
	failures, failuresErr := v.Decided(service.Filter{State: agreement.StateFailure, Final: true}, "", pages.ShortList)
	refused, refusedErr := v.Refused("", "", pages.ShortList)
	o.Failures.Rows, o.Refused.Rows = failures.Items, refused.Items
	return "Overview", o, errors.Join(append(errs, openErr, latestErr, failuresErr, refusedErr)...)
}

// onePerConversation drops all but the first listed sync of each conversation.
func onePerConversation(list []agreement.Status) []agreement.Status {
	seen := map[protocol.Ref]bool{}
	return slices.DeleteFunc(list, func(s agreement.Status) bool {
		ref, _, _, isSync := protocol.ParseScope(s.Terms)
		again := isSync && seen[ref]
		seen[ref] = true
		return again
	})
}

func (o *overview) chart(now time.Time, since func(time.Time) service.Tally) {
	o.Bars = make([]bar, chartHours)
	var later service.Tally
	for age := range chartHours {
		start := now.Truncate(time.Hour).Add(-time.Duration(age) * time.Hour)
		all, i := since(start), chartHours-1-age
		o.Bars[i] = bar{Start: start, X: 10*i + 1}
		o.Bars[i].Results, o.Bars[i].Failures = all.Results-later.Results, all.Failures-later.Failures
		o.Peak, later = max(o.Peak, o.Bars[i].Results), all
	}
	// Rounding up keeps one failure among thousands visible.
	top := func(n int) int { return chartHeight - (n*chartHeight+max(o.Peak, 1)-1)/max(o.Peak, 1) }
	for i, b := range o.Bars {
		o.Bars[i].Top, o.Bars[i].TopOfFailures = top(b.Results), top(b.Failures)
	}
}

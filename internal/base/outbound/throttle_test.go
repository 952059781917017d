package outbound

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfterTakesSecondsAndDatesUpToTheLimit(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"": 0, "0": 0, "120": 2 * time.Minute, "-5": 0, "1.5": 0, "soon": 0,
		"3601": time.Hour, "99999999999999999999999": time.Hour,
		"Mon, 02 Mar 2026 09:00:30 GMT": 30 * time.Second, "Monday, 02-Mar-26 09:01:00 GMT": time.Minute,
		"Mon, 02 Mar 2026 08:00:00 GMT": 0, "Fri, 31 Dec 9999 23:59:59 GMT": time.Hour,
	} {
		header := http.Header{"Retry-After": {value}, "Date": {"Mon, 02 Mar 2026 09:00:00 GMT"}}
		if got := RetryAfter(header, time.Hour); got != want {
			t.Errorf("%q gives %v, want %v", value, got, want)
		}
	}
}

// A receiver answers without a network, and counts its requests.
type receiver struct {
	status, requests int
	retryAfter       string
}

func (r *receiver) RoundTrip(*http.Request) (*http.Response, error) {
	r.requests++
	return &http.Response{StatusCode: r.status, Header: http.Header{"Retry-After": {r.retryAfter}}, Body: http.NoBody}, nil
}

func TestAThrottleSendsNothingToAURLDuringItsPause(t *testing.T) {
	for _, c := range []struct {
		receiver
		pause time.Duration
	}{
		{receiver{status: 429, retryAfter: "20"}, 20 * time.Second},
		{receiver{status: 503, retryAfter: "86400"}, longestPause},
		{receiver{status: 410}, longestPause},
	} {
		synctest.Test(t, func(t *testing.T) {
			throttle := &Throttle{Transport: &c.receiver, PauseWhenGone: true}
			post := func(path string, requests int) {
				t.Helper()
				if response, err := throttle.RoundTrip(httptest.NewRequest(http.MethodPost, path, nil)); err == nil {
					_ = response.Body.Close()
				}
				if c.requests != requests {
					t.Errorf("status %d: %d requests have arrived, want %d", c.status, c.requests, requests)
				}
			}
			post("/a", 1)
			time.Sleep(c.pause - time.Millisecond)
			post("/a", 1)
			post("/b", 2)
			time.Sleep(time.Millisecond)
			post("/a", 3)
		})
	}
}

package outbound

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// RetryAfter returns the pause that a Retry-After header asks for, up to limit. It is zero if the header is absent or
// invalid.
func RetryAfter(header http.Header, limit time.Duration) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, limit)
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date")) // the date is by the server's clock, which may differ from ours
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), limit)
}

// Overloaded reports whether a status concerns the whole server, so that its Retry-After applies to other requests too.
func Overloaded(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable
}

// longestPause is short, because conversations' deadlines keep running during a pause.
const longestPause = 5 * time.Minute

// A Throttle is a transport that honours Retry-After, for callers that retry by themselves. During a pause, requests to
// that URL fail at once without being sent. Pauses are kept in memory only.
type Throttle struct {
	Transport http.RoundTripper
	// PauseWhenGone gives a URL that answers 410 the longest pause.
	PauseWhenGone bool

	mu     sync.Mutex
	pauses map[string]pause // by URL
}

type pause struct {
	status int
	until  time.Time
}

// RoundTrip implements [http.RoundTripper].
func (t *Throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	address := request.URL.String()
	t.mu.Lock()
	p := t.pauses[address]
	t.mu.Unlock()
	if time.Now().Before(p.until) {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		until := p.until.UTC().Format(time.RFC3339)
		return nil, fmt.Errorf("it answered with status %d, and is not called before %s", p.status, until)
	}
	response, err := t.Transport.RoundTrip(request)
	switch {
	case err != nil:
	case Overloaded(response.StatusCode):
		t.pause(address, response.StatusCode, RetryAfter(response.Header, longestPause))
	case response.StatusCode == http.StatusGone && t.PauseWhenGone:
		t.pause(address, response.StatusCode, longestPause)
	}
	return response, err
}

func (t *Throttle) pause(address string, status int, d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses == nil {
		t.pauses = map[string]pause{}
	}
	now := time.Now()
	maps.DeleteFunc(t.pauses, func(_ string, p pause) bool { return p.until.Before(now) })
	if until := now.Add(d); until.After(t.pauses[address].until) {
		t.pauses[address] = pause{status, until}
	}
}

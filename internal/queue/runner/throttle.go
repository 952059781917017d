package runner

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// errTooManyRequests is also the server's own answer when a stream has too many writes waiting.
	errTooManyRequests jetstream.ErrorCode = 10167
	// retryAfterText precedes the wait in an error's description, since nats.go drops the fields that it does not know.
	retryAfterText = ": try again in "
	// throttledPause is the wait if an error names none, and the longest between two offers of a throttled message.
	// The hub may take some of its elements earlier than it has said, once other parties wait for them.
	throttledPause = time.Second
	// throttledRelayPause is the relay's longest wait, so that it notices a raised limit and does not look stalled.
	throttledRelayPause = 10 * time.Second
)

// Throttled returns the error by which a broker refuses a write for now, and says when to come back.
func Throttled(reason string, wait time.Duration) *jetstream.APIError {
	return &jetstream.APIError{
		Code: http.StatusTooManyRequests, ErrorCode: errTooManyRequests, Description: reason + retryAfterText + wait.String(),
	}
}

// RetryAfter returns the wait in an error from [Throttled], and 0 for any other error.
func RetryAfter(err error) time.Duration {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok || refusal.ErrorCode != errTooManyRequests {
		return 0
	}
	_, text, _ := strings.Cut(refusal.Description, retryAfterText)
	wait, err := time.ParseDuration(text)
	if err != nil || wait <= 0 {
		return throttledPause
	}
	return wait
}

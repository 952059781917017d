package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// packBytes limits a message of several elements. A larger element is sent alone.
	packBytes = 256 << 10
	// writeTimeout is how long a writer retries before its callers get the error. It outlasts an election.
	writeTimeout = 20 * time.Second
	// shortWriteTimeout applies if the stream is full, or if a single server has no stream and never took a write.
	shortWriteTimeout = time.Second
)

// ErrNoQueue means that no stream takes the subject.
var ErrNoQueue = errors.New("no queue takes this subject")

// A Writer appends elements to a queue's input. Whatever is waiting goes into one message,
// so that concurrent callers share one synced write; nothing waits for a message to fill.
type Writer struct {
	// FailThrottled makes a throttled write fail at once. Otherwise it is repeated for as long as a caller waits, and later
	// elements may overtake it. Set it before the first write.
	FailThrottled bool

	js          jetstream.JetStream
	subject     string
	queueExists atomic.Bool

	mu      sync.Mutex
	waiting []*pack
	sending bool
	delayed *time.Timer // nil unless unhurried elements wait for another write
}

type pack struct {
	elements [][]byte
	bytes    int
	callers  atomic.Int64 // those that still wait
	done     chan struct{}
	sequence uint64
	err      error

	throttled atomic.Pointer[error] // the broker's last answer, if it has throttled the pack
	pause     time.Duration         // before the last repeat
}

// NewWriter returns a writer for one subject. It needs no closing.
func NewWriter(js jetstream.JetStream, subject string) *Writer {
	return &Writer{js: js, subject: subject}
}

// Append returns once element, a JSON object, is stored. It may be stored more than once.
// After an error it may or may not be stored: append it again.
func (w *Writer) Append(ctx context.Context, element []byte) (machine.Position, error) {
	if err := ctx.Err(); err != nil {
		return machine.Position{}, err
	}
	pending, err := w.Start(element)
	if err != nil {
		return machine.Position{}, err
	}
	return pending.Wait(ctx)
}

// Start is Append without the wait. It gives no back-pressure, so the caller must bound its pending elements.
func (w *Writer) Start(element []byte) (Pending, error) {
	if err := checkElement(element); err != nil {
		return Pending{}, err
	}
	return w.enqueue(element, 0), nil
}

// A Pending is an element that may not be stored yet.
type Pending struct {
	pack  *pack
	index int
}

// Done reports whether Wait would return at once.
func (p Pending) Done() bool {
	select {
	case <-p.pack.done:
		return true
	default:
		return false
	}
}

// Wait returns as Append does. If ctx ends first, the writer may drop the element, so do not call Wait again.
func (p Pending) Wait(ctx context.Context) (machine.Position, error) {
	if !p.Done() {
		select {
		case <-p.pack.done:
		case <-ctx.Done():
			p.pack.callers.Add(-1)
			if throttled := p.pack.throttled.Load(); throttled != nil {
				return machine.Position{}, fmt.Errorf("%w, while the hub said: %w", ctx.Err(), *throttled)
			}
			return machine.Position{}, ctx.Err()
		}
	}
	return machine.Position{Sequence: p.pack.sequence, Element: p.index}, p.pack.err
}

// checkElement keeps one caller's malformed element from spoiling the message that it would share with others.
func checkElement(element []byte) error {
	if len(element) > maxMessage {
		return fmt.Errorf("an element of %d bytes exceeds the limit of %d", len(element), maxMessage)
	}
	v := jsontext.Value(element)
	if v.Kind() != '{' || !v.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return fmt.Errorf("an element must be one JSON object, not %.40q", element)
	}
	return nil
}

// enqueue lets the element wait for up to delay, to share the write of a later one.
func (w *Writer) enqueue(element []byte, delay time.Duration) Pending {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(w.waiting); n == 0 || w.waiting[n-1].bytes+len(element) > packBytes {
		// Waiting callers are the back-pressure. Drop the packs that have none, or they would pile up in an outage.
		w.waiting = slices.DeleteFunc(w.waiting, func(p *pack) bool { return p.callers.Load() == 0 })
		w.waiting = append(w.waiting, &pack{done: make(chan struct{})})
	}
	p := w.waiting[len(w.waiting)-1]
	p.elements = append(p.elements, element)
	p.bytes += len(element) + 1
	p.callers.Add(1)
	if delay == 0 {
		w.startSending()
	} else if w.delayed == nil && !w.sending {
		w.delayed = time.AfterFunc(delay, w.hurry)
	}
	return Pending{p, len(p.elements) - 1}
}

// hurry sends the elements that wait for another write.
func (w *Writer) hurry() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.delayed != nil {
		w.startSending()
	}
}

// startSending needs the lock.
func (w *Writer) startSending() {
	if w.delayed != nil {
		w.delayed.Stop()
		w.delayed = nil
	}
	if !w.sending {
		w.sending = true
		go w.send()
	}
}

// repeatLater sets a throttled pack aside, since the hub may take the packs behind it.
func (w *Writer) repeatLater(p *pack, err error) {
	p.throttled.Store(&err)
	p.pause = min(max(RetryAfter(err), 2*p.pause), throttledPause)
	time.AfterFunc(p.pause, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.waiting = append(w.waiting, p)
		w.startSending()
	})
}

func (w *Writer) send() {
	for {
		w.mu.Lock()
		if len(w.waiting) == 0 {
			w.sending, w.waiting = false, nil
			w.mu.Unlock()
			return
		}
		p := w.waiting[0]
		w.waiting[0], w.waiting = nil, w.waiting[1:]
		w.mu.Unlock()

		sequence, err := w.store(p)
		if RetryAfter(err) > 0 && !w.FailThrottled {
			w.repeatLater(p, err)
			continue
		}
		p.sequence, p.err = sequence, err
		p.elements = nil // free them, since a caller may hold the pack for long
		close(p.done)
	}
}

func (w *Writer) store(p *pack) (uint64, error) {
	ctx, data, start := context.Background(), machine.Pack(p.elements), time.Now()
	for backoff := persist.Backoff(); p.callers.Load() > 0; backoff.Wait(ctx) {
		sequence, err := publish(ctx, w.js, w.subject, data)
		if err == nil {
			w.queueExists.Store(true)
			return sequence, nil
		}
		limit := writeTimeout
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == errStoreFailed {
			limit, err = shortWriteTimeout, hint.Wrap(fmt.Errorf("the broker cannot store it: %s", refusal.Description),
				"tell the hub's operator; this is no result, and trying again is safe")
		}
		if errors.Is(err, jetstream.ErrNoStreamResponse) {
			err = ErrNoQueue
			if !w.queueExists.Load() && w.js.Conn().ConnectedClusterName() == "" {
				limit = shortWriteTimeout
			}
		}
		if fatal(err) || RetryAfter(err) > 0 || time.Since(start) > limit {
			return 0, fmt.Errorf("append to %s: %w", w.subject, err)
		}
	}
	return 0, context.Canceled
}

// errStoreFailed is the server's answer when the stream or the disk is full.
const errStoreFailed jetstream.ErrorCode = 10077

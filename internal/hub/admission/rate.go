package admission

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// rates has a bucket for each party whose rate is limited.
type rates struct {
	mu      sync.Mutex
	buckets map[string]*bucket
}

// A bucket holds up to one second's allowance. An array is admitted whole and may leave a debt, since its sender could
// never get an array in that is longer than the bucket is deep.
type bucket struct {
	rate   int
	tokens float64
	at     time.Time
}

// SetRates replaces the parties' limits, in elements a second. A party that is not named has none.
func (g *Gate) SetRates(perSecond map[agreement.Party]int) {
	g.rates.mu.Lock()
	defer g.rates.mu.Unlock()
	buckets := map[string]*bucket{}
	for party, rate := range perSecond {
		b := g.rates.buckets[string(party)]
		if b == nil || b.rate != rate {
			b = &bucket{rate: rate, tokens: float64(rate), at: time.Now()}
		}
		buckets[string(party)] = b
	}
	g.rates.buckets = buckets
}

func (r *rates) of(party string) (perSecond int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if b := r.buckets[party]; b != nil {
		return b.rate
	}
	return 0
}

// take charges a party with n elements, or else returns how long it has to wait.
func (r *rates) take(party string, n int, now time.Time) (wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.buckets[party]
	if b == nil || n == 0 {
		return 0
	}
	rate := float64(b.rate)
	if now.After(b.at) {
		b.tokens, b.at = min(b.tokens+now.Sub(b.at).Seconds()*rate, rate), now
	}
	if b.tokens < 1 {
		return time.Duration((1-b.tokens)/rate*float64(time.Second)).Truncate(time.Millisecond) + time.Millisecond
	}
	b.tokens -= float64(n)
	return 0
}

// A throttled input is above its sender's rate.
type throttled struct {
	input
	wait time.Duration
}

// withinRate returns the inputs to store. It refuses the others, but stores those of their elements that are exempt.
func (l *lane) withinRate(batch []input) (admitted []input) {
	rate := l.gate.rates.of(l.sender)
	if rate == 0 {
		return batch
	}
	var over []throttled
	for _, in := range batch {
		charged := 0
		for _, element := range in.elements {
			if !l.continues(element) {
				charged++
			}
		}
		if wait := l.gate.rates.take(l.sender, charged, time.Now()); wait > 0 {
			over = append(over, throttled{in, wait})
		} else {
			admitted = append(admitted, in)
		}
	}
	awaited := l.awaited(over)
	reason := fmt.Sprintf("%s is above its rate of %d a second", l.sender, rate)
	for _, t := range over {
		var exempt, refused [][]byte
		for _, element := range t.elements {
			if awaited[string(element)] || l.continues(element) {
				exempt = append(exempt, element)
			} else {
				refused = append(refused, element)
			}
		}
		if len(refused) == 0 {
			admitted = append(admitted, t.input)
			continue
		}
		if len(exempt) > 0 {
			admitted = append(admitted, input{&nats.Msg{Header: t.trace(), Data: array(exempt)}, exempt})
		}
		l.gate.refused.Add(1)
		respond(t.Msg, throttledReply(reason, t.wait))
		l.gate.announceEach(l.sender, refused, "it is not stored, since "+reason, t.wait)
	}
	return admitted
}

// continues reports whether an element belongs to work that is under way. Holding it back could make that work fail, so
// only what starts a conversation or a process counts against a rate.
func (r route) continues(element []byte) bool {
	var fields struct {
		Scope string `json:"scope"`
	}
	switch r.kind {
	case outcome:
		return json.Unmarshal(element, &fields) == nil && subject.IsConversation(fields.Scope)
	case mail:
		return protocol.Continues(element)
	case link:
		return payload.ContinuesInstance(element)
	case reinstate:
		return true
	case bookmark, pattern, event:
	}
	return false
}

// awaited returns the elements that are their sender's first outcome in an open agreement. If the service does not
// answer, any valid outcome may be one.
func (l *lane) awaited(inputs []throttled) map[string]bool {
	if l.kind != outcome {
		return nil
	}
	var elements [][]byte
	var outcomes []payload.Submitted
	for _, in := range inputs {
		for _, element := range in.elements {
			var o agreement.Outcome
			if o.UnmarshalJSON(element) != nil {
				continue
			}
			if o, err := o.Canonical(agreement.Party(l.sender)); err == nil {
				elements = append(elements, element)
				outcomes = append(outcomes, payload.Submitted{ID: o.ID, Key: string(o.Terms().Key())})
			}
		}
	}
	awaited, query := map[string]bool{}, l.gate.ns.Query(l.sender, string(rpc.Awaited))
	var err error
	for chunk := range slices.Chunk(outcomes, pieceElements) {
		var answers []bool
		if err == nil {
			answers, err = rpc.Awaited.Ask(l.gate.ctx, l.gate.nc, query, chunk)
		}
		for i := range chunk {
			if i >= len(answers) || answers[i] {
				awaited[string(elements[i])] = true
			}
		}
		elements = elements[len(chunk):]
	}
	return awaited
}

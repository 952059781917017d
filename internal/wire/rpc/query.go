// Package rpc holds the questions that clients ask the SynService, and the way to ask them.
package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Question ties the last token of a subject to the types of its request and its answer.
type Question[Request, Answer any] string

// The questions. Parties may ask the first group, about themselves; the operator asks Status and the second.
const (
	Lookup   Question[[]Submitted, []Fate]          = "lookup"
	Status   Question[StatusRequest, Page]          = "status"
	Feed     Question[FeedRequest, FeedPage]        = "feed"
	Bookmark Question[Mark, Mark]                   = "bookmark"
	Mailbox  Question[MailboxRequest, Placement]    = "mailbox"
	Fetch    Question[FetchRequest, struct{}]       = "fetch"
	Keys     Question[KeysRequest, []string]        = "keys"
	Patterns Question[PatternsRequest, PatternPage] = "patterns"
	Receipt  Question[machine.Position, Fate]       = "receipt"

	List    Question[ListRequest, Page]  = "list"
	Refused Question[ListRequest, Page]  = "refused"
	Input   Question[InputRequest, Part] = "input"
)

// Submitted names an outcome that the broker has stored.
type Submitted struct {
	ID  string           `json:"id"`
	Key string           `json:"key"`
	At  machine.Position `json:"at"`
}

// A Fate says what became of a Submitted. At most one field is set; none if the service has not read it yet.
type Fate struct {
	Result  jsontext.Value `json:"result,omitzero"`
	Open    jsontext.Value `json:"open,omitzero"`
	Refusal jsontext.Value `json:"refusal,omitzero"`
	// Lost means that the service has read that far and knows nothing of it: the hub was restored from a backup.
	Lost bool `json:"lost,omitzero"`
}

// StatusRequest asks for the agreements with an id.
type StatusRequest struct {
	ID    string `json:"id"`
	After string `json:"after,omitempty"`
}

// ListRequest asks for agreements, or for refused input.
type ListRequest struct {
	State string `json:"state,omitempty"`
	After string `json:"after,omitempty"`
}

// A Page is part of a list. Next, if set, is the After of the request for the rest.
type Page struct {
	Items []jsontext.Value `json:"items"`
	Next  string           `json:"next,omitempty"`
}

// FeedRequest asks for the results after a position.
type FeedRequest struct {
	After uint64 `json:"after"`
	// Topic names another feed than the asker's own.
	Topic string `json:"topic,omitempty"`
}

// A FeedPage holds the results from position After+1 on. Last is the position at which the feed ends now.
type FeedPage struct {
	Results []jsontext.Value `json:"results"`
	Last    uint64           `json:"last"`
}

// A Mark is a named position in a feed.
type Mark struct {
	Name     string `json:"name"`
	Position uint64 `json:"position"`
}

// MailboxRequest asks the service to make sure that a party can be written to.
type MailboxRequest struct {
	// Engine asks for the streams of the party's process engine too.
	Engine bool   `json:"engine,omitzero"`
	Party  string `json:"party"`
	// Notify is checked too, so that a misspelt listener shows before anything is sent.
	Notify []string `json:"notify,omitempty"`
}

// KeysRequest asks for a party's signing keys. With Add, the asker first registers a new one of its own.
type KeysRequest struct {
	Party string `json:"party"`
	Add   string `json:"add,omitempty"`
}

// Placement says how a party's streams are to be created.
type Placement struct {
	Replicas int `json:"replicas"`
}

// FetchRequest asks the service to copy a large document, addressed to the asker, into the asker's own store.
type FetchRequest struct {
	From   string `json:"from"`
	Digest string `json:"digest"`
}

// InputRequest asks for the bytes of an element of the outcome log, from an offset on.
type InputRequest struct {
	At     machine.Position `json:"at"`
	Offset int              `json:"offset"`
}

// A Part is some of those bytes.
type Part struct {
	Data []byte `json:"data"`
	More bool   `json:"more,omitzero"`
}

// A Reply wraps every answer.
type Reply[Answer any] struct {
	Answer Answer   `json:"answer,omitzero"`
	Error  *Problem `json:"error,omitzero"`
}

// A Problem is the service's reason not to answer.
type Problem struct {
	Message string `json:"message"`
	// Final means that asking again will not help.
	Final bool `json:"final,omitzero"`
	// Code is set if the question is refused as an outcome could be.
	Code string `json:"code,omitempty"`
}

func (p *Problem) Error() string { return p.Message }

// Finalf returns a Problem that asking again will not cure.
func Finalf(format string, args ...any) error {
	return &Problem{Message: fmt.Sprintf(format, args...), Final: true}
}

// IsFinal reports whether asking again is pointless.
func IsFinal(err error) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Final || errors.Is(err, nats.ErrConnectionClosed)
}

// ErrNoService means that no SynService answers.
var ErrNoService = errors.New("no SynService")

// NoService is ErrNoService with its place and its remedy.
func NoService(url string) error {
	return hint.Wrap(fmt.Errorf("%w at %s", ErrNoService, url), `start one with "synservice serve", or pass --server`)
}

// Address says where a connection leads, without any password, even while it is down.
func Address(nc *nats.Conn) string {
	return cmp.Or(nc.ConnectedUrlRedacted(), strings.Join(nc.Servers(), ","))
}

const (
	// askTimeout gives up on a question that a dying service swallowed.
	askTimeout = 3 * time.Second
	// fetchTimeout allows for the largest document on a slow disk.
	fetchTimeout = 2 * time.Minute
	// insistFor outlasts the replacement of a dead service.
	insistFor = 4 * time.Second
)

// Ask asks once.
func (q Question[Request, Answer]) Ask(ctx context.Context, nc *nats.Conn, subject string, request Request) (Answer, error) {
	var reply Reply[Answer]
	data, err := json.Marshal(request)
	if err != nil {
		return reply.Answer, err
	}
	timeout := askTimeout
	if string(q) == string(Fetch) {
		timeout = fetchTimeout
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	msg, err := nc.RequestWithContext(limited, subject, data)
	if errors.Is(err, nats.ErrNoResponders) || err != nil && limited.Err() != nil && ctx.Err() == nil {
		return reply.Answer, NoService(Address(nc))
	} else if err != nil {
		return reply.Answer, err
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return reply.Answer, fmt.Errorf("unreadable answer from the SynService: %w", err)
	}
	if reply.Error != nil {
		return reply.Answer, reply.Error
	}
	return reply.Answer, nil
}

// Insist asks until it gets an answer, for as long as a standby needs to take over.
func (q Question[Request, Answer]) Insist(ctx context.Context, nc *nats.Conn, subject string, request Request) (Answer, error) {
	for start := time.Now(); ; {
		answer, err := q.Ask(ctx, nc, subject, request)
		if err == nil || IsFinal(err) || time.Since(start) > insistFor {
			return answer, err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return answer, err
		}
	}
}

// Pages calls ask with each page's Next until the list ends, and gives each item to yield.
func Pages[Item any](ask func(after string) (Page, error), yield func(Item) error) error {
	for after := ""; ; {
		page, err := ask(after)
		if err != nil {
			return err
		}
		for _, raw := range page.Items {
			var item Item
			if err := json.Unmarshal(raw, &item); err != nil {
				return fmt.Errorf("unreadable answer from the SynService: %w", err)
			}
			if err := yield(item); err != nil {
				return err
			}
		}
		after = page.Next
		if after == "" {
			return nil
		}
	}
}

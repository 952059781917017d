package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/pip"
)

// An Archive reads the messages that a party's bridge has stored.
type Archive struct {
	own   endpoint.Endpoint
	queue func() (*runner.Reader, error)
}

// NewArchive reads nothing until it is needed.
func NewArchive(ctx context.Context, own endpoint.Endpoint) Archive {
	return Archive{own, sync.OnceValues(func() (*runner.Reader, error) {
		return runner.Read(ctx, own.Store.JS, own.Namespace.BridgeQueue(string(own.Party), 0))
	})}
}

// ErrRemoved means that retention has removed a message.
var ErrRemoved = errors.New("the hub no longer has the message that the outcome rests on")

// Exchange returns what the stand-in's outcome in a conversation rests on, or nil if that names no message.
func (a Archive) Exchange(ctx context.Context, c *conversation.Conversation) (*evidence.Exchange, error) {
	if bridging.Cited(c.Inferred) == "" || c.Result == nil || c.Result.Outcomes[c.With].Inferred != c.Inferred {
		return nil, nil
	}
	x, err := a.exchange(ctx, c)
	if isRemoved(err) {
		err = ErrRemoved
	}
	return x, err
}

func (a Archive) exchange(ctx context.Context, c *conversation.Conversation) (*evidence.Exchange, error) {
	queue, err := a.queue()
	if err != nil {
		return nil, err
	}
	read := func(s bridging.Stored) *evidence.Message {
		body, readErr := readBlob(ctx, queue, a.own.Store, s.Body)
		err = cmp.Or(err, readErr)
		return &evidence.Message{Header: []byte(s.Header), Body: body, Key: s.Key}
	}
	x := new(evidence.Exchange)
	find := func(digest protocol.Digest) *evidence.Message {
		s, findErr := bridging.FindStored(queue.State().Get, c.With, digest)
		if s == nil {
			err = cmp.Or(err, findErr, ErrRemoved)
			return new(evidence.Message)
		}
		x.RNIF = s.RNIF
		return read(*s)
	}
	x.Received = *find(bridging.Cited(c.Inferred))
	out, findErr := bridging.FindOutgoing(queue.State().Get, c.With, idOf(c.Ref))
	if err := cmp.Or(err, findErr); err != nil || out == nil {
		return x, err
	}
	if x.RNIF && out.Packed.ID != "" {
		x.Sent = read(out.Packed.Message)
		_, in, findErr := bridging.InstanceOf(queue.State().Get, c.With, protocol.Ref(c.Ref))
		if in != nil {
			if earlier := cmp.Or(in.Request, out.Receipt); earlier != "" && earlier != bridging.Cited(c.Inferred) {
				x.Earlier = find(earlier)
			}
		}
		return x, cmp.Or(err, findErr)
	} else if x.RNIF {
		return x, nil
	}
	if out.Packed.Covered.Body.Digest != "" {
		x.Sent = read(out.Packed.Covered)
	}
	if out.Receipt != "" && out.Receipt != bridging.Cited(c.Inferred) {
		x.MDN = find(out.Receipt)
	}
	if out.Number != 0 {
		x.Number = out.Control()
	}
	if err == nil && (x.Sent == nil || x.Number != 0) {
		x.Request, err = c.Document(ctx, pip.Request)
	}
	return x, err
}

// Sent describes the message that has carried a request to the firm, in the firm's own terms. It is "" if there is none.
func (a Archive) Sent(c *conversation.Conversation) (string, error) {
	bridged := c.Inferred == agreement.NoReceipt || c.Result != nil && c.Result.Outcomes[c.With].Inferred != ""
	if !bridged || c.With != c.Responder && !c.NeedsResponse() {
		return "", nil
	}
	queue, err := a.queue()
	if err != nil {
		return "", err
	}
	out, err := bridging.FindOutgoing(queue.State().Get, c.With, idOf(c.Ref))
	if out == nil || out.Packed.ID == "" {
		return "", err
	}
	parts := []string{out.Packed.ID}
	if h, err := headerOf(&bridging.Instance{Header: out.Packed.Header}); err == nil {
		parts = append(parts, "instance "+h.Instance(),
			map[bool]string{true: "acknowledged", false: "not acknowledged"}[out.Receipt != ""])
	}
	if n := out.Numbers; n.Interchange != "" {
		parts = append(parts, strings.TrimSuffix("interchange "+n.Interchange+", group "+n.Group, ", group "))
	}
	return fmt.Sprintf("%s, transmissions: %d", strings.Join(parts, ", "), out.Arrivals), nil
}

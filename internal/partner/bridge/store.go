package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/payload"
)

// encode returns a command as input. bodies are the bytes of its blobs, of which the large ones go to the object store first.
func (r *run) encode(ctx context.Context, c bridging.Command, bodies ...[]byte) ([]byte, error) {
	for i, body := range bodies {
		digest := c.Blobs()[i].Digest
		if len(body) <= bridging.InlineBytes {
			r.recent.Add(digest, bytes.Clone(body), len(body))
		} else if err := r.own.Store.Put(ctx, documents.Value(string(digest)), body); err != nil {
			return nil, err
		}
	}
	return c.Encode(bodies...), nil
}

// append stores a command, and returns where.
func (r *run) append(ctx context.Context, c bridging.Command, bodies ...[]byte) (machine.Position, error) {
	element, err := r.encode(ctx, c, bodies...)
	if err != nil {
		return machine.Position{}, err
	}
	return r.runner.Append(ctx, element)
}

// command stores a command, and returns once it has been read.
func (r *run) command(ctx context.Context, c bridging.Command, bodies ...[]byte) error {
	at, err := r.append(ctx, c, bodies...)
	if err != nil {
		return err
	}
	return r.runner.AwaitInput(ctx, at.Sequence)
}

// readBlob returns a blob's bytes. For a large one it first resizes the lease in ctx.
func readBlob(ctx context.Context, queue *runner.Reader, store documents.Store, b bridging.Blob) ([]byte, error) {
	switch {
	case b.Size == 0:
		return nil, nil
	case b.Size > bridging.InlineBytes:
		if err := memory.LeaseOf(ctx).Resize(ctx, int64(b.Size)); err != nil {
			return nil, err
		}
		return store.GetMessage(ctx, documents.Value(string(b.Digest)))
	}
	element, err := queue.Input(ctx, b.At())
	if err != nil {
		return nil, err
	}
	return bridging.Inline(element, b)
}

// isRemoved reports whether retention has removed a message or a document, from the input or from the object store.
func isRemoved(err error) bool {
	return errors.Is(err, runner.ErrRemoved) || errors.Is(err, documents.ErrMissing)
}

func (r *run) entity(ctx context.Context, s bridging.Stored) (smime.Entity, error) {
	if body, ok := r.recent.Get(s.Body.Digest); ok {
		return smime.Entity{Header: s.Header, Body: body}, nil
	}
	body, err := readBlob(ctx, r.runner.Reader, r.own.Store, s.Body)
	return smime.Entity{Header: s.Header, Body: body}, err
}

func stored(e smime.Entity) bridging.Stored {
	return bridging.Stored{Header: e.Header, Body: bridging.Describe(e.Body)}
}

// keep writes a command into the party's folder. That comes before anything that the other firm can see of it, so
// that a restore of the hub forgets no Message-ID and no control number.
func (r *run) keep(ctx context.Context, c bridging.Command, bodies ...[]byte) error {
	bodies = append(bodies, nil, nil)
	ref := conversation.Ref{ID: string(c.ID), Responder: c.With}
	return r.history.Keep(ctx, conversation.Snapshot{Ref: ref, State: c.Encode(), Sent: bodies[0], Received: bodies[1]})
}

// receive stores a message, and returns the first that has had its id.
func (r *run) receive(ctx context.Context, c bridging.Command, body []byte) (*bridging.Incoming, error) {
	if err := r.command(ctx, c, body); err != nil {
		return nil, err
	}
	first, err := bridging.FindIncoming(r.runner.State().Get, c.With, c.ID)
	if first == nil || err != nil {
		return nil, cmp.Or(err, errors.New("the message was not stored"))
	}
	if first.Raw.Body.Digest != c.Received.Raw.Body.Digest {
		if body, err = readBlob(ctx, r.runner.Reader, r.own.Store, first.Raw.Body); isRemoved(err) {
			return first, nil // it was kept long ago
		} else if err != nil {
			return nil, err
		}
	}
	return first, r.keep(ctx, bridging.Command{With: c.With, ID: c.ID, Received: first}, body)
}

// HandBack gives a restored hub the bridge's messages, and its stand-ins' results and conversations. After an error, call it
// again. The bridge must not run meanwhile.
func (b *Bridge) HandBack(ctx context.Context, e payload.Epoch) error {
	if err := b.replay(ctx, e); err != nil {
		return err
	}
	for _, c := range b.counterparts {
		lost := func(ref conversation.Ref) error {
			b.log.Error("a stand-in's history is damaged: check this conversation with its firm", "conversation", ref)
			return nil
		}
		if !c.history.HandedBack(e.ID) {
			if err := c.history.HandBack(ctx, b.nc, b.identity(c), e, lost); err != nil {
				return err
			}
		}
	}
	return nil
}

// replay repeats the commands that were kept. The machine ignores those that the backup has.
func (b *Bridge) replay(ctx context.Context, e payload.Epoch) (err error) {
	r, err := b.open(ctx)
	if err != nil {
		return err
	}
	queue := r.runner.Start(ctx, func() {})
	defer func() { err = errors.Join(err, queue.Close()) }()
	if err := b.history.Replay(e.Backup, func(s conversation.Snapshot) error {
		var c bridging.Command
		if err := json.Unmarshal(s.State, &c); err != nil {
			return err
		}
		_, err := r.append(ctx, c, [][]byte{s.Sent, s.Received}[:len(c.Blobs())]...)
		return err
	}); err != nil {
		return err
	}
	_, err = runner.Control(ctx, b.own.Store.JS, b.queue(), machine.Resume)
	return err
}

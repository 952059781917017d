package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A Snapshot is all that a party needs to bring one conversation back into a hub that was restored from a backup.
// It replaces the conversation's earlier snapshots. See [Config.Keep].
type Snapshot struct {
	Ref
	// RetryOf is the id of the conversation that this one tries again, and that must be restored first.
	RetryOf string
	// State is opaque. Later releases can read it.
	State []byte
	// Sent and Received are the documents, or nil. They are plain text, even if the conversation is sealed.
	Sent, Received []byte
	// Result is the final result, for [agreement.ParseResult] and [agreement.Client.Reinstate], or nil.
	Result []byte
	// Ended means that Ended is about to be called. Set EndTaken once that has returned, or Restore has it called again.
	Ended, EndTaken bool
}

// Snapshot is the conversation without a decision. A Handle function keeps it before it passes the document on and
// returns [ErrLater]. It is of use only if the manager has [Config.Keep].
func (r *Received) Snapshot() Snapshot {
	s := r.snapshot
	s.Received = r.Body
	return s
}

// snapshot reads this party's own document. The caller has the received one.
func (m *Manager) snapshot(ctx context.Context, c *protocol.Conversation, received []byte) (s Snapshot, err error) {
	if m.config.Keep == nil {
		return s, nil
	}
	s = Snapshot{Ref: Ref(c.Ref), RetryOf: c.Terms.RetryOf, Received: received, Result: c.Result}
	if s.Sent, err = m.document(ctx, c, true); err != nil {
		return s, err
	}
	s.State, err = json.Marshal(protocol.Keep(c, nil))
	return s, err
}

// keep stores s with the command that is about to follow it, and with that command's document.
func (m *Manager) keep(ctx context.Context, s Snapshot, c *protocol.Conversation, next protocol.Command, sent []byte) error {
	if m.config.Keep == nil {
		return nil
	}
	if sent != nil {
		s.Sent, next.Digest, next.Size = sent, protocol.Sum(sent), len(sent)
	}
	var err error
	if s.State, err = json.Marshal(protocol.Keep(c, new(next.Clipped()))); err == nil {
		err = m.store(ctx, s)
	}
	if err != nil {
		return asFault("the conversation cannot be kept", err)
	}
	return nil
}

// keepStart keeps a start that begins a conversation, or corrects its request.
func (m *Manager) keepStart(ctx context.Context, start protocol.Command, request []byte) error {
	if m.config.Keep == nil {
		return nil
	}
	c, err := m.load(Ref(start.Ref))
	switch {
	case errors.Is(err, ErrUnknown):
		c = nil
	case err != nil || !c.Correctable() || c.Out.Digest == protocol.Sum(request):
		return err
	}
	if err := m.keep(ctx, Snapshot{Ref: Ref(start.Ref), RetryOf: start.Terms.RetryOf}, c, start, request); err != nil {
		return err
	}
	m.kept.digests.Store(start.Key(), protocol.Sum(request))
	return nil
}

// keepVerdict keeps a verdict that is about to be stored, if the conversation awaits it.
func (m *Manager) keepVerdict(ctx context.Context, c *protocol.Conversation, verdict protocol.Command, response []byte) error {
	awaited := verdict.About == c.In.Digest && (verdict.Verb == protocol.BaseVerdict || c.Deciding())
	if m.config.Keep == nil || !awaited {
		return nil
	}
	s, err := m.readSnapshot(ctx, c)
	if err != nil {
		return err
	}
	return m.keep(ctx, s, c, verdict, response)
}

// keepAnswer keeps what Handle has returned, if that is a verdict. It reads nothing, since the hub may be gone by now.
func (m *Manager) keepAnswer(ctx context.Context, c *protocol.Conversation, r *Received, response []byte, answer error) error {
	v, fault := verdictOf(answer)
	if fault != nil || m.config.Keep == nil {
		return answer
	}
	command, err := m.contentCommand(ctx, c, r, v)
	if err != nil {
		return err
	}
	return cmp.Or(m.keep(ctx, r.Snapshot(), c, command, response), answer)
}

// end keeps a conversation's end, and gives it to the application. After a conflict, what was kept before stays.
func (m *Manager) end(ctx context.Context, c *protocol.Conversation, f *fault) error {
	if m.config.Keep != nil && c.Earlier == nil && !f.kept {
		s, err := m.readSnapshot(ctx, c)
		s.Ended = true
		switch {
		case failedWithDamage(c, err): // an earlier snapshot may have the only whole copy
		case err != nil:
			return err
		default:
			if err := m.store(ctx, s); err != nil {
				return asFault("the conversation cannot be kept", err)
			}
		}
	}
	f.kept = true
	if m.config.Ended == nil {
		return nil
	}
	return m.config.Ended(ctx, m.view(c))
}

func (m *Manager) readSnapshot(ctx context.Context, c *protocol.Conversation) (Snapshot, error) {
	received, err := m.document(ctx, c, false)
	if err != nil && !errors.Is(err, errDigest) { // such a document was rejected, and is not kept
		return Snapshot{}, err
	}
	return m.snapshot(ctx, c, received)
}

// ErrSnapshot means that a snapshot is damaged, so that no repeat of [Manager.Restore] can succeed.
var ErrSnapshot = errors.New("the snapshot is unusable")

// Restore brings a conversation back after a restore of the hub, unless the hub has as much of it. The manager then repeats
// its messages and outcomes. Reinstate the results first, and open a manager with Handle or Ended only after the last Restore.
// It is safe to repeat. If the hub has decided otherwise meanwhile, the conversation gets a [Conversation.Conflict].
func (m *Manager) Restore(ctx context.Context, s Snapshot) error {
	var k protocol.Kept
	if err := json.Unmarshal(s.State, &k); err != nil {
		return fmt.Errorf("%w: %w", ErrSnapshot, err)
	}
	k.EndTaken = s.EndTaken
	kept, err := k.Load(m.own.Party, protocol.Ref(s.Ref))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrSnapshot, err)
	}
	current, err := m.load(s.Ref)
	if err != nil && !errors.Is(err, ErrUnknown) || err == nil && !current.Lacks(kept, k.Next) {
		return err
	}
	pair, err := m.restoreKeys(ctx, kept, k.Next)
	if err != nil {
		return err
	}
	if s.Sent != nil {
		if k.Sent, k.SentSeal, err = m.carry(ctx, kept, s.Sent, pair, documents.Outgoing); err != nil {
			return err
		}
	}
	if kept.In.Digest != "" {
		if k.Received, k.ReceivedSeal, err = m.carry(ctx, kept, s.Received, pair, documents.Incoming); err != nil {
			return err
		}
	}
	return m.command(ctx, protocol.Command{Verb: protocol.Restore, Ref: kept.Ref, Kept: &k})
}

// carry stores a document in the input, or if it is large under a name.
func (m *Manager) carry(
	ctx context.Context, c *protocol.Conversation, body []byte, pair seal.Pair, name func(agreement.Party, string) documents.Name,
) (at machine.Position, sealed protocol.Seal, err error) {
	switch body, sealed, err = m.sealDocument(pair, body); {
	case err != nil:
	case len(body) > protocol.InlineBytes:
		err = m.own.Store.Put(ctx, name(c.Other(), string(protocol.Sum(body))), body)
	default:
		at, err = m.runner.Append(ctx, protocol.Command{Verb: protocol.Carry, Ref: c.Ref}.Encode(body))
	}
	return at, sealed, err
}

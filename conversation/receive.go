package conversation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
	"github.com/synservice/synservice/pip"
)

// Received is a document that has come in, and is not agreed yet.
type Received struct {
	Ref
	From      agreement.Party
	Direction pip.Direction
	Body      []byte // byte for byte as it was sent
	Digest    string // of Body, for [Manager.Respond] and [Manager.Reject]

	Sync    Mode
	Limits  pip.Limits
	RetryOf string
	Began   time.Time // as in [Conversation]
	// FirstID, Attempt, Header and DuplicateOf are as in [Conversation], so they describe the request. Admit gets no Header
	// and no DuplicateOf of a request, since that has not been read yet.
	FirstID string
	Attempt int
	pip.Header
	DuplicateOf string
	// Duplicates and Notify are for Admit to set: the policy for a request, and this party's own listeners.
	Duplicates Duplicates
	Notify     []agreement.Party
	// Inferred is for the Admit of a bridge, whose stand-in is the receiver. See [agreement.Outcome].
	Inferred string
	// Deadline is the moment after which a decision may come too late.
	Deadline time.Time
	// NeedsResponse is set for the request of a two-action PIP.
	NeedsResponse bool
	// Sealed means that the hub cannot read the document. Admit can demand that. See [Request.Seal].
	Sealed bool
	// Postponed means that a handler has answered with [ErrLater] before.
	Postponed bool

	pip      *pip.PIP
	request  func(context.Context) ([]byte, error)
	snapshot Snapshot
	remarks  pip.Remarks
}

// Validate applies rule sets. It returns nil, a [*pip.InvalidError] that Handle can return, or a passing fault.
// The timeline records the sets that have judged nothing, and any warnings.
func (r *Received) Validate(ctx context.Context, sets ...pip.RuleSet) error {
	if len(sets) == 0 || r.PIP == protocol.FailurePIP {
		return nil
	}
	document, err := r.pip.Check(ctx, r.Direction, r.Body)
	if err != nil {
		return err
	}
	var request *pip.Document
	if r.Direction == pip.Response && slices.Contains(sets, pip.Answers) {
		body, err := r.request(ctx)
		if err != nil {
			return err
		}
		if request, err = r.pip.Check(ctx, pip.Request, body); err != nil {
			return asFault("the request no longer passes base validation", err)
		}
	}
	remarks, err := document.Judge(ctx, request, sets...)
	r.remarks.Skipped = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.remarks.Skipped, remarks.Skipped))))
	r.remarks.Warnings = append(r.remarks.Warnings, remarks.Warnings...)
	return err
}

// ErrLater, from Handle, says that the decision will come through [Manager.Respond] or [Manager.Reject].
// The conversation waits for it, across restarts, until its deadline.
var ErrLater = errors.New("the decision will come later")

type verdict struct {
	decision protocol.Decision
	reason   string
	plain    bool // the reason says nothing of the document, and is not sealed
}

func (v verdict) Error() string { return string(v.decision) + ": " + v.reason }

// Reject is the verdict that a document is invalid. The other party is shown the reason.
// A rejected request may be corrected; a rejected last action fails the conversation.
func Reject(reason string) error { return verdict{decision: protocol.Rejected, reason: reason} }

// Refuse is the verdict that the conversation is not wanted, whatever the document. It ends in failure.
func Refuse(reason string) error { return verdict{decision: protocol.Refused, reason: reason} }

// asFault hides a verdict on one of this party's own documents, which would pass for a verdict on the received one.
func asFault(what string, err error) error { return fmt.Errorf("%s: %s", what, err.Error()) }

// verdictOf turns what application code returned into a verdict. Any other error is a passing fault.
func verdictOf(err error) (verdict, error) {
	if v, ok := errors.AsType[verdict](err); ok {
		return v, nil
	}
	switch {
	case err == nil:
		return verdict{decision: protocol.Accepted}, nil
	case errors.As(err, new(*pip.InvalidError)):
		return verdict{decision: protocol.Rejected, reason: err.Error()}, nil
	}
	return verdict{}, err
}

// Respond accepts a received document that awaits its decision: a request with its response, a last action with nil.
// The digest, from [Received] or [DocumentInfo], says which document is meant, since a correction may have replaced it.
// The first decision stands, and may be repeated. Another one, or one that comes too late, gives an [*agreement.Refusal].
func (m *Manager) Respond(ctx context.Context, ref Ref, digest string, response []byte) error {
	return m.decide(ctx, ref, digest, verdict{decision: protocol.Accepted}, response)
}

// Reject rejects a received document that awaits its decision, as Respond accepts one.
// The other party does not send the same bytes again, unless it runs release 0.1.0.
func (m *Manager) Reject(ctx context.Context, ref Ref, digest, reason string) error {
	return m.decide(ctx, ref, digest, verdict{decision: protocol.Rejected, reason: reason}, nil)
}

// Refuse ends a conversation whose received document awaits its decision, so that no correction can follow.
func (m *Manager) Refuse(ctx context.Context, ref Ref, digest, reason string) error {
	return m.decide(ctx, ref, digest, verdict{decision: protocol.Refused, reason: reason}, nil)
}

// Reconsider has Handle called again for a document that awaits its decision. It does nothing to any other.
func (m *Manager) Reconsider(ctx context.Context, ref Ref) error {
	return m.command(ctx, protocol.Command{Verb: protocol.Reconsider, Ref: protocol.Ref(ref)})
}

func (m *Manager) decide(ctx context.Context, ref Ref, digest string, v verdict, response []byte) error {
	if err := m.runner.Sync(ctx); err != nil {
		return err
	}
	c, err := m.load(ref)
	if err != nil {
		return err
	}
	if v.decision == protocol.Accepted {
		if err := m.checkResponse(ctx, c, response); err != nil {
			return err
		}
	}
	var pair seal.Pair
	if response != nil {
		if pair, err = m.keysOf(ctx, c); err != nil {
			return err
		}
	}
	command, err := m.verdictCommand(ctx, c, protocol.ContentVerdict, protocol.Digest(digest), v)
	if err != nil {
		return err
	}
	command.Final, command.Actor, command.Inferred = true, ActorOf(ctx), endpoint.InferredOf(ctx)
	if err := m.keepVerdict(ctx, c, command, response); err != nil {
		return err
	}
	return m.commandWith(ctx, command, response, pair)
}

func (m *Manager) checkResponse(ctx context.Context, c *protocol.Conversation, response []byte) error {
	if c.Initiates() || !c.Terms.TwoAction() {
		if response != nil {
			return usageError{fmt.Errorf("the last action of PIP %s takes no response", c.PIP)}
		}
		return nil
	}
	p, err := m.config.Catalogue.Lookup(c.PIP)
	if err != nil {
		return err
	}
	_, err = p.Check(ctx, pip.Response, response)
	return err
}

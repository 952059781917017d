package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// errUnwanted means that no PIP takes a document. It has been kept in failed/.
var errUnwanted = errors.New("no single-action PIP takes a document of this type: add one under pips in the configuration")

func ignoreUnwanted(err error) error {
	if errors.Is(err, errUnwanted) {
		return nil
	}
	return err
}

// start returns the conversation that decides on a received document. It is "" for one that is invalid, and is kept in failed/.
// acknowledged means that the other firm is told the result.
func (r reading) start(ctx context.Context, body []byte, acknowledged bool) (bridging.ID, error) {
	if len(body) == 0 {
		return "", r.refuse(ctx, body, errors.New("it is empty"))
	}
	p, limits, err := r.choosePIP(body)
	if err != nil {
		return "", cmp.Or(r.refuse(ctx, body, err), errUnwanted)
	}
	ref, err := r.startOnce(ctx, acknowledged, r.request(p.Code, limits, body))
	if cannotStart(err) {
		return "", r.refuse(ctx, body, err)
	}
	return idOf(ref), err
}

func (r reading) request(code pip.Code, limits pip.Limits, body []byte) conversation.Request {
	return conversation.Request{
		To: r.own.Party, PIP: code, Document: body, Sync: conversation.Full, Inferred: r.cite(), TimeToAck: limits.TimeToAck,
		TimeToPerform: limits.TimeToPerform, TimeToValidate: limits.TimeToValidate, Duplicates: conversation.AllowDuplicates,
	}
}

// cannotStart reports whether an error is about the document, so that a repeat would get it too.
func cannotStart(err error) bool { return errors.As(err, new(*pip.InvalidError)) || isConflict(err) }

// choosePIP prefers a PIP that the configuration accepts from the sender, then one that reads the document, and then one
// that it lists by name. One that is not accepted still starts a conversation, so that the refusal is on record.
func (r reading) choosePIP(body []byte) (best *pip.PIP, limits pip.Limits, _ error) {
	typed, opaque := r.Manager.Catalogue.Matching(body)
	bestRank, tied := -1, false
	for i, p := range slices.Concat(typed, opaque) {
		l, accepted, named := r.Receiving(r.from.name, p)
		rank := 0
		for _, has := range []bool{accepted, i < len(typed), named} {
			rank *= 2
			if has {
				rank++
			}
		}
		switch {
		case p.TwoAction() || p.Code == protocol.FailurePIP:
		case rank > bestRank:
			best, limits, bestRank, tied = p, l, rank, false
		case rank == bestRank: // the type of XML or EDI says enough, and the catalogue's order decides
			tied = i >= len(typed) || pip.Extension(body) == "json"
		}
	}
	if best == nil {
		return nil, limits, errUnwanted
	} else if tied {
		return nil, limits, errors.New("several PIPs would take it: list the one that is meant, and no other, under receive")
	}
	return best, limits, nil
}

func isConflict(err error) bool {
	refusal, ok := errors.AsType[*agreement.Refusal](err)
	return ok && refusal.Code == agreement.CodeConflict
}

// startOnce starts a conversation under the document's number, unless that document has one already.
func (r reading) startOnce(ctx context.Context, acknowledged bool, request conversation.Request) (conversation.Ref, error) {
	digest := protocol.Sum(request.Document)
	if original, err := bridging.FindOriginal(r.runner.State().Get, r.from.name, digest); err != nil {
		return conversation.Ref{}, err
	} else if original != nil && acknowledged {
		return conversation.Ref(*original), nil
	}
	ref, other, err := r.startUnder(ctx, acknowledged, request)
	if errors.Is(err, conversation.ErrNoNumber) {
		request.ID = cmp.Or(r.unnumbered, string(digest[:16]))
		ref, other, err = r.startUnder(ctx, acknowledged, request)
	}
	if other == nil {
		return ref, err
	}
	// It is another document with the same number. The party's own policy for duplicates decides.
	if d := onlyDocument(request.Document); d != nil {
		digest = protocol.Digest(fmt.Sprintf("%x", d.Hash()))
	}
	request.ID = text.Clip(other.FirstID, agreement.MaxIDLength-9) + "_" + string(digest[:8])
	ref, _, err = r.startUnder(ctx, acknowledged, request)
	return ref, err
}

// startUnder starts, repeats or retries the conversation with the request's id. If that is open or agreed with another
// document, it returns it with the conflict.
func (r reading) startUnder(
	ctx context.Context, acknowledged bool, request conversation.Request,
) (_ conversation.Ref, other *conversation.Conversation, _ error) {
	standIn, digest := r.standIns[r.from.name], protocol.Sum(request.Document)
	ref, conflict := standIn.Start(ctx, request)
	if conflict != nil && !isConflict(conflict) || conflict == nil && acknowledged {
		return ref, nil, conflict
	}
	attempts, err := r.attempts(ref)
	if err != nil {
		return ref, nil, err
	}
	// The same bytes get the same answer. If the firm was never given one, its new message is a new attempt.
	for _, c := range slices.Backward(attempts) {
		answerStands := acknowledged || c.State != agreement.StateFailure || !c.Began.Before(r.message.At.Time())
		if c.Request.Digest == string(digest) && answerStands {
			return c.Ref, nil, nil
		}
	}
	last := attempts[len(attempts)-1]
	if last.State == agreement.StateFailure {
		request.ID, request.Retry, request.Attempt = last.ID, true, last.Attempt+1
		ref, err := standIn.Start(ctx, request)
		return ref, nil, err
	}
	if same, err := sameContent(ctx, last, request.Document); err != nil {
		return ref, nil, err
	} else if !same {
		return ref, last, conflict
	}
	noted := bridging.Command{With: r.from.name, ID: bridging.ID(digest), CopyOf: new(protocol.Ref(last.Ref))}
	return last.Ref, nil, r.command(ctx, noted)
}

// attempts returns a conversation and the other attempts at its document, in order.
func (r reading) attempts(ref conversation.Ref) (all []*conversation.Conversation, _ error) {
	standIn := r.standIns[r.from.name]
	c, err := standIn.Get(ref)
	if err == nil && c.FirstID != ref.ID {
		ref.ID = c.FirstID
		c, err = standIn.Get(ref)
	}
	for ; err == nil && c.RetriedAs != ""; c, err = standIn.Get(ref) {
		all, ref.ID = append(all, c), c.RetriedAs
	}
	return append(all, c), err
}

// sameContent reports whether a document is a conversation's request in another envelope.
func sameContent(ctx context.Context, c *conversation.Conversation, body []byte) (bool, error) {
	d := onlyDocument(body)
	if d == nil {
		return false, nil
	}
	request, err := c.Document(ctx, pip.Request)
	if isRemoved(err) {
		return false, nil
	}
	earlier := onlyDocument(request)
	return earlier != nil && edi.SameContent(earlier, d), err
}

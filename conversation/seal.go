package conversation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
)

// inOwnLog stands for a text that may quote a sealed document, and that only this party needs.
const inOwnLog = "the conversation is sealed, so the details are only in this party's log"

// publishKey reports whether it is done. A party that cannot seal still trades in plain text.
func (m *Manager) publishKey(ctx context.Context) (done bool) {
	_, err := m.sealer.Publish(ctx)
	if seal.IsRefusal(err) {
		m.config.Logger.Info("this program cannot receive sealed documents", "reason", err)
	}
	return err == nil || seal.IsRefusal(err)
}

func (m *Manager) publishKeyLater(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) {
		if m.publishKey(ctx) {
			return
		}
	}
}

// checkKeys returns the keys for a counterpart. It puts a changed key on the list that needs a person.
func (m *Manager) checkKeys(ctx context.Context, with agreement.Party, claimed string) (seal.Pair, error) {
	pair, err := m.sealer.Check(ctx, with, seal.Key(claimed))
	changed, ok := errors.AsType[*seal.ChangedError](err)
	if !ok {
		return pair, err
	}
	if flagged, _ := m.flaggedKeys.Load(with); flagged != changed.Offered {
		n := noticeOf(protocol.KeyNotice(m.own.Party, with))
		n.Detail = changed.Message
		if m.Flag(ctx, n) == nil { // or else the next check tries
			m.flaggedKeys.Store(with, changed.Offered)
		}
	}
	return pair, err
}

// keysOf is checkKeys for a conversation. A plain one has the zero pair.
func (m *Manager) keysOf(ctx context.Context, c *protocol.Conversation) (seal.Pair, error) {
	switch {
	case !c.Terms.Sealed():
		return seal.Pair{}, nil
	case c.Initiates():
		return m.checkKeys(ctx, c.Other(), "")
	}
	return m.checkKeys(ctx, c.Other(), c.Terms.SealKey)
}

// sealStart makes a start sealed if that is wanted, or if it repeats, corrects or retries a sealed conversation.
func (m *Manager) sealStart(ctx context.Context, start *protocol.Command, wanted bool) (pair seal.Pair, _ error) {
	for _, id := range []string{start.ID, start.Terms.RetryOf} {
		if id == "" {
			continue
		}
		c, err := m.lookUp(start.Ref, id)
		if err != nil {
			return pair, err
		}
		wanted = wanted || c != nil && c.Terms.Sealed()
	}
	if !wanted {
		return pair, nil
	}
	pair, err := m.checkKeys(ctx, start.Responder, "")
	if err != nil { // a repeat must get its first answer
		if c, _ := m.lookUp(start.Ref, start.ID); c != nil && c.Out.Digest == start.Digest {
			pair, err = m.sealer.Known(ctx, start.Responder)
		}
	}
	start.Terms.SealKey, start.Header = string(pair.Own), start.Header.Visible()
	start.Remarks = m.hideWarnings(start.Ref, start.Remarks)
	return pair, err
}

func (m *Manager) hideWarnings(ref protocol.Ref, r protocol.Remarks) protocol.Remarks {
	if r.Warnings != "" {
		m.config.Logger.Warn("a sealed document has warnings", "pip", ref.PIP, "id", ref.ID, "warnings", r.Warnings)
		r.Warnings = inOwnLog
	}
	return r
}

// sealDocument returns the bytes that the hub gets of a document. With the zero pair those are the document itself.
func (l *Ledger) sealDocument(pair seal.Pair, document []byte) ([]byte, protocol.Seal, error) {
	if pair == (seal.Pair{}) || document == nil {
		return document, protocol.Seal{}, nil
	}
	sealed, err := l.sealer.Seal(pair, document)
	return sealed, protocol.NewSeal(sealed, document), err
}

// openedBytes bounds the plain text that is kept of small sealed documents. Each is read for base validation, for content
// validation and at the end, and opening it once is much of what sealing costs.
const openedBytes = 8 << 20

// unseal returns a document of a sealed conversation.
func (l *Ledger) unseal(ctx context.Context, c *protocol.Conversation, d protocol.Document, own bool) ([]byte, error) {
	if body, ok := l.opened.Get(d); ok {
		return bytes.Clone(body), nil
	}
	stored, err := l.stored(ctx, c, d, own)
	if err != nil {
		return nil, err
	}
	body, err := l.sealer.Open(c.Other(), stored)
	switch {
	case errors.Is(err, seal.ErrInvalid) || err == nil && (len(body) != d.Size || protocol.Sum(body) != d.Digest):
		return nil, errDigest
	case err != nil:
		return nil, fmt.Errorf("a document of %s cannot be read: %w", c.ID, err)
	case d.Seal.Size <= protocol.InlineBytes: // so its position is that of no other document
		l.opened.Add(d, bytes.Clone(body), len(body))
	}
	return body, nil
}

// keyFault turns an error about keys into the answer of base validation. What a person can put right is no verdict, and
// the sender is told why it waits.
func (m *Manager) keyFault(ctx context.Context, c *protocol.Conversation, err error) error {
	reason := "its sealing keys need a person"
	switch {
	case errors.Is(err, seal.ErrNoKey):
		if _, err = m.sealer.Publish(ctx); err == nil { // this program has the party's key, so no other can do better
			return plainRefusal(fmt.Sprintf("the document is sealed for a key that %s does not have: "+
				`compare fingerprints with "partner seal show", and send it again`, m.own.Party))
		}
	case errors.Is(err, seal.ErrCannotSeal):
		return plainRefusal(err.Error())
	case errors.As(err, new(*seal.ChangedError)):
		reason = fmt.Sprintf("a person has yet to accept the new sealing key of %s", c.Other())
	}
	if !seal.IsRefusal(err) {
		return err
	}
	return errors.Join(keyError{err}, m.reportDelay(ctx, c, reason))
}

// A keyError is a fault that says nothing of a document, so that the hub may store it.
type keyError struct{ error }

func (e keyError) Unwrap() error { return e.error }

func plainRefusal(reason string) error {
	return verdict{decision: protocol.Refused, reason: reason, plain: true}
}

// faultReason is what the hub stores of a fault. A handler's error may quote the document.
func (m *Manager) faultReason(ref protocol.Ref, fault error) string {
	if c, err := m.load(Ref(ref)); err == nil && !c.Terms.Sealed() {
		return fault.Error()
	}
	if e, ok := errors.AsType[keyError](fault); ok {
		return e.Error()
	}
	if errors.Is(fault, seal.ErrNoKey) {
		return seal.ErrNoKey.Error()
	}
	return inOwnLog
}

// restoreKeys returns the keys with which a kept conversation's documents are sealed anew.
func (m *Manager) restoreKeys(ctx context.Context, kept *protocol.Conversation, next *protocol.Command) (seal.Pair, error) {
	terms := &kept.Terms
	if next != nil && next.Verb == protocol.Start {
		terms = cmp.Or(next.Terms, terms)
	}
	if !terms.Sealed() {
		return seal.Pair{}, nil
	}
	pair, err := m.sealer.Known(ctx, kept.Other())
	if seal.IsRefusal(err) { // it must not hold up the party's other conversations
		err = fmt.Errorf("%w: %w", ErrSnapshot, err)
	}
	return pair, err
}

package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/pip"
)

// identity is the party's own configuration under a stand-in's name. The hub takes the party's keys for its stand-ins.
func (b *Bridge) identity(c *counterpart) conversation.Config {
	config := b.Manager
	config.Party, config.Logger = c.name, b.log.With("stand-in", c.name)
	config.SealKeys = "" // the bridge stores what a stand-in receives at the hub
	if config.Credentials != nil {
		config.Credentials = new(*config.Credentials)
		config.Credentials.Name = c.name
	}
	return config
}

// standIn returns the configuration of a manager whose application is the bridge's machine.
func (r *run) standIn(c *counterpart) conversation.Config {
	config := r.identity(c)
	config.Keep = func(ctx context.Context, s conversation.Snapshot) error {
		if err := r.saveAttachments(ctx, c.name, s); err != nil {
			return err
		}
		return c.history.Keep(ctx, s)
	}
	config.Admit = func(_ context.Context, doc *conversation.Received) error { return r.admit(c, doc) }
	config.Handle = func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		return nil, cmp.Or(r.send(ctx, c, doc), conversation.ErrLater)
	}
	config.Ended = func(ctx context.Context, ended *conversation.Conversation) error {
		end := bridging.End{Agreed: ended.Succeeded() && !ended.OtherBytes && ended.Conflict == ""}
		if c.RNIF != nil {
			end.Reason = strings.TrimPrefix(ended.Reason, string(c.name)+": ") // the firm does not know its stand-in
		}
		if ended.Result != nil {
			end.Counted = bridging.Cited(ended.Result.Outcomes[c.name].Inferred) != ""
		}
		_, err := r.append(ctx, bridging.Command{With: c.name, ID: idOf(ended.Ref), Ended: &end})
		return err
	}
	return config
}

func idOf(ref conversation.Ref) bridging.ID { return bridging.ConversationID(protocol.Ref(ref)) }

// admit refuses what no receipt of the firm could decide.
func (r *run) admit(c *counterpart, doc *conversation.Received) error {
	doc.Inferred, doc.Duplicates = agreement.NoReceipt, conversation.AllowDuplicates
	switch {
	case doc.From != r.own.Party:
		return conversation.Refuse(fmt.Sprintf("%s is a stand-in, which trades only with %s", c.name, r.own.Party))
	case doc.NeedsResponse && c.RNIF == nil:
		return conversation.Refuse(fmt.Sprintf("%s is reached through a bridge, "+
			"where each document is a conversation of its own: "+
			"use a single-action PIP, such as 3A19 for an order", c.name))
	case doc.Sync != conversation.Full:
		return conversation.Refuse(fmt.Sprintf("%s is reached through a bridge, whose receipts need sync full", c.name))
	case c.RNIF != nil && doc.PIP == protocol.FailurePIP:
		return conversation.Refuse("over RNIF, the bridge sends a 0A1 by itself when a conversation fails")
	case c.RNIF != nil:
		if _, _, err := r.listAttachments(doc.Ref, doc.FirstID, len(doc.Body)); errors.Is(err, errAttachments) {
			return conversation.Refuse(err.Error())
		}
	case c.AS2 == nil && onlyDocument(doc.Body) == nil:
		return conversation.Refuse(fmt.Sprintf("%s is reached through files, so only one document of X12 or EDIFACT can be "+
			"acknowledged", c.name))
	}
	return nil
}

// send gives a document to the bridge's machine. For a last action, the manager asks only once the sender has said success,
// so what is sent cannot be withdrawn any more.
func (r *run) send(ctx context.Context, c *counterpart, doc *conversation.Received) error {
	if err := c.history.Keep(ctx, doc.Snapshot()); err != nil {
		return err
	}
	out := bridging.Outgoing{
		Kind: bridging.Document, Ref: protocol.Ref(doc.Ref), About: protocol.Digest(doc.Digest), Deadline: codec.At(doc.Deadline),
		Wait: duration.Duration(doc.Limits.TimeToAck), Resends: doc.Limits.Retries,
	}
	if c.RNIF != nil {
		out.AwaitsAcknowledgement = doc.NeedsResponse
	} else if d := onlyDocument(doc.Body); d != nil {
		out.Numbers, out.AwaitsAcknowledgement = d.Numbers(), !c.ReceiptCounts && !d.Acknowledges()
	}
	_, err := r.append(ctx, bridging.Command{With: c.name, ID: idOf(doc.Ref), Send: &out})
	return err
}

// readEDI returns nil for a document that is not EDI. mark is what each part of it must start with.
func readEDI(body []byte) (file []*edi.Interchange, mark string, _ error) {
	if pip.Extension(body) != "edi" {
		return nil, "", nil
	}
	decoded, err := charset.Decode(body)
	if err != nil || !edi.Starts(decoded) {
		return nil, "", err
	}
	if marked, _ := charset.Sniff(body); marked != nil {
		mark = text.BOM
	}
	file, err = edi.Read(decoded, mark != "")
	return file, mark, err
}

// onlyDocument returns nil unless body is EDI, with one document.
func onlyDocument(body []byte) *edi.Document {
	file, _, _ := readEDI(body) // what is unreadable has no document
	return edi.Only(file)
}

// renumbered returns a document as it is sent.
func renumbered(body []byte, number uint64) []byte {
	file, mark, _ := readEDI(body)
	if d := edi.Only(file); d != nil && mark != "" {
		return append([]byte(mark), d.Renumber(number)...)
	} else if d != nil {
		return d.Renumber(number)
	}
	return body
}

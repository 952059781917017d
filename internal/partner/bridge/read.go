package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/as2"
)

// A reading turns one received message into conversations, batches and answers. It may be repeated at any point.
type reading struct {
	*run
	from    *counterpart
	id      bridging.ID
	message *bridging.Incoming
	// unnumbered is the id for a document without a number. By default that follows from its bytes.
	unnumbered string
}

func (r reading) cite() string { return bridging.Cite(r.message.Name, r.message.Raw) }

// contents returns the documents in a stored message. One without a header is a file.
func contents(ctx context.Context, raw smime.Entity) ([]smime.Document, error) {
	if raw.Header == "" {
		return []smime.Document{{Body: raw.Body}}, nil
	}
	u, err := as2.Reopen(ctx, raw, nil)
	if err != nil {
		return nil, err
	}
	return u.Documents()
}

func (r reading) read(ctx context.Context) error {
	raw, err := r.entity(ctx, r.message.Raw)
	if err != nil {
		return err
	}
	defer memory.Tighten(len(raw.Body))()
	if r.message.Raw.RNIF {
		return r.readRNIF(ctx, raw)
	}
	all, err := contents(ctx, raw)
	if err != nil {
		return cmp.Or(ctx.Err(), r.refuse(ctx, raw.Bytes(), err))
	}
	for i, d := range all {
		if err := r.readDocument(ctx, strconv.Itoa(i), d.Body); err != nil {
			return err
		}
	}
	return nil
}

func (r reading) refuse(ctx context.Context, body []byte, why error) error {
	return r.run.refuse(ctx, r.from.name, string(protocol.Sum(body)[:16]), r.message.Name, body, why)
}

// refuse keeps what cannot be taken in failed/, under a name, and puts it on the list that needs a person.
func (r *run) refuse(ctx context.Context, from agreement.Party, name, what string, body []byte, why error) error {
	reason := fmt.Sprintf("%s was not taken: %v", text.Clip(text.SingleLine(what), 300), why)
	r.log.Warn("a received document goes to failed/", "from", from, "reason", reason)
	path, err := r.Keep(from, name, body, reason)
	if err != nil {
		return err
	}
	ref := conversation.Ref{Initiator: from, Responder: r.own.Party}
	return r.party.Flag(ctx, conversation.Notice{Cause: conversation.CauseNotTaken, Ref: ref, File: path, Detail: reason})
}

// readDocument reads one payload. place tells it from the others of its message.
func (r reading) readDocument(ctx context.Context, place string, body []byte) error {
	file, mark, err := readEDI(body)
	if err != nil {
		return r.refuse(ctx, body, err)
	} else if file == nil {
		_, err := r.start(ctx, body, false)
		return ignoreUnwanted(err)
	}
	for i, in := range file {
		if why := r.checkParties(in); why != nil {
			if err := r.refuse(ctx, []byte(mark+in.Text()), why); err != nil {
				return err
			}
			continue
		}
		texts := func(yield func([]byte, *edi.Document) bool) {
			if d := edi.Only(file); d != nil && len(d.Group.Faults)+len(in.Faults) == 0 {
				yield(body, d) // byte for byte
				return
			}
			for part, d := range edi.Split(file[i : i+1]) {
				if !yield([]byte(mark+part), d) {
					return
				}
			}
		}
		if err := r.readInterchange(ctx, fmt.Sprint(place, " ", i), in, texts); err != nil {
			return err
		}
	}
	return nil
}

// checkParties refuses an interchange that has been routed wrongly, as far as the configuration lists the ids.
func (r reading) checkParties(in *edi.Interchange) error {
	if in.Header.Tag == "" {
		return nil
	}
	switch sender, receiver := in.Parties(); {
	case len(r.from.EDI) > 0 && !slices.Contains(r.from.EDI, sender):
		return fmt.Errorf("its envelope is from %.40q, which is no edi-id of %s", sender, r.from.name)
	case len(r.Config.EDI) > 0 && !slices.Contains(r.Config.EDI, receiver):
		return fmt.Errorf("its envelope is addressed to %.40q, which is no edi-id of ours", receiver)
	}
	return nil
}

// readInterchange is given each document of an interchange as a text of its own, as [edi.Split] yields them.
func (r reading) readInterchange(
	ctx context.Context, place string, in *edi.Interchange, texts iter.Seq2[[]byte, *edi.Document],
) error {
	batches := r.batches(in)
	for i := 0; i < len(in.Receipts) && len(in.Faults) == 0; i++ {
		answer, unreadable := edi.ReadTA1(in.Receipts[i])
		if err := r.answer(ctx, []byte(in.Text()), answer, unreadable); err != nil {
			return err
		}
	}
	for body, d := range texts {
		var err error
		switch {
		case d == nil && len(in.Faults)+len(in.Groups) == 0 && len(in.Receipts) > 0:
		case d == nil:
			err = r.refuse(ctx, body, envelopeFault(in))
		case d.Acknowledges():
			answer, unreadable := d.Answer()
			err = r.answer(ctx, body, answer, unreadable)
		default:
			err = r.add(ctx, batches.of(d), body, d)
		}
		if err != nil {
			return err
		}
	}
	for i, b := range batches.all {
		if r.from.Acknowledge == "" {
			break
		}
		id := bridging.IDOf(string(r.id), place, strconv.Itoa(i))
		if _, err := r.append(ctx, bridging.Command{With: r.from.name, ID: id, Batch: b}); err != nil {
			return err
		}
	}
	return nil
}

func envelopeFault(in *edi.Interchange) error {
	faults := in.Faults
	for _, g := range in.Groups {
		faults = slices.Concat(faults, g.Faults)
	}
	if len(faults) == 0 {
		return errors.New("an envelope has no document")
	}
	return faults[0]
}

// batches are the acknowledgements that one interchange is due.
type batches struct {
	all     []*bridging.Batch
	byGroup map[*edi.Group]*bridging.Batch
}

func (b batches) of(d *edi.Document) *bridging.Batch { return b.byGroup[d.Group] }

// batches plans a CONTRL for an interchange, or a 997 for each group and perhaps a TA1. Acknowledgements get none.
func (r reading) batches(in *edi.Interchange) batches {
	b := batches{byGroup: map[*edi.Group]*bridging.Batch{}}
	groups := slices.DeleteFunc(slices.Clone(in.Groups), func(g *edi.Group) bool {
		return len(g.Documents) > 0 && !slices.ContainsFunc(g.Documents, func(d edi.Document) bool { return !d.Acknowledges() })
	})
	if in.Header.Tag == "" || len(groups) == 0 && len(in.Groups)+len(in.Receipts) > 0 {
		return b
	}
	whole := &bridging.Batch{Subject: in.Subject()}
	if len(in.Groups) == 0 {
		whole.Subject.RejectAll()
	}
	const asksForTA1 = 14
	if in.Syntax == edi.EDIFACT || whole.Subject.Error != "" || in.Header.Value(asksForTA1) == "1" {
		b.all = append(b.all, whole)
	}
	count := 0
	for _, g := range groups {
		batch := whole
		if in.Syntax == edi.X12 && whole.Subject.Error == "" {
			batch, count = &bridging.Batch{Subject: g.Subject(r.from.Acknowledge)}, 0
			b.all = append(b.all, batch)
		}
		count += len(g.Documents)
		if count > bridging.MaxDocuments {
			batch.Subject.RejectAll()
		}
		b.byGroup[g] = batch
	}
	return b
}

// add starts a document's conversation, and lists it in its batch.
func (r reading) add(ctx context.Context, b *bridging.Batch, body []byte, d *edi.Document) error {
	if b.Subject.Error != "" {
		if d != &d.Group.Documents[0] {
			return nil
		}
		why := fmt.Errorf("its whole envelope is rejected, for a fault in it, or for more than %d documents",
			bridging.MaxDocuments)
		return r.refuse(ctx, []byte(d.Group.Interchange.Text()), why)
	}
	id, err := r.start(ctx, body, true)
	b.Subject.Add(d)
	b.Conversations = append(b.Conversations, id)
	if errors.Is(err, errUnwanted) {
		b.Subject.RejectType(len(b.Conversations) - 1)
	}
	return ignoreUnwanted(err)
}

// answer gives the machine an acknowledgement, unless that is unreadable.
func (r reading) answer(ctx context.Context, body []byte, a edi.Answer, unreadable error) error {
	if unreadable != nil {
		return r.refuse(ctx, body, unreadable)
	}
	if a.Form == edi.FormCONTRL && a.Status == edi.Received && r.from.ReceivedAccepts {
		a.Status = edi.Accepted
	}
	_, err := r.append(ctx, bridging.Command{With: r.from.name, Answer: &bridging.Answer{Answer: a, In: r.cite()}})
	return err
}

package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/pip"
)

var mediaTypes = map[string]string{
	string(edi.X12): "application/edi-x12", string(edi.EDIFACT): "application/edifact",
	"xml": "application/xml", "json": "application/json", "pdf": "application/pdf",
}

// unsafeInName matches what may not be in a file's name, at the other firm or here.
var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func fileStem(name string) string {
	return fmt.Sprintf("%.60s", strings.Trim(unsafeInName.ReplaceAllString(name, "_"), "_-"))
}

// document returns what an outgoing message carries.
func (r *run) document(
	ctx context.Context, to agreement.Party, id bridging.ID, out *bridging.Outgoing,
) (d smime.Document, err error) {
	label := out.Ref.ID
	if out.Kind == bridging.Acknowledgement {
		var form edi.Form
		form, d.Body, err = bridging.Acknowledge(r.runner.State().Get, to, id, out)
		label = string(form)
	} else if d.Body, err = r.ownDocument(ctx, to, conversation.Ref(out.Ref)); err == nil && out.Number != 0 {
		d.Body = renumbered(d.Body, out.Control())
	}
	format := pip.Extension(d.Body)
	d.Name = fmt.Sprintf("%s-%.10s.%s", cmp.Or(fileStem(label), "document"), id, format)
	d.MediaType = cmp.Or(mediaTypes[string(out.Numbers.Syntax)], mediaTypes[format], "application/octet-stream")
	return d, err
}

// ownDocument returns the party's request or response, from the stand-in that has received it.
func (r *run) ownDocument(ctx context.Context, to agreement.Party, ref conversation.Ref) ([]byte, error) {
	found, err := r.standIns[to].Get(ref)
	if err == nil && found.Received().Size > memory.SmallBytes {
		err = memory.LeaseOf(ctx).Resize(ctx, int64(found.Received().Size))
	}
	if err != nil {
		return nil, err
	} else if ref.Initiator == to {
		return found.Document(ctx, pip.Response)
	}
	return found.Document(ctx, pip.Request)
}

// An unpackable error is the transport's own, and not the hub's. A person is told if it lasts.
type unpackable struct{ error }

func asUnpackable(err error) error {
	if err != nil {
		return unpackable{err}
	}
	return nil
}

func (r *run) pack(ctx context.Context, c *counterpart, id bridging.ID, out *bridging.Outgoing) ([]byte, error) {
	bodies, err := c.pack(ctx, r, id, out)
	if errors.As(err, new(unpackable)) {
		return bridging.Command{With: c.name, ID: id, Sent: &bridging.Sent{Fault: err.Error()}}.Encode(), nil
	} else if err != nil {
		return nil, err
	}
	defer memory.Tighten(len(bodies[0]))()
	return r.encode(ctx, bridging.Command{With: c.name, ID: id, Packed: out}, bodies[:]...)
}

func (r *run) transmit(ctx context.Context, c *counterpart, id bridging.ID, out *bridging.Outgoing) ([]byte, error) {
	defer memory.Tighten(out.Packed.Message.Body.Size)()
	body, err := r.load(ctx, c, id, out)
	if err != nil {
		return nil, err
	}
	sent, receipt := c.transmit(ctx, r, out, body)
	sent.Try, sent.Fault = out.Tries, text.Clip(sent.Fault, agreement.MaxReasonBytes)
	if err := ctx.Err(); err != nil && sent.Fault != "" {
		return nil, err
	} else if sent.Fault != "" {
		r.log.Warn("a message cannot be delivered for now; trying again", "to", c.name, "message", out.Packed.ID, "error",
			sent.Fault)
	}
	command, bodies := bridging.Command{With: c.name, ID: id, Sent: &sent}, [][]byte{receipt}
	bodies = bodies[:len(command.Blobs())]
	if out.Kind != bridging.Reply && (sent.Final || sent.Receipt != nil) {
		if err := r.keep(ctx, command, bodies...); err != nil {
			return nil, err
		}
	}
	return r.encode(ctx, command, bodies...)
}

// load returns a message's body. Before the first try it keeps the message, with its id and its numbers, for a restore.
func (r *run) load(ctx context.Context, c *counterpart, id bridging.ID, out *bridging.Outgoing) ([]byte, error) {
	if out.Kind == bridging.Reply {
		return out.Text, nil
	}
	message, err := r.entity(ctx, out.Packed.Message)
	if err != nil || out.Tries > 0 {
		return message.Body, err
	}
	covered, err := r.entity(memory.WithLease(ctx, nil), out.Packed.Covered)
	if err != nil {
		return nil, err
	}
	return message.Body, r.keep(ctx, bridging.Command{With: c.name, ID: id, Packed: out}, message.Body, covered.Body)
}

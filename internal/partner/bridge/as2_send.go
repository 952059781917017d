package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/partner/as2"
)

// An as2Transport is the link to one AS2 partner.
type as2Transport struct {
	as2.Link
	*remote
}

func newAS2(station as2.Station, c *counterpart) (t *as2Transport, err error) {
	t = &as2Transport{Link: as2.Link{Station: station, Partner: *c.AS2}}
	if t.remote, err = newRemote(c, c.AS2.Encrypt != ""); err != nil {
		return nil, err
	}
	t.Partner.Certificates = c.pinned
	return t, nil
}

func (t *as2Transport) pack(ctx context.Context, r *run, id bridging.ID, out *bridging.Outgoing) (bodies [2][]byte, _ error) {
	d, err := r.document(ctx, t.name, id, out)
	if err != nil {
		return bodies, err
	}
	defer memory.Tighten(len(d.Body))()
	p, err := t.Pack(d, string(id))
	out.Packed = bridging.Packed{ID: p.ID, Message: stored(p.Message), Covered: stored(p.Covered), MIC: p.MIC}
	return [2][]byte{p.Message.Body, p.Covered.Body}, asUnpackable(err)
}

// replyURL is where an asynchronous MDN goes. Anyone can ask for any URL, so only a configured one is used.
func (t *as2Transport) replyURL(asked string) string {
	if asked == t.Partner.URL {
		return asked
	}
	return cmp.Or(t.Partner.ReceiptURL, t.Partner.URL)
}

// post also takes an MDN that comes with the status of an error.
func (t *as2Transport) post(ctx context.Context, address string, message smime.Entity) (smime.Entity, error) {
	reply, err := t.remote.post(ctx, address, message)
	if errors.As(err, new(*statusError)) && strings.HasPrefix(reply.Type(), "multipart/") {
		return reply, nil
	}
	return reply, err
}

func (t *as2Transport) transmit(ctx context.Context, r *run, out *bridging.Outgoing, body []byte) (bridging.Sent, []byte) {
	address := t.Partner.URL
	if out.Kind == bridging.Reply {
		address = t.replyURL(out.Packed.URL)
	}
	reply, err := t.post(ctx, address, smime.Entity{Header: out.Packed.Message.Header, Body: body})
	switch {
	case err != nil:
		return bridging.Sent{Fault: err.Error(), Unsent: notTaken(err)}, nil
	case out.Kind == bridging.Reply:
		return bridging.Sent{Final: true}, nil
	case !strings.HasPrefix(reply.Type(), "multipart/") && t.Partner.Async:
		return bridging.Sent{}, nil
	}
	m, distrust := t.readReply(ctx, reply)
	if as2.BareID(m.ID) != as2.BareID(out.Packed.ID) {
		// The message may have arrived, so it is not sent again at once. The MDN may still come by itself.
		r.log.Warn("a message was taken, and the reply is no MDN for it", "to", t.name, "message", out.Packed.ID, "error",
			distrust)
		return bridging.Sent{}, nil
	}
	receipt, err := r.judge(ctx, out, m, reply, distrust)
	if err != nil {
		return bridging.Sent{Fault: err.Error()}, nil
	}
	return bridging.Sent{Receipt: receipt}, reply.Body
}

// readReply reads a synchronous MDN, even if it is not authentic. The error then says why it is not.
func (t *as2Transport) readReply(ctx context.Context, reply smime.Entity) (as2.MDN, error) {
	u, distrust := t.Unpack(ctx, reply)
	if u == nil {
		return as2.MDN{}, distrust
	}
	m, err := u.MDN()
	return m, cmp.Or(err, distrust)
}

// judge says what an MDN proves. A refusal need not be signed if it comes from the partner's own server, since a partner that
// does not know us cannot sign for us.
func (r *run) judge(
	ctx context.Context, out *bridging.Outgoing, m as2.MDN, raw smime.Entity, distrust error,
) (*bridging.Receipt, error) {
	receipt := &bridging.Receipt{Name: "MDN for " + out.Packed.ID, Raw: stored(raw), Status: edi.Received}
	covers := len(m.MIC) > 0 && bytes.Equal(m.MIC, out.Packed.MIC)
	if m.Positive() && !covers {
		covered, err := r.entity(ctx, out.Packed.Covered)
		if err != nil && !isRemoved(err) {
			return nil, err
		}
		covers = err == nil && m.Covers(covered)
	}
	switch {
	case !m.Positive() && !m.Repeated():
		receipt.Status, receipt.Reason = edi.Rejected, fmt.Sprintf("its MDN says %q: %s", m.Disposition, m.Text)
		if distrust != nil {
			receipt.Reason += " (its server has said so, without a signature that we know)"
		}
	case !m.Positive():
		receipt.Reason = fmt.Sprintf("the MDN for %s says %q, so an earlier copy may have been processed", out.Packed.ID,
			m.Disposition)
	case distrust != nil:
		receipt.Reason = fmt.Sprintf("the MDN for %s is positive, but %v", out.Packed.ID, distrust)
	case !covers:
		receipt.Reason = fmt.Sprintf("the MDN for %s is positive, but its MIC is missing, or is not that of what was sent",
			out.Packed.ID)
	default:
		receipt.Status = edi.Accepted
	}
	return receipt, nil
}

package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/as2"
)

// An exchange is one request to the listener, from a sender whose name is known.
type exchange struct {
	*run
	link     *as2Transport
	envelope as2.Envelope
	id       bridging.ID
	w        http.ResponseWriter
}

// serveAS2 takes a message or an asynchronous MDN.
func (l *listener) serveAS2(w http.ResponseWriter, request *http.Request) {
	e := as2.ReadEnvelope(request.Header)
	link := l.links[e.From]
	if link == nil || e.To != l.station.Name {
		l.refuseUnknown(w, request, e)
		return
	}
	l.serve(w, request, string(link.name), func(ctx context.Context, r *run, body *memory.Spool) error {
		if r.hasMoved(ctx, w, link.name) {
			return nil
		}
		return exchange{r, link, e, bridging.IDOf(as2.BareID(e.ID)), w}.take(ctx, request.Header, body)
	})
}

// refuseUnknown reads nothing, signs nothing and stores nothing.
func (l *listener) refuseUnknown(w http.ResponseWriter, request *http.Request, e as2.Envelope) {
	cause := fmt.Errorf("there is no partnership from %.130q to %.130q here; letter case counts", e.From, e.To)
	l.unknown.Do(func() { l.log.Warn("an AS2 message is refused", "peer", request.RemoteAddr, "reason", cause) })
	w.Header().Set("Connection", "close")
	if !e.WantsMDN || e.ReplyTo != "" || as2.CheckName(e.From) != nil || as2.CheckName(e.To) != nil {
		http.Error(w, cause.Error(), http.StatusForbidden)
		return
	}
	mdn, _ := as2.Station{Name: "unknown"}.Refuse(e, as2.Fail(as2.UnknownPartner, cause)) // only signing can fail
	reply(w, mdn)
}

func reply(w http.ResponseWriter, mdn smime.Entity) {
	smime.ToHTTP(mdn, w.Header())
	w.Header().Set("Content-Length", strconv.Itoa(len(mdn.Body)))
	_, _ = w.Write(mdn.Body) // a sender that has gone asks again
}

// take answers the request, unless it returns an error.
func (x exchange) take(ctx context.Context, header http.Header, body *memory.Spool) error {
	data, err := body.Load(ctx)
	if err != nil {
		return err
	}
	u, err := x.link.Unpack(ctx, smime.FromHTTP(header, data))
	f, failed := errors.AsType[*as2.Failure](err)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failed && f.Authentic:
		return x.fail(ctx, f, u.Raw.Bytes())
	case failed:
		return x.fail(ctx, f, sample(header, body))
	case u.IsMDN():
		return x.takeMDN(ctx, u)
	}
	all, err := u.Documents()
	if f = x.station.Check(x.envelope); f == nil && err != nil {
		f = as2.Fail(as2.Unexpected, err)
	}
	if f != nil {
		f.Authentic = true
		return x.fail(ctx, f, u.Raw.Bytes())
	}
	return x.takeMessage(ctx, u, all)
}

func (x exchange) takeMessage(ctx context.Context, u *as2.Unpacked, all []smime.Document) error {
	e, content := x.envelope, sha256.New()
	in := &bridging.Incoming{Name: "AS2 message " + text.Clip(text.SingleLine(e.ID), 255), Raw: stored(u.Raw)}
	for _, d := range all { // a resend may be signed anew
		content.Write([]byte(protocol.Sum(d.Body)))
	}
	in.Content, in.Raw.Header = protocol.Digest(hex.EncodeToString(content.Sum(nil))), cmp.Or(in.Raw.Header, "\r\n")
	command := bridging.Command{With: x.link.name, ID: x.id, Received: in}
	if e.WantsMDN {
		mdn, err := x.station.Accept(e, u)
		if err != nil {
			return err
		}
		in.ReplyHeader, in.Reply, command.ReplyTo = mdn.Header, mdn.Body, text.Clip(e.ReplyTo, 2000)
	}
	first, err := x.receive(ctx, command, u.Raw.Body)
	switch {
	case err != nil:
		return err
	case first.Content != in.Content:
		f := as2.Fail(as2.Unexpected, errors.New("its Message-ID is that of an earlier message with another content"))
		f.Authentic = true
		return x.fail(ctx, f, u.Raw.Bytes())
	case e.WantsMDN && e.ReplyTo == "" && first.Reply != nil:
		reply(x.w, smime.Entity{Header: first.ReplyHeader, Body: first.Reply})
	case e.WantsMDN && e.ReplyTo == "": // the first copy asked for none
		reply(x.w, smime.Entity{Header: in.ReplyHeader, Body: in.Reply})
	}
	return nil
}

func (x exchange) takeMDN(ctx context.Context, u *as2.Unpacked) error {
	m, unreadable := u.MDN()
	if err := x.runner.Sync(ctx); err != nil { // another replica may have sent the message
		return err
	}
	id := bridging.ID(as2.Tag(m.ID))
	out, err := bridging.FindOutgoing(x.runner.State().Get, x.link.name, id)
	if err != nil {
		return err
	}
	if unreadable != nil || out == nil || as2.BareID(out.Packed.ID) != as2.BareID(m.ID) || len(u.Raw.Body) > maxReceiptBytes {
		why := cmp.Or(unreadable, fmt.Errorf("it is an MDN for %.200q, which this bridge has not sent", m.ID))
		return x.link.strangers.keep(ctx, x.run, x.link.name, u.Raw.Bytes(), why)
	}
	receipt, err := x.judge(ctx, out, m, u.Raw, nil)
	if err != nil {
		return err
	}
	command := bridging.Command{With: x.link.name, ID: id, Receipt: receipt}
	if err := x.keep(ctx, command, u.Raw.Body); err != nil {
		return err
	}
	_, err = x.append(ctx, command, u.Raw.Body)
	return err
}

// fail keeps a message that is not processed, and says so. That does not use up its id.
func (x exchange) fail(ctx context.Context, f *as2.Failure, raw []byte) (err error) {
	e, what := x.envelope, "AS2 message "+x.envelope.ID
	if f.Authentic {
		err = x.refuse(ctx, x.link.name, string(protocol.Sum(raw)[:16]), what, raw, f.Cause)
	} else {
		err = x.link.strangers.keep(ctx, x.run, x.link.name, raw, f.Cause)
	}
	first, findErr := bridging.FindIncoming(x.runner.State().Get, x.link.name, x.id)
	if err := errors.Join(err, findErr); err != nil {
		return err
	}
	// Nobody may get our signature under the refusal of a message that we have taken.
	if !e.WantsMDN || first != nil && !f.Authentic {
		http.Error(x.w, f.Text, http.StatusBadRequest)
		return nil
	}
	mdn, err := x.station.Refuse(e, f)
	switch {
	case err != nil:
		return err
	case e.ReplyTo == "":
		reply(x.w, mdn)
	case !x.link.strangers.post(ctx, x.link, e.ReplyTo, mdn):
		http.Error(x.w, f.Text, http.StatusBadRequest)
	}
	return nil
}

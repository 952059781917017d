package bridge

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/rnif"
)

// An rnifTransport is the link to one RosettaNet partner.
type rnifTransport struct {
	rnif.Link
	*remote
}

func newRNIF(station rnif.Station, keys []smime.Key, c *counterpart) (t *rnifTransport, err error) {
	t = &rnifTransport{Link: rnif.Link{Station: station, Partner: *c.RNIF}}
	if t.remote, err = newRemote(c, c.RNIF.Encryption != ""); err != nil {
		return nil, err
	}
	t.Station.Keys, t.Partner.Certificates = keys, c.pinned
	return t, nil
}

// instanceID keeps apart the instances that each side has begun, since each side chooses their ids alone.
func instanceID(ours bool, id string) bridging.ID {
	return bridging.IDOf("instance", strconv.FormatBool(ours), id)
}

func storedRNIF(e smime.Entity, key smime.ContentKey) bridging.Stored {
	s := stored(e)
	s.RNIF, s.Key = true, key
	return s
}

func (t *rnifTransport) pack(ctx context.Context, r *run, id bridging.ID, out *bridging.Outgoing) (bodies [2][]byte, err error) {
	var p rnif.Packed
	if out.Kind == bridging.Document {
		p, err = t.packAction(ctx, r, id, out)
	} else {
		p, err = t.packFailure(r, out)
	}
	if err != nil {
		return bodies, err
	}
	out.Packed = bridging.Packed{ID: p.Tracking(), Message: storedRNIF(p.Entity, p.Key), MIC: p.Digest}
	if out.Kind != bridging.Exception {
		out.Packed.Instance = instanceID(p.FromInitiator(), p.Instance())
		out.Packed.Header, err = json.Marshal(p.Header)
	}
	return [2][]byte{p.Entity.Body}, err
}

// headerOf returns that of an instance's latest action.
func headerOf(in *bridging.Instance) (h rnif.Header, _ error) {
	if in == nil {
		return h, errors.New("the firm's request has not been read to its end yet")
	}
	err := json.Unmarshal(in.Header, &h)
	return h, err
}

func (t *rnifTransport) packAction(ctx context.Context, r *run, id bridging.ID, out *bridging.Outgoing) (p rnif.Packed, _ error) {
	definition, err := r.Manager.Catalogue.Lookup(out.Ref.PIP)
	if err != nil {
		return p, unpackable{err}
	}
	d, err := r.document(ctx, t.name, id, out)
	if err != nil {
		return p, err
	}
	attachments, err := r.readAttachments(ctx, t.name, out.Ref, len(d.Body))
	if err != nil {
		return p, unpackable{err}
	}
	if out.Ref.Initiator != t.name {
		p, err = t.Request(definition, d, attachments)
		return p, asUnpackable(err)
	}
	_, in, err := bridging.InstanceOf(r.runner.State().Get, t.name, out.Ref)
	request, headerErr := headerOf(in)
	if err := cmp.Or(err, headerErr); err != nil {
		return p, err
	}
	p, err = t.Response(request, definition, d, attachments)
	return p, asUnpackable(err)
}

func (t *rnifTransport) packFailure(r *run, out *bridging.Outgoing) (p rnif.Packed, _ error) {
	in, err := bridging.FindInstance(r.runner.State().Get, t.name, out.Failed)
	action, headerErr := headerOf(in)
	notification, lookupErr := r.Manager.Catalogue.Lookup(protocol.FailurePIP)
	if err := cmp.Or(err, headerErr, lookupErr); err != nil {
		return p, err
	}
	if out.Kind == bridging.Exception {
		p, err = t.Except(action, rnif.Fault{Code: rnif.NotPerformed, Text: string(out.Text)})
	} else {
		out.Wait, out.Resends = duration.Duration(notification.Limits.TimeToAck), notification.Limits.Retries
		p, err = t.Notify(notification, action, string(out.Text))
	}
	return p, asUnpackable(err)
}

// transmit posts a message. Any answer to it comes as a request of its own.
func (t *rnifTransport) transmit(ctx context.Context, _ *run, out *bridging.Outgoing, body []byte) (bridging.Sent, []byte) {
	if _, err := t.post(ctx, t.Partner.URL, smime.Entity{Header: out.Packed.Message.Header, Body: body}); err != nil {
		return bridging.Sent{Fault: err.Error(), Unsent: notTaken(err)}, nil
	}
	return bridging.Sent{Final: out.Packed.Instance == ""}, nil
}

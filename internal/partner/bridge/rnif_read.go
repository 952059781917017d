package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

// rnifContents returns a stored message's document and its attachments.
func rnifContents(raw smime.Entity, key smime.ContentKey) ([]smime.Document, error) {
	m, err := rnif.Reopen(raw, key)
	if err != nil {
		return nil, err
	} else if m.Fault != nil {
		return nil, m.Fault
	}
	all := []smime.Document{{Body: m.Document}}
	for _, a := range m.Attachments {
		all = append(all, a.Document)
	}
	return all, nil
}

// refuseRNIF is refuse for a message's document, with its attachments beside it.
func (r *run) refuseRNIF(ctx context.Context, from agreement.Party, what string, m *rnif.Message, why error) error {
	body, name := m.Document, string(protocol.Sum(m.Raw.Body)[:16])
	if len(body) == 0 {
		body = m.Raw.Bytes()
	}
	for i, a := range m.Attachments {
		reason := fmt.Sprintf("it is the attachment %q of %s", a.Name, name)
		if _, err := r.Keep(from, fmt.Sprint(name, "-", i+1), a.Body, reason); err != nil {
			return err
		}
	}
	return r.refuse(ctx, from, name, what, body, why)
}

// An rnifReading is a stored message that has had its signal, if one was due.
type rnifReading struct {
	reading
	*rnif.Message
	instance bridging.ID
}

func (r reading) readRNIF(ctx context.Context, raw smime.Entity) error {
	m, err := rnif.Reopen(raw, r.message.Raw.Key)
	if err != nil {
		return r.refuse(ctx, raw.Bytes(), err)
	}
	x := rnifReading{r, m, instanceID(!m.FromInitiator(), m.Instance())}
	ctx = withAttachments(ctx, m.Attachments)
	switch {
	case r.message.Refusal != nil:
		return x.readRefused(ctx)
	case m.IsSignal():
		signal, err := m.Signal()
		if signal.Fault == nil {
			return r.refuse(ctx, raw.Bytes(), err)
		}
		return x.fail(ctx, x.instance, "its Exception says "+signal.Fault.Error())
	case !m.FromInitiator():
		return x.readResponse(ctx)
	case m.PIP() == protocol.FailurePIP:
		return x.readNotification(ctx)
	}
	return x.readRequest(ctx)
}

func (x rnifReading) find(id bridging.ID) (*bridging.Instance, error) {
	return bridging.FindInstance(x.runner.State().Get, x.from.name, id)
}

func (x rnifReading) setAside(ctx context.Context, why error) error {
	return x.refuseRNIF(ctx, x.from.name, x.message.Name, x.Message, why)
}

// record keeps a command for a restore too. Reading the message again then could come to another conversation.
func (x rnifReading) record(ctx context.Context, c bridging.Command) error {
	if err := x.keep(ctx, c); err != nil {
		return err
	}
	return x.command(ctx, c)
}

func (x rnifReading) fail(ctx context.Context, instance bridging.ID, reason string) error {
	failure := &bridging.Failure{Reason: reason, In: x.cite()}
	return x.record(ctx, bridging.Command{With: x.from.name, ID: instance, Failure: failure})
}

func (x rnifReading) note(ctx context.Context, a bridging.Action) (err error) {
	a.Message, a.Content = x.message.Raw.Body.Digest, x.message.Content
	if a.Header, err = json.Marshal(x.Header); err != nil {
		return err
	}
	return x.record(ctx, bridging.Command{With: x.from.name, ID: x.instance, Action: &a})
}

// readRefused keeps an action that has got an Exception. For a response, that ends our conversation.
func (x rnifReading) readRefused(ctx context.Context) error {
	var f rnif.Fault
	if err := json.Unmarshal(x.message.Refusal, &f); err != nil {
		return err
	}
	err := x.setAside(ctx, fmt.Errorf("it has got the Exception %w", &f))
	in, findErr := x.find(x.instance)
	switch err = cmp.Or(err, findErr); {
	case err != nil || x.FromInitiator() || in == nil:
		return err
	case in.Reported:
		return x.note(ctx, bridging.Action{Response: true})
	}
	return x.fail(ctx, x.instance, fmt.Sprintf("its response has got the Exception %s: %s", f.Code, f.Text))
}

func (x rnifReading) readRequest(ctx context.Context) error {
	x.unnumbered = string(x.instance[:16]) // two instances with the same bytes may be two orders
	in, err := x.find(x.instance)
	switch {
	case err != nil || in != nil && in.Request == x.message.Raw.Body.Digest:
		return err
	case in != nil && in.Request != "":
		return x.setAside(ctx, errors.New("its instance has had another request, which stands"))
	case in != nil && in.Failure != nil && in.Ref.ID == "":
		// A conversation that has started must be tied to the instance, so that the failure reaches it.
		if started, err := x.hasStarted(ctx); err != nil {
			return err
		} else if !started {
			return x.setAside(ctx, errors.New("its sender has ended the instance meanwhile: "+in.Failure.Reason))
		}
	}
	var action bridging.Action
	p, refusal := x.Manager.Catalogue.Lookup(x.PIP()) // the configuration may have changed since the acknowledgment
	if refusal == nil {
		limits, _, _ := x.Receiving(x.from.name, p)
		ref, err := x.startOnce(ctx, false, x.request(p.Code, limits, x.Document))
		if err != nil && !cannotStart(err) {
			return err
		}
		action, refusal = bridging.Action{Ref: protocol.Ref(ref), Waits: p.TwoAction()}, err
	}
	if refusal != nil {
		action.Ref, action.Reason = protocol.Ref{}, rnif.Faultf(rnif.NotPerformed, "%v", refusal).Text
		if err := x.setAside(ctx, refusal); err != nil {
			return err
		}
	}
	_, first, err := bridging.InstanceOf(x.runner.State().Get, x.from.name, action.Ref)
	if first != nil && first.Content != x.message.Content {
		err = x.setAside(ctx, fmt.Errorf("its document has come before, as %s, with other attachments, which stand",
			action.Ref.ID))
	}
	if err != nil {
		return err
	}
	return x.note(ctx, action)
}

// hasStarted reports whether an earlier reading of the request, which was interrupted, has started a conversation.
func (x rnifReading) hasStarted(ctx context.Context) (bool, error) {
	p, unknown := x.Manager.Catalogue.Lookup(x.PIP())
	if unknown != nil {
		return false, nil
	}
	document, err := p.Check(ctx, pip.Request, x.Document)
	if cannotStart(err) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	standIn, digest := x.standIns[x.from.name], string(protocol.Sum(x.Document))
	if err := standIn.CatchUp(ctx); err != nil {
		return false, err
	}
	number := protocol.NewHeader(p.Code, document.Header()).Identity(p.Code).Number
	found, err := standIn.Search(cmp.Or(number, x.unnumbered))
	return slices.ContainsFunc(found, func(c *conversation.Conversation) bool {
		sameRequest := c.Initiator == x.from.name && c.PIP == p.Code && c.Request.Digest == digest
		cited := bridging.Cited(c.Inferred) // it is "" once the party has responded
		return sameRequest && !c.Began.Before(x.message.At.Time()) && (cited == "" || cited == x.message.Raw.Body.Digest)
	}), err
}

func (x rnifReading) readResponse(ctx context.Context) error {
	if err := x.note(ctx, bridging.Action{Response: true}); err != nil {
		return err
	}
	in, err := x.find(x.instance)
	if err != nil {
		return err
	} else if in == nil {
		return x.setAside(ctx, errors.New("its request is not known here any more"))
	}
	standIn := x.standIns[x.from.name]
	c, err := standIn.Get(conversation.Ref(in.Ref))
	if err == nil {
		err = standIn.Respond(endpoint.WithInferred(ctx, x.cite()), c.Ref, c.Request.Digest, x.Document)
	}
	if cannotStart(err) { // the conversation fails, and the firm is told then
		return x.setAside(ctx, err)
	}
	return err
}

// readNotification tries our own instances first. Their ids are random, so the firm's cannot be mistaken for them.
func (x rnifReading) readNotification(ctx context.Context) error {
	n, _ := x.Notification() // it was read before its acknowledgment
	id := instanceID(true, n.Instance)
	if in, err := x.find(id); err != nil {
		return err
	} else if in == nil {
		id = instanceID(false, n.Instance)
	}
	return x.fail(ctx, id, "its notification of failure (0A1) says: "+n.Reason)
}

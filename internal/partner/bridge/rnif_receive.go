package bridge

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

// anyRNIF owns the memory of all arriving RNIF messages, since their sender is named only inside them.
const anyRNIF = "a partner over RNIF"

// serveRNIF takes an action or a signal. Its status says only whether the message is stored.
func (l *listener) serveRNIF(w http.ResponseWriter, request *http.Request) {
	switch mode := strings.ToLower(request.Header.Get(rnif.ResponseTypeField)); {
	case len(l.rnif) == 0:
		http.Error(w, "there is no RNIF partnership here", http.StatusForbidden)
	case mode == "sync":
		l.unknown.Do(func() { l.log.Warn("a synchronous RNIF message is refused", "peer", request.RemoteAddr) })
		http.Error(w, "only asynchronous exchanges are offered here", http.StatusNotImplemented)
	case mode != "" && mode != "async":
		http.Error(w, rnif.ResponseTypeField+" must be async or sync", http.StatusBadRequest)
	default:
		l.serve(w, request, anyRNIF, func(ctx context.Context, r *run, body *memory.Spool) error {
			return l.takeRNIF(ctx, r, w, request, body)
		})
	}
}

// partnerOf prefers the entry for the sender's location to the one for its whole firm.
func (l *listener) partnerOf(m *rnif.Message) (*rnifTransport, error) {
	from, to := m.From(), m.To()
	t := cmp.Or(l.rnif[from], l.rnif[rnif.Business{DUNS: from.DUNS}])
	if t == nil || to.DUNS != t.Station.DUNS || to.Location != "" && t.Station.Location != "" && to != t.Station.Business {
		return nil, fmt.Errorf("there is no partnership from the DUNS number %.20q (location %.40q) to %.20q (%.40q) here",
			from.DUNS, from.Location, to.DUNS, to.Location)
	}
	return t, nil
}

func (l *listener) takeRNIF(ctx context.Context, r *run, w http.ResponseWriter, request *http.Request, body *memory.Spool) error {
	data, err := body.Load(ctx)
	if err != nil {
		return err
	}
	var t *rnifTransport
	status := http.StatusBadRequest
	m, err := rnif.Read(smime.FromHTTP(request.Header, data))
	if err == nil {
		t, err = l.partnerOf(m)
		status = http.StatusForbidden
	}
	if err != nil {
		l.unknown.Do(func() { l.log.Warn("an RNIF message is refused", "peer", request.RemoteAddr, "reason", err) })
		http.Error(w, err.Error(), status)
		return nil
	}
	if r.hasMoved(ctx, w, t.name) {
		return nil
	}
	// RNIF forbids an Exception for these faults. The answer does not tell them apart, so that it helps nobody to decrypt.
	if cause := t.open(m); cause != nil {
		if err := t.strangers.keep(ctx, r, t.name, sample(request.Header, body), cause); err != nil {
			return err
		}
		http.Error(w, "the message is not signed with a certificate that we have for its sender, or it is not encrypted for "+
			"one of ours, or its ServiceHeader cannot be read", http.StatusForbidden)
		return nil
	}
	a := arrival{r, t, m, instanceID(!m.FromInitiator(), m.Instance())}
	if m.IsSignal() {
		err = a.takeSignal(ctx)
	} else {
		err = a.takeAction(ctx)
	}
	if err == nil {
		w.WriteHeader(http.StatusAccepted)
	}
	return err
}

func (t *rnifTransport) open(m *rnif.Message) error {
	if t.Partner.RequireSigned && !m.Signed {
		return errors.New("it is not signed")
	}
	// Without any certificate, signatures are not required, and cannot be checked.
	if pinned := t.Partner.Certificates; len(pinned) > 0 {
		if err := m.Verify(pinned); err != nil {
			return err
		}
	}
	return m.Open(t.Station.Keys)
}

// An arrival is a message that is known to be a partner's, as far as the configuration asks for proof.
type arrival struct {
	*run
	from     *rnifTransport
	message  *rnif.Message
	instance bridging.ID
}

func (a arrival) incoming(what string) *bridging.Incoming {
	m := a.message
	name := fmt.Sprintf("RNIF %s %.60s of instance %.60s of PIP %.32s", what, m.Tracking(), m.Instance(), m.PIP())
	content := protocol.Sum(m.Document)
	for _, d := range m.Attachments {
		content = protocol.Sum([]byte(content + protocol.Sum(d.Body)))
	}
	return &bridging.Incoming{Name: name, Raw: storedRNIF(m.Raw, m.Key), Content: content, Instance: a.instance}
}

// findInstance returns nil for one that is not known.
func (a arrival) findInstance(ctx context.Context) (*bridging.Instance, error) {
	if err := a.runner.Sync(ctx); err != nil { // another replica may have sent our action
		return nil, err
	}
	return bridging.FindInstance(a.runner.State().Get, a.from.name, a.instance)
}

// takeAction stores an action with its signal. The first copy stands, and each repeat gets the same answer.
func (a arrival) takeAction(ctx context.Context) error {
	fault, err := a.judge(ctx)
	if err != nil {
		return err
	}
	// An instance's id may come again with another PIP or usage, and that is no repeat.
	id := bridging.IDOf("action", string(a.instance), string(a.message.PIP()), strconv.FormatBool(a.message.Is(rnif.Test)))
	in := a.incoming("message")
	first, err := a.store(ctx, id, in, fault)
	switch {
	case err != nil || first.Raw.Body.Digest == in.Raw.Body.Digest:
		return err
	case first.Content != in.Content: // an Exception would end the instance there, although the first action stands here
		return a.refuseRNIF(ctx, a.from.name, in.Name, a.message,
			errors.New("its instance has had another document or other attachments, which stand, so it gets no signal"))
	}
	// The repeat has been packed anew, so its signal needs its own tracking id and digest.
	fault, in.Copy = nil, true
	if first.Refusal != nil {
		if err := json.Unmarshal(first.Refusal, &fault); err != nil {
			return err
		}
	}
	_, err = a.store(ctx, bridging.IDOf(string(id), string(in.Raw.Body.Digest)), in, fault)
	return err
}

func (a arrival) store(
	ctx context.Context, id bridging.ID, in *bridging.Incoming, f *rnif.Fault,
) (_ *bridging.Incoming, err error) {
	var signal rnif.Packed
	if f == nil {
		signal, err = a.from.Acknowledge(a.message)
	} else if in.Refusal, err = json.Marshal(f); err == nil {
		signal, err = a.from.Except(a.message.Header, *f)
	}
	if err != nil {
		return nil, err
	}
	in.ReplyHeader, in.Reply = signal.Entity.Header, signal.Entity.Body
	// A signal goes to the configured URL, which is not stored, since it may hold a password.
	return a.receive(ctx, bridging.Command{With: a.from.name, ID: id, Received: in, ReplyTo: "rnif"}, a.message.Raw.Body)
}

// judge is RNIF's validation before an acknowledgment. It returns why the action gets an Exception, or nil.
func (a arrival) judge(ctx context.Context) (*rnif.Fault, error) {
	m, p := a.message, a.from.Partner
	switch {
	case m.Fault != nil:
		return m.Fault, nil
	case !m.Is(p.Usage):
		return rnif.Faultf(rnif.Unacceptable, "this partnership takes only the usage %s", p.Usage), nil
	case p.RequireEncrypted && m.Encryption == "":
		return rnif.Faultf(rnif.Unacceptable, "the message is not encrypted"), nil
	case m.PIP() == protocol.FailurePIP && m.FromInitiator():
		if _, err := m.Notification(); err != nil {
			return rnif.Faultf(rnif.Invalid, "%v", err), nil
		}
		return nil, nil
	}
	definition, err := a.Manager.Catalogue.Lookup(m.PIP())
	if err != nil {
		return rnif.Faultf(rnif.OutOfSequence, "PIP %s is not known here", m.PIP()), nil
	}
	if f, err := a.judgeSequence(ctx, definition); f != nil || err != nil {
		return f, err
	}
	direction := pip.Response
	if m.FromInitiator() {
		direction = pip.Request
	}
	_, err = definition.Check(ctx, direction, m.Document)
	if errors.As(err, new(*pip.InvalidError)) {
		return rnif.Faultf(rnif.Invalid, "%v", err), nil
	}
	return nil, err
}

func (a arrival) judgeSequence(ctx context.Context, p *pip.PIP) (*rnif.Fault, error) {
	isRequest := a.message.FromInitiator()
	if _, accepted, _ := a.Receiving(a.from.name, p); isRequest && !accepted {
		return rnif.Faultf(rnif.OutOfSequence, "PIP %s is not accepted from this sender", p.Code), nil
	}
	switch in, err := a.findInstance(ctx); {
	case err != nil:
		return nil, err
	case in != nil && in.Failed():
		return rnif.Faultf(rnif.OutOfSequence, "the instance has failed already"), nil
	case isRequest && in != nil && in.Ref.PIP != "" && in.Ref.PIP != p.Code:
		return rnif.Faultf(rnif.OutOfSequence, "the instance is one of PIP %s", in.Ref.PIP), nil
	case !isRequest && (in == nil || in.Ref.PIP != p.Code || !p.TwoAction()):
		return rnif.Faultf(rnif.OutOfSequence, "no request of ours in this instance awaits a response"), nil
	}
	return nil, nil
}

// takeSignal stores an Exception as a message, and an acknowledgment as the receipt of our action.
func (a arrival) takeSignal(ctx context.Context) error {
	m, in := a.message, a.incoming("acknowledgment")
	signal, err := m.Signal()
	if err != nil {
		return a.refuseRNIF(ctx, a.from.name, a.incoming("signal").Name, m, fmt.Errorf("it is unreadable: %w", err))
	} else if signal.Fault != nil {
		id := bridging.IDOf("exception", string(a.instance))
		_, err := a.receive(ctx, bridging.Command{With: a.from.name, ID: id, Received: a.incoming("Exception")}, m.Raw.Body)
		return err
	}
	instance, err := a.findInstance(ctx)
	if err != nil || instance != nil && instance.Failure != nil { // the firm has said more than "stored" since
		return err
	}
	id, out, err := a.acknowledged(instance)
	if err != nil {
		return err
	} else if out == nil || len(m.Raw.Body) > maxReceiptBytes {
		return a.refuseRNIF(ctx, a.from.name, in.Name, m, errors.New("it acknowledges nothing that this bridge has sent"))
	}
	receipt := &bridging.Receipt{Name: in.Name, Raw: in.Raw, Status: edi.Received}
	switch {
	case !m.Is(a.from.Partner.Usage) || m.PIP() != cmp.Or(out.Ref.PIP, protocol.FailurePIP):
		receipt.Reason = fmt.Sprintf("its acknowledgment of %s names another PIP or usage", out.Packed.ID)
	case m.InReplyTo() != "" && m.InReplyTo() != out.Packed.ID:
		receipt.Reason = fmt.Sprintf("its acknowledgment names the message %.60q, and we sent %s", m.InReplyTo(), out.Packed.ID)
	case signal.Digest != nil && out.Packed.MIC != nil && !bytes.Equal(signal.Digest, out.Packed.MIC):
		receipt.Reason = fmt.Sprintf("the digest in its acknowledgment of %s is not that of what was sent", out.Packed.ID)
	default:
		receipt.Status = edi.Accepted
	}
	command := bridging.Command{With: a.from.name, ID: id, Receipt: receipt}
	if err := a.keep(ctx, command, m.Raw.Body); err != nil {
		return err
	}
	_, err = a.append(ctx, command, m.Raw.Body)
	return err
}

// acknowledged returns our one action in the instance, or nil.
func (a arrival) acknowledged(in *bridging.Instance) (bridging.ID, *bridging.Outgoing, error) {
	if in == nil {
		return "", nil, nil
	}
	id := cmp.Or(in.Sent, bridging.ConversationID(in.Ref))
	out, err := bridging.FindOutgoing(a.runner.State().Get, a.from.name, id)
	if out == nil || out.Packed.Instance != a.instance {
		return "", nil, err
	}
	return id, out, err
}

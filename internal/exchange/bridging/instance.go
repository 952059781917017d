package bridging

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// maxInstances bounds those of one conversation, so that their reports of failure fit one step.
const maxInstances = 64

// An Instance is one run of a PIP as the other firm knows it. RNIF has them, and lets either side report that one has failed.
type Instance struct {
	// Ref is its conversation. It is zero while the request is unread, and for a notification of failure.
	Ref protocol.Ref `cbor:"1,keyasint,omitempty"`
	// Header describes its latest action, in the transport's own form.
	Header []byte `cbor:"2,keyasint,omitempty"`
	// Sent is our message, if that has the latest action.
	Sent ID `cbor:"3,keyasint,omitempty"`
	// Waits means that the firm waits for our response.
	Waits bool `cbor:"4,keyasint,omitempty"`
	// Request and Response are the digests of the firm's messages with those.
	Request  protocol.Digest `cbor:"5,keyasint,omitempty"`
	Response protocol.Digest `cbor:"6,keyasint,omitempty"`
	// Failure is set once the firm knows that it has failed, without a report from the machine.
	Failure *Failure `cbor:"7,keyasint,omitempty"`
	// Reported means that the machine has told the firm of a failure.
	Reported bool `cbor:"8,keyasint,omitempty"`
	// Content is that of the request's [Incoming].
	Content protocol.Digest `cbor:"9,keyasint,omitempty"`
}

// Failed reports whether either side has said so.
func (in *Instance) Failed() bool { return in.Failure != nil || in.Reported }

// An Action is a request or a response that the firm has sent.
type Action struct {
	Header  []byte          `json:"header"`
	Message protocol.Digest `json:"message"`
	// Response is set for that. The other fields are a request's.
	Response bool `json:"response,omitzero"`
	// Ref is its conversation. If that is zero, Reason says why it has none.
	Ref     protocol.Ref    `json:"ref,omitzero"`
	Content protocol.Digest `json:"content,omitzero"`
	Reason  string          `json:"reason,omitzero"`
	Waits   bool            `json:"waits,omitzero"`
}

// A Failure is the firm's Exception or notification of failure, or a response of the firm that has got an Exception.
type Failure struct {
	Reason string `json:"reason" cbor:"1,keyasint"`
	// In cites the message.
	In string `json:"in" cbor:"2,keyasint"`
}

// FindInstance returns an instance, or nil.
func FindInstance(get Getter, with agreement.Party, id ID) (*Instance, error) {
	return find[Instance](get, keyOf(kindInstance, with, id))
}

// InstanceOf returns the first instance of a conversation, or nil.
func InstanceOf(get Getter, with agreement.Party, ref protocol.Ref) (ID, *Instance, error) {
	e, err := find[ending](get, keyOf(kindEnd, with, ConversationID(ref)))
	if e == nil || err != nil || len(e.Instances) == 0 {
		return "", nil, err
	}
	in, err := FindInstance(get, with, e.Instances[0])
	return e.Instances[0], in, err
}

func (s step) instance(id ID) *Instance {
	return cmp.Or(load[Instance](s, kindInstance, id), new(Instance))
}

// attach gives an instance its conversation, or says why it cannot have that.
func (s step) attach(id ID, in *Instance, ref protocol.Ref) (refusal string) {
	e := s.ending(ConversationID(ref))
	switch {
	case slices.Contains(e.Instances, id):
	case len(e.Instances) > 0 && in.Waits:
		return fmt.Sprintf("its document is open or agreed already, as %s in another instance", ref.ID)
	case len(e.Instances) == maxInstances:
		return fmt.Sprintf("its document has come in %d other instances", maxInstances)
	default:
		e.Instances = append(e.Instances, id)
		putClosed(s, kindEnd, ConversationID(ref), e)
	}
	if in.Failure != nil && in.Ref.ID == "" {
		s.dismiss(s.notice(string(id), "").Key())
	}
	in.Ref = ref
	return ""
}

func (s step) onActionPacked(id ID, out *Outgoing) {
	in := s.instance(out.Packed.Instance)
	in.Header, in.Sent, in.Waits = out.Packed.Header, id, false
	if out.Kind == Document {
		s.attach(out.Packed.Instance, in, out.Ref) // never refused, since a conversation has one message of ours
	}
	putClosed(s, kindInstance, out.Packed.Instance, in)
	if f := in.Failure; f != nil && !out.Done { // it has come while our response was being packed
		s.decide(id, out, verdict{Reason: f.Reason, Cites: f.In})
	}
}

func (s step) onAction(id ID, a *Action) {
	in := s.instance(id)
	switch {
	case a.Response && in.Response == "" && in.Sent != "":
		out := load[Outgoing](s, kindOutgoing, in.Sent)
		out.Done = true // a response may overtake the acknowledgment
		s.save(in.Sent, out)
		in.Header, in.Sent, in.Response = a.Header, "", a.Message
	case a.Response || in.Request != "":
		return
	default:
		in.Header, in.Waits, in.Request, in.Content = a.Header, a.Waits, a.Message, a.Content
		if a.Reason == "" {
			a.Reason = s.attach(id, in, a.Ref)
		}
	}
	putClosed(s, kindInstance, id, in)
	if in.Ref.ID == "" {
		s.report(id, in, a.Reason)
	} else if end := s.ending(ConversationID(in.Ref)).End; end != nil {
		s.settle(id, in, *end)
	} else if in.Failure != nil && in.Sent == "" {
		s.abandon(in)
	}
}

// onFailure ends an instance. The first failure stands.
func (s step) onFailure(id ID, f *Failure) {
	in := s.instance(id)
	if in.Failure != nil {
		return
	}
	in.Failure = f
	putClosed(s, kindInstance, id, in)
	switch end := s.ending(ConversationID(in.Ref)).End; {
	case in.Sent != "":
		out := load[Outgoing](s, kindOutgoing, in.Sent)
		s.decide(in.Sent, out, verdict{Reason: f.Reason, Cites: f.In})
		s.save(in.Sent, out)
	case in.Reported:
	case in.Ref.ID == "":
		s.flag(s.notice(string(id), "%s has ended an instance that has no conversation here: %s (%s)", s.with, f.Reason, f.In))
	case end != nil:
		s.settle(id, in, *end)
	default:
		s.abandon(in)
	}
}

// goesOn reports whether the firm has an instance of a conversation that it has not ended, as after a retry of its own.
func (s step) goesOn(ref protocol.Ref) bool {
	return slices.ContainsFunc(s.ending(ConversationID(ref)).Instances, func(id ID) bool { return s.instance(id).Failure == nil })
}

// abandon asks the party itself to fail, since the stand-in has sent the last action and has said success.
func (s step) abandon(in *Instance) {
	if s.goesOn(in.Ref) {
		return
	}
	reason := fmt.Sprintf("%s has ended it: %s", s.with, in.Failure.Reason)
	s.tell(s.Party, protocol.Command{Verb: protocol.Abandon, Ref: in.Ref, Reason: reason})
}

// settle tells the firm of a failure that it does not know of, and a person of what the result does not rest on.
func (s step) settle(id ID, in *Instance, end End) {
	switch {
	case end.Agreed && in.Failure != nil && in.Sent == "" && !s.goesOn(in.Ref):
		s.flag(protocol.LateNotice(in.Ref, fmt.Sprintf("%s has ended it, too late for the success here, which stands: %s (%s)",
			s.with, in.Failure.Reason, in.Failure.In)))
	case !end.Agreed && !end.Counted && in.Response != "":
		s.flag(protocol.LateNotice(in.Ref, fmt.Sprintf("%s has responded too late for the failure here, which stands: "+
			"it has the document, so a retry would bring it a second one", s.with)))
	}
	if !end.Agreed {
		s.report(id, in, end.Reason)
	}
}

// report sends an Exception while the firm still waits, and otherwise a notification.
func (s step) report(id ID, in *Instance, reason string) {
	if in.Failed() {
		return
	}
	in.Reported = true
	putClosed(s, kindInstance, id, in)
	out := s.newOutgoing(Notification, []byte(reason))
	out.Failed, out.Answers = id, cmp.Or(in.Ref.ID, "its request")
	if in.Waits {
		out.Kind = Exception
	}
	s.save(reportID(id), out)
}

func reportID(instance ID) ID { return IDOf("failure", string(instance)) }

// repeatException answers a repeated request, since nothing confirms that an Exception has arrived.
func (s step) repeatException(instance ID) {
	out := load[Outgoing](s, kindOutgoing, reportID(instance))
	if out != nil && out.Kind == Exception && out.Done && out.Deadline > s.now() {
		out.Done, out.Next = false, 0
		s.save(reportID(instance), out)
	}
}

package conversation

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// An Envelope describes an action or a signal on its way to the other party.
type Envelope struct {
	Ref
	Type    EventType
	Attempt int
}

// disturbed drops and duplicates mail underneath the manager, which believes that each message was stored once.
type disturbed struct {
	jetstream.JetStream
	ns     subject.Namespace
	copies func(Envelope) int
}

func (d disturbed) Publish(ctx context.Context, to string, data []byte, o ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if _, _, mail := d.ns.ParseMail(to); !mail {
		return d.JetStream.Publish(ctx, to, data, o...)
	}
	for _, element := range machine.Split(data) {
		msg, err := protocol.ParseMessage(element)
		if err != nil {
			return nil, err
		}
		for range d.copies(Envelope{Ref(msg.Ref), EventType(msg.Type), msg.Attempt}) {
			if _, err := d.JetStream.Publish(ctx, to, element, o...); err != nil {
				return nil, err
			}
		}
	}
	return &jetstream.PubAck{}, nil
}

func (m *Manager) prepare(ctx context.Context, out machine.Output) ([]byte, error) {
	if m.config.Sign != nil && out.Subject == m.own.Namespace.Outcome(string(m.own.Party)) {
		var o agreement.Outcome
		err := o.UnmarshalJSON(out.Data)
		if err == nil {
			o, err = m.config.Sign(o)
		}
		if err != nil {
			return nil, err
		}
		return o.MarshalJSON()
	}
	data, err := m.wholeMessage(ctx, out)
	// A restored conversation repeats its response even after its end. If retention has removed that, other mail must go on.
	if errors.Is(err, runner.ErrRemoved) {
		_, envelope, _ := protocol.Attachment(out.Data)
		return envelope, nil
	}
	return data, err
}

// startsConversation selects the only outputs that count against the party's rate.
func (m *Manager) startsConversation(out machine.Output) bool {
	_, _, mail := m.own.Namespace.ParseMail(out.Subject)
	return mail && !protocol.Continues(out.Data)
}

func (m *Manager) createMailbox(ctx context.Context, subject string) error {
	to, _, ok := m.own.Namespace.ParseMail(subject)
	if !ok {
		return rpc.NoService(rpc.Address(m.nc))
	}
	return m.own.EnsureMailbox(ctx, payload.MailboxRequest{Party: to})
}

// logRefusals logs refused mail. It leaves out refused commands, since their callers get the error.
func (m *Manager) logRefusals(ctx context.Context) {
	state, log := m.state(), m.config.Logger
	seen := state.FeedLength(deadletter.Feed)
	for m.runner.Await(ctx, func() bool { return state.FeedLength(deadletter.Feed) > seen }) == nil {
		from := seen
		seen = state.FeedLength(deadletter.Feed)
		// An error loses only log lines: "partner refused" lists everything.
		_ = state.Feed(deadletter.Feed, from, func(position uint64, c machine.Change) bool {
			if r, err := deadletter.Read(c.Entry.Value); err == nil && r.Party != m.own.Party {
				log.Warn("mail is refused, and kept", "from", r.Party, "id", r.ID, "code", r.Code, "reason", r.Message)
			}
			return position < seen
		})
	}
}

// onRefusedOutcome logs why a conversation may time out. The outcome is repeated when its result is overdue, or soon
// if it was refused for a limit or for its signature. By then the party may have another key.
func (m *Manager) onRefusedOutcome(msg *nats.Msg) {
	r, err := deadletter.Read(msg.Data)
	if err != nil || r.Code == agreement.CodeConflict || r.RetryAfter > 0 {
		return
	}
	ours, _ := m.Find(r.ID)
	if len(ours) > 0 {
		m.config.Logger.Warn("the hub has refused an outcome", "id", r.ID, "code", r.Code, "reason", r.Message)
	}
	if (r.Code == agreement.CodeLimit || r.Code == agreement.CodeSignature) && m.runner.IsLeader() {
		m.repeatSoon(ours)
	}
}

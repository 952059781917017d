package conversation

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

// An Envelope describes an action or a signal on its way to the other party.
type Envelope struct {
	Ref
	Type    EventType
	Attempt int
}

// disturbed loses and repeats mail below the manager, which believes that each message was stored once.
type disturbed struct {
	jetstream.JetStream
	ns     subject.Namespace
	copies func(Envelope) int
}

func (d disturbed) Publish(ctx context.Context, to string, data []byte, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	if _, _, mail := d.ns.ParseMail(to); !mail {
		return d.JetStream.Publish(ctx, to, data, opts...)
	}
	for _, element := range machine.Split(data) {
		msg, err := protocol.ParseMessage(element)
		if err != nil {
			return nil, err
		}
		for range d.copies(Envelope{Ref(msg.Ref), EventType(msg.Type), msg.Attempt}) {
			if _, err := d.JetStream.Publish(ctx, to, element, opts...); err != nil {
				return nil, err
			}
		}
	}
	return &jetstream.PubAck{}, nil
}

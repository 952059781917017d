package conversation

import (
	"context"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

// forward has the hub deliver the next mail of a lane, if some of its documents are in the object store only. They then need
// not cross the link again. It returns how many messages are stored, and the relay sends the rest.
func (m *Manager) forward(ctx context.Context, lane []machine.Undelivered) int {
	to, _, mail := m.own.Namespace.ParseMail(lane[0].Subject)
	if !mail || m.config.Disturb != nil {
		return 0
	}
	request, worthwhile := payload.ForwardRequest{To: to}, false
	for _, out := range lane[:min(len(lane), payload.MaxForwarded)] {
		message, stored, err := m.message(ctx, out.Output)
		if err != nil || len(message) > 2*protocol.SlowInlineBytes {
			break
		}
		request.Messages, worthwhile = append(request.Messages, message), worthwhile || stored
	}
	if !worthwhile {
		return 0
	}
	// Without an answer, as from a hub of release 0.1.0, the relay sends the documents itself.
	n, _ := rpc.Forward.Ask(ctx, m.nc, m.own.Namespace.Query(string(m.own.Party), string(rpc.Forward)), request)
	return min(max(n, 0), len(request.Messages))
}

// message returns an output with the document that its command carries. If it lacks one that is in the object store
// instead, stored is true.
func (m *Manager) message(ctx context.Context, out machine.Output) (data []byte, stored bool, err error) {
	at, envelope, attached := protocol.Attachment(out.Data)
	if !attached {
		return out.Data, false, nil
	}
	command, err := m.reader.Input(ctx, at)
	if err != nil || !protocol.HasDocument(command) {
		return envelope, true, err
	}
	data, err = protocol.Prepare(out.Data, func(machine.Position) ([]byte, error) { return command, nil })
	return data, false, err
}

// wholeMessage returns an output as its recipient expects it.
func (m *Manager) wholeMessage(ctx context.Context, out machine.Output) ([]byte, error) {
	data, stored, err := m.message(ctx, out)
	if err != nil || !stored {
		return data, err
	}
	to, _, _ := m.own.Namespace.ParseMail(out.Subject)
	return m.own.Store.Complete(ctx, agreement.Party(to), data)
}

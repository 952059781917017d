package documents

import (
	"context"
	"errors"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// Complete returns a message as its recipient expects it. If it is an action that lacks its inline document, that is added
// from this store. An action whose document is lost stays as it is, so that it holds up no later mail.
func (s Store) Complete(ctx context.Context, to agreement.Party, message []byte) ([]byte, error) {
	m, err := protocol.ParseMessage(message)
	if err != nil || !m.Inlines() || protocol.HasDocument(message) {
		return message, err
	}
	name, _ := m.Document().Stored()
	body, err := s.get(ctx, Outgoing(to, string(name)), false, protocol.InlineBytes)
	if errors.Is(err, ErrMissing) || errors.Is(err, ErrDamaged) || errors.Is(err, ErrTooLarge) {
		return message, nil
	} else if err != nil {
		return nil, err
	}
	return protocol.Embed(message, body), nil
}

package conversation

import (
	"bytes"
	"context"
	"math"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// sealReason puts a fixed reason in the place of a command's own, if the conversation is sealed.
func (m *Manager) sealReason(ctx context.Context, c *protocol.Conversation, command *protocol.Command) error {
	if !c.Terms.Sealed() || command.Reason == "" {
		return nil
	}
	pair, err := m.sealer.Known(ctx, c.Other())
	if err == nil {
		command.SealedReason, err = m.sealer.Seal(pair, []byte(command.Clipped().Reason))
	}
	command.Reason = protocol.FixedReason(m.own.Party)
	return err
}

// latest is later than every event of a timeline.
const latest = math.MaxInt

// reveal puts into a text the real reasons that were in force at an event. Without the key, the fixed ones stay.
func (l *Ledger) reveal(c *protocol.Conversation, s string, event int) string {
	if len(c.Reasons) == 0 {
		return s
	}
	var replacements []string
	for _, by := range []agreement.Party{c.Self, c.Other()} {
		var sealed []byte
		for _, r := range c.Reasons {
			if r.Mine == (by == c.Self) && (sealed == nil || r.Event <= event) {
				sealed = r.Text
			}
		}
		if fixed := protocol.FixedReason(by); strings.Contains(s, fixed) {
			if reason, err := l.sealer.Open(c.Other(), bytes.Clone(sealed)); err == nil {
				replacements = append(replacements, fixed, text.Clip(text.Sanitize(string(reason)), agreement.MaxReasonBytes))
			}
		}
	}
	return strings.NewReplacer(replacements...).Replace(s)
}

// revealNotice is reveal for a notice's detail.
func (l *Ledger) revealNotice(n *Notice) {
	if strings.Contains(n.Detail, protocol.FixedReason(n.With)) || strings.Contains(n.Detail, protocol.FixedReason(l.own.Party)) {
		if c, err := l.load(n.Ref); err == nil {
			n.Detail = l.reveal(c, n.Detail, latest)
		}
	}
}

package decide

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A submitted is an outcome with all that follows from its bytes alone.
type submitted struct {
	agreement.Outcome
	sender agreement.Party
	key    agreement.Key
	at     machine.Position
	// signer has made its signature, unless that is absent or signatureErr is set.
	signer       keys.Public
	signatureErr error
}

// Parse implements [machine.Parser], for outcomes.
func (m Machine) Parse(in machine.Input) machine.Step {
	name, isOutcome := strings.CutPrefix(in.Subject, m.Namespace.Outcome(""))
	if !isOutcome && in.Subject == m.Namespace.Trust() {
		name, in.Data, isOutcome = payload.UnwrapOutcome(in.Data)
	}
	if !isOutcome {
		return nil
	}
	o, err := parseOutcome(name, in)
	return func(tx *machine.Tx) {
		refusal := err
		if refusal == nil {
			refusal = m.submit(tx, o)
		}
		if refusal != nil {
			m.refuse(tx, o.at, o.sender, refusal)
		}
	}
}

func parseOutcome(name string, in machine.Input) (o *submitted, err error) {
	o = &submitted{at: in.Position}
	if o.sender, err = parseSender(name); err != nil {
		return o, err
	}
	if err := o.UnmarshalJSON(in.Data); err != nil {
		return o, err
	}
	o.Traceparent = cmp.Or(o.Traceparent, in.Trace)
	if o.Outcome, err = o.Canonical(o.sender); err != nil {
		return o, err
	}
	o.key = o.Terms().Key()
	if o.Signature != "" {
		o.signer, o.signatureErr = keys.Verify(o.Signature, agreement.Statement(o.key, o.sender, o.Outcome.Outcome, o.Digest))
	}
	return o, nil
}

func parseSender(name string) (agreement.Party, error) {
	sender, err := agreement.ParseParty(name)
	if err != nil {
		return agreement.Party(name), fmt.Errorf("the subject must end in the sender's name: %w", err)
	}
	return sender, nil
}

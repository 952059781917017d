package protocol

import "fmt"

// onDelayed reports to the sender, once for each attempt, why its document cannot be read yet. That decides nothing.
func (s *step) onDelayed(c Command) {
	if !s.checking() || c.About != s.In.Digest || !s.In.OwesDelay() {
		return
	}
	s.In.Delayed, s.In.Delay, s.changed = s.In.Attempt, c.Reason, true
	s.sendSignal(Delay, s.In.Digest, s.In.Attempt, c.Reason)
}

// OwesDelay reports whether no delay has been sent for the latest attempt.
func (in *Incoming) OwesDelay() bool { return in.Delayed < in.Attempt }

// withDelay adds to the reason of a timeout why a document has had no answer, if that is known.
func (c *Conversation) withDelay(reason string) string {
	switch {
	case c.Out.Signal == "" && c.Out.Delay != "":
		return fmt.Sprintf("%s: %s reports that %s", reason, c.Other(), c.Out.Delay)
	case c.In.Signal == "" && c.In.Delay != "":
		return fmt.Sprintf("%s: %s", reason, c.In.Delay)
	}
	return reason
}

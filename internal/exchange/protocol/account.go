package protocol

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
)

// Account says why a conversation's agreement was refused, and is empty for any other agreement.
// The party that said failure is often not the one that caused it: a sender says so when its document is rejected.
func Account(s agreement.Status) string {
	if _, _, _, ok := ParseScope(s.Terms); !ok || s.Reason != agreement.Refused {
		return ""
	}
	for _, party := range s.Parties {
		if o := s.Outcomes[party]; o.Outcome == agreement.Failure {
			return account(party, o.Reason, s.Parties)
		}
	}
	return ""
}

func account(speaker agreement.Party, reason string, parties []agreement.Party) string {
	// An application outcome may only pass on the result of the communication sync, with its speaker.
	if rest, passedOn := strings.CutPrefix(reason, communicationFailed); passedOn {
		reason = rest
		for _, party := range parties {
			if own, ok := strings.CutPrefix(rest, string(party)+": "); ok && party == speaker {
				reason = own
			} else if ok && isVerdict(own) {
				reason = fmt.Sprintf("%s %s", party, own)
			}
		}
	}
	switch {
	case reason == "":
		return fmt.Sprintf("%s said failure", speaker)
	case isVerdict(reason):
		return fmt.Sprintf("%s %s", speaker, reason)
	}
	return fmt.Sprintf("%s (reported by %s)", reason, speaker)
}

// isVerdict knows the reasons in which a party tells of its own act.
func isVerdict(reason string) bool {
	return strings.HasPrefix(reason, "rejected the ") || strings.HasPrefix(reason, "refused the ")
}

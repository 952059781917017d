package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Explain says in one line why a result is failure. For a success it is empty.
func Explain(r agreement.Result) string {
	switch r.Reason {
	case agreement.Agreed:
		return ""
	case agreement.Timeout:
		return "timeout: no outcome from " + text.Join(r.Missing, ", ")
	case agreement.DigestMismatch:
		return "digest-mismatch: the parties did not mean the same bytes"
	case agreement.Refused:
	}
	for _, party := range r.Parties {
		if o := r.Outcomes[party]; o.Outcome == agreement.Failure && o.Reason != "" {
			return clipReason(fmt.Sprintf("%s: %s", party, o.Reason))
		} else if o.Outcome == agreement.Failure {
			return fmt.Sprintf("%s said failure", party)
		}
	}
	return string(r.Reason)
}

// ExplainRefusal says why a conversation's agreement ended as refused, and is empty for any other agreement. The party
// that submitted failure often did not cause it: a sender submits failure when its document is rejected.
func ExplainRefusal(s agreement.Status) string {
	if _, _, _, ok := ParseScope(s.Terms); !ok || s.Reason != agreement.Refused {
		return ""
	}
	for _, party := range s.Parties {
		if o := s.Outcomes[party]; o.Outcome == agreement.Failure {
			return attribute(party, o.Reason, s.Parties)
		}
	}
	return ""
}

func attribute(submitter agreement.Party, reason string, parties []agreement.Party) string {
	// An application outcome may just quote the communication result, which names the party that failed there.
	if rest, quoted := strings.CutPrefix(reason, communicationFailed); quoted {
		reason = rest
		for _, party := range parties {
			if own, ok := strings.CutPrefix(rest, string(party)+": "); ok && party == submitter {
				reason = own
			} else if ok && isVerdict(own) {
				reason = fmt.Sprintf("%s %s", party, own)
			}
		}
	}
	switch {
	case reason == "":
		return fmt.Sprintf("%s said failure", submitter)
	case isVerdict(reason):
		return fmt.Sprintf("%s %s", submitter, reason)
	}
	return fmt.Sprintf("%s (reported by %s)", reason, submitter)
}

// isVerdict reports whether a reason describes the party's own rejection, refusal or withdrawal.
func isVerdict(reason string) bool {
	return strings.HasPrefix(reason, "rejected the ") || strings.HasPrefix(reason, "refused the ") ||
		strings.HasPrefix(reason, "withdrew the ")
}

// Differences names the terms in which agreements with one id differ. The two syncs of a conversation are separate by
// design, so their scopes count as equal.
func Differences(list []agreement.Status) (fields []string) {
	for _, field := range []struct {
		name    string
		differs func(a, b agreement.Terms) bool
	}{
		{"parties", func(a, b agreement.Terms) bool { return !slices.Equal(a.Parties, b.Parties) }},
		{"scope", func(a, b agreement.Terms) bool { return withoutSync(a.Scope) != withoutSync(b.Scope) }},
		{"rule", func(a, b agreement.Terms) bool { return a.Rule != b.Rule }},
		{"deadline", func(a, b agreement.Terms) bool { return a.Rule == b.Rule && !a.Fixed.Deadline.Equal(b.Fixed.Deadline) }},
		{"digest", func(a, b agreement.Terms) bool { return a.Rule == b.Rule && a.Fixed.Digest != b.Fixed.Digest }},
	} {
		if slices.ContainsFunc(list, func(s agreement.Status) bool { return field.differs(s.Terms, list[0].Terms) }) {
			fields = append(fields, field.name)
		}
	}
	return fields
}

func withoutSync(scope string) string {
	if subject.IsConversation(scope) {
		return scope[:strings.LastIndexByte(scope, '/')]
	}
	return scope
}

package agreement

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A WatchOption selects results from a feed. Do not go by the id alone: anyone can use the same id under other terms.
type WatchOption func(*filter) error

type filter struct {
	topic   Party
	parties []Party
	rule    Rule
	final   bool
}

// WithParties keeps the results of exactly these parties.
func WithParties(parties ...Party) WatchOption {
	return func(f *filter) (err error) {
		f.parties, err = parseParties(parties)
		return err
	}
}

// EveryRule, for [WithRule], keeps results under every rule. The reader must then check each result's rule.
const EveryRule Rule = "*"

// WithRule keeps the results under this rule. Without one, a listener is shown rule all only:
// under another rule, a success does not mean that every named party has agreed.
func WithRule(rule Rule) WatchOption {
	return func(f *filter) (err error) {
		f.rule = rule
		if rule != "" && rule != EveryRule {
			f.rule, err = parseRule(rule, nil)
		}
		return err
	}
}

// FinalOnly keeps the results on which an application acts: see [Terms.Final].
func FinalOnly() WatchOption {
	return func(f *filter) error {
		f.final = true
		return nil
	}
}

// Final reports whether applications act on the result of these terms. It is false only for the communication sync of a
// conversation in mode full, since the application sync follows under the same id, and may still fail.
func (t Terms) Final() bool {
	parts := strings.Split(t.Scope, "/") // pip/<code>/<initiator>/<mode>/<sync>
	if len(parts) != 5 || len(t.Parties) != 2 || t.Rule != All && t.Rule != "" {
		return true
	}
	conversation := subject.IsConversation(t.Scope) && slices.Contains(t.Parties, Party(parts[2]))
	return !conversation || parts[3] != "full" || parts[4] != "communication"
}

// FromTopic reads a topic's feed instead of the client's own. The operator decides who may read a topic.
func FromTopic(topic Party) WatchOption {
	return func(f *filter) (err error) {
		if topic != "" {
			f.topic, err = ParseParty(string(topic))
		}
		return err
	}
}

func newFilter(options []WatchOption) (f filter, err error) {
	for _, option := range options {
		if err := option(&f); err != nil {
			return f, &rpc.Error{Message: err.Error(), Final: true, Code: string(CodeInvalid)}
		}
	}
	return f, nil
}

func (f filter) keeps(reader Party, t Terms) bool {
	switch {
	case f.final && !t.Final(), f.parties != nil && !slices.Equal(f.parties, t.Parties):
		return false
	case f.rule != "":
		return t.Rule == f.rule || f.rule == EveryRule
	}
	return t.Rule == All || slices.Contains(t.Parties, reader)
}

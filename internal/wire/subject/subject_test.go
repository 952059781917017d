package subject_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/wire/subject"
)

// Other clients, brokers' permissions and stored streams all depend on these names.
func TestNamesNeverChange(t *testing.T) {
	var n subject.Namespace
	for want, got := range map[string]string{
		"syn.outcome.a": n.Outcome("a"), "syn.result.a": n.Result("a"), "syn.refused.a": n.Refused("a"),
		"syn.bookmark.a": n.Bookmark("a"), "syn.pattern.a": n.Pattern("a"), "syn.reinstate.a": n.Reinstate("a"),
		"syn.trust": n.Trust(), "syn.consumer.s.c": n.Consumer("s", "c"), "syn.query.a.feed": n.Query("a", "feed"),
		"syn.operator.list": n.Operator("list"), "syn.mail.a.HUB": n.Mail("a", subject.Hub), "syn.link.a.b": n.Link("a", "b"),
		"syn.event.a": n.Event("a"), "syn_documents_a": n.Documents("a"), "eu.outcome.a": subject.Namespace("eu").Outcome("a"),

		"{syn_hub [syn.outcome.> syn.bookmark.* syn.reinstate.* syn.pattern.* syn.trust] 3 0}": fmt.Sprint(n.HubQueue(3)),
		"{syn_party_a [syn.mail.a.*] 3 0}":              fmt.Sprint(n.PartyQueue("a", 3)),
		"{syn_engine_a [syn.event.a syn.link.a.*] 3 0}": fmt.Sprint(n.EngineQueue("a", 3)),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANamespaceCannotReachIntoAnother(t *testing.T) {
	for name, valid := range map[string]bool{
		"": true, "a": true, "0-a": true, strings.Repeat("a", 32): true, strings.Repeat("a", 33): false,
		"-a": false, "a_b": false, "a.b": false, "*": false, ">": false, "A": false, "a\n": false,
	} {
		if _, err := subject.ParseNamespace(name); (err == nil) != valid {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestASenderIsReadOnlyFromASubjectOfTheRightKindAndNamespace(t *testing.T) {
	n := subject.Namespace("eu")
	for s, want := range map[string][2]string{
		"eu.mail.a.b": {"a b", ""}, "eu.link.a.b": {"", "a b"}, "syn.mail.a.b": {}, "eu2.link.a.b": {}, "eu.mail.a": {}, "": {},
	} {
		var got [2]string
		for i, parse := range []func(string) (string, string, bool){n.ParseMail, n.ParseLink} {
			if to, from, ok := parse(s); ok {
				got[i] = to + " " + from
			}
		}
		if got != want {
			t.Errorf("%q is mail and link %q, want %q", s, got, want)
		}
	}
}

func TestConversationsReserveTheirPrefixOfScopes(t *testing.T) {
	for scope, want := range map[string]bool{"pip/3A4/a/full/application": true, "pip/": true, "pip": false, "pipe/a": false} {
		if subject.IsConversation(scope) != want {
			t.Errorf("%q: want %v", scope, want)
		}
	}
}

package protocol

import (
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Differences names the terms in which agreements differ.
// The syncs of one conversation are meant to be separate, and count as one.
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

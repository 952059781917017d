package cli

import (
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
)

// A TokenView is what both programs print of a named token. Only the command that makes it knows the token itself.
type TokenView struct {
	Member  agreement.Party `json:"member"`
	Name    string          `json:"name"`
	Role    keys.Role       `json:"role,omitempty"`
	Added   time.Time       `json:"added,omitzero"`
	Token   string          `json:"token,omitempty"`
	Revoked bool            `json:"revoked,omitzero"`
}

// ViewTokens returns the views of a member's tokens.
func ViewTokens(member agreement.Party, tokens []payload.Token) (views []TokenView) {
	for _, t := range tokens {
		views = append(views, TokenView{Member: member, Name: t.Name, Role: t.Role, Added: t.Added})
	}
	return views
}

// ParseTokenName checks a token's name, which has the form of a party's.
func ParseTokenName(arg string) (string, error) {
	name, err := agreement.ParseParty(arg)
	if err != nil {
		return "", ExitUsage.With(err)
	}
	return string(name), nil
}

// ParseRole checks the value of --role.
func ParseRole(arg string, choices ...keys.Role) (keys.Role, error) {
	if !slices.Contains(choices, keys.Role(arg)) {
		return "", Usagef("--role %.40q: use %s", arg, text.Join(choices, " or "))
	}
	return keys.Role(arg), nil
}

// PrintNewToken prints the token alone on stdout, so that a script can take it.
func PrintNewToken(cmd *cobra.Command, v TokenView) error {
	cmd.PrintErrf("Give this token to %s. It is shown only now.\n", v.Name)
	return Print(cmd, v, "%s\n", v.Token)
}

// PrintRevokedToken confirms a revocation.
func PrintRevokedToken(cmd *cobra.Command, member agreement.Party, name string) error {
	return Print(cmd, TokenView{Member: member, Name: name, Revoked: true}, "token %s of %s: revoked\n", name, member)
}

// PrintTokens lists tokens.
func PrintTokens(cmd *cobra.Command, views []TokenView) error {
	row := func(v TokenView) []string { return []string{v.Name, string(v.Role), string(v.Member), Time(v.Added)} }
	return NewListing(cmd, row, "NAME", "ROLE", "OF", "ADDED").Print(views)
}

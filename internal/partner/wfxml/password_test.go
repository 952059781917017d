package wfxml

import (
	"context"
	"strings"
	"testing"
)

func TestOnlyThePasswordOfAHashPassesAndOnlyItsFirstUseIsHashed(t *testing.T) {
	longest := strings.Repeat("x", maxPasswordBytes)
	hash := must(HashPassword(longest))
	p := newPasswords(map[string]string{"portal": hash, "other": must(HashPassword("other"))})
	if !p.verify(t.Context(), "portal", longest) {
		t.Fatal("the password is refused")
	}
	wrong := [][2]string{{"portal", hash}, {"portal", ""}, {"portal", longest + "x"}, {"other", longest}, {"nobody", ""}}
	for _, c := range wrong {
		if p.verify(t.Context(), c[0], c[1]) {
			t.Errorf("%s passes with %q", c[0], c[1])
		}
	}
	// Nothing can be hashed from here on.
	must(0, p.hashing.Acquire(t.Context(), 1))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if !p.verify(ended, "portal", longest) || p.verify(ended, "other", "other") {
		t.Error("only a password that has passed before should do without bcrypt")
	}
	for _, password := range []string{"", "a\nb", longest + "x"} {
		if _, err := HashPassword(password); err == nil {
			t.Errorf("%q has a hash", password)
		}
	}
}

package keys_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"

	"github.com/synservice/synservice/internal/wire/keys"
)

func buyerFile() keys.File {
	connect := keys.New()
	return keys.File{
		Name: "buyer", Kind: "party", Server: "tls://hub.example:4222", Namespace: "eu",
		Connect: connect, Signing: connect.Signing(),
		Earlier: []keys.Public{keys.New().Public(), keys.New().Public()},
		Pins:    keys.Pins{Hub: keys.New().Public(), CA: []byte("certificate")},
	}
}

func TestAFileSurvivesWhatMailProgramsDoToIt(t *testing.T) {
	file := buyerFile()
	text := string(must(file.Encode()))
	for _, data := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n")} {
		// Secrets print as their public keys.
		if got, err := keys.ParseFile([]byte(data)); err != nil || fmt.Sprint(got) != fmt.Sprint(file) {
			t.Errorf("got %v, %v; want %v", got, err, file)
		}
	}
}

func TestAFileHasItsTokenAndLeavesOutEmptyFields(t *testing.T) {
	file := buyerFile()
	file.Earlier = nil
	text := string(must(file.Encode()))
	if !strings.Contains(text, "\ntoken: "+file.Connect.Token()+"\n") || strings.Contains(text, "earlier-keys") {
		t.Errorf("got\n%s", text)
	}
}

func TestNATSClientsReadTheFile(t *testing.T) {
	file := buyerFile()
	data := must(file.Encode())
	claims := must(jwt.DecodeUserClaims(must(jwt.ParseDecoratedJWT(data))))
	public := must(must(jwt.ParseDecoratedUserNKey(data)).PublicKey())
	if claims.Name != "buyer" || claims.Subject != public || keys.Public(public) != file.Connect.Public() {
		t.Errorf("NATS reads %s with the key %s", claims, public)
	}
}

func TestADamagedFileIsRefusedWithoutShowingASecret(t *testing.T) {
	file := buyerFile()
	text := string(must(file.Encode()))
	for _, c := range []struct{ pattern, replacement, want string }{
		{"synservice: 1", "synservice: 2", "newer release"},
		{"synservice: 1", "", keys.ErrForeign.Error()},
		{"BEGIN USER NKEY SEED", "", "damaged"},
		{"(signing-seed: .*).", "$1", "damaged"},
		{"hub-key: .", "hub-key: ", "damaged"},
		{"END CERTIFICATE", "", "damaged"},
		{"Keep", "\xff", "UTF-8"},
	} {
		_, err := keys.ParseFile([]byte(regexp.MustCompile(c.pattern).ReplaceAllString(text, c.replacement)))
		message := fmt.Sprint(err)
		if !strings.Contains(message, c.want) || errors.Is(err, keys.ErrForeign) != (c.want == keys.ErrForeign.Error()) {
			t.Errorf("%s: got %v, want %q", c.pattern, err, c.want)
		}
		if strings.Contains(message, file.Connect.Seed()[:20]) || strings.Contains(message, file.Signing.Seed()[:20]) {
			t.Errorf("%s: the error shows a private key", c.pattern)
		}
	}
}

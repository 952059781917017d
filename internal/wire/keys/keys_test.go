package keys_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nkeys"

	"github.com/synservice/synservice/internal/wire/keys"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func fromHex(seed string) *keys.Secret {
	return must(keys.Parse(string(must(nkeys.EncodeSeed(nkeys.PrefixByteUser, must(hex.DecodeString(seed)))))))
}

const fixedSeed = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60"

// The values were computed apart from this code, in Python. A change would lock out every existing credentials file.
func TestDerivedSecretsNeverChange(t *testing.T) {
	key := fromHex(fixedSeed)
	if got := key.Token(); got != "syn_3d3656b552868bc709754ec64410c58e50ac610c2f86aff8e1aff6a864df3e04" {
		t.Errorf("the token is %s", got)
	}
	want := fromHex("e79ed178a491cfc9241f2e869d02f58eba6c1d0b0dd8bbf4119cf2d36e27deff")
	if got := key.Signing(); got.Seed() != want.Seed() {
		t.Errorf("the signing key is %s, want %s", got, want)
	}
	if got := keys.HashToken("syn_a"); got != "adbec39020be1f847df37e31c2e1d7e8afdc5390ddbf535008f305bae2a4f9bb" {
		t.Errorf("the hash is %s", got)
	}
}

func TestKeysAreThoseOfNATS(t *testing.T) {
	key := keys.New()
	theirs := must(nkeys.FromSeed([]byte(key.Seed())))
	if public := must(theirs.PublicKey()); must(keys.ParsePublic(public)) != key.Public() {
		t.Errorf("NATS reads the key as %s, and we as %s", public, key.Public())
	}
	if err := theirs.Verify([]byte("nonce"), must(key.SignNonce([]byte("nonce")))); err != nil {
		t.Error(err)
	}
	if keys.New().Public() == key.Public() {
		t.Error("two new keys are the same")
	}
}

func TestOnlyWholeUserKeysAreParsed(t *testing.T) {
	key, account := keys.New(), must(nkeys.CreateAccount())
	public := string(key.Public())
	ofSize := func(n int) string { return string(must(nkeys.Encode(nkeys.PrefixByteUser, make([]byte, n)))) }
	for _, s := range []string{"", public[:55], public + "AA", key.Seed(), must(account.PublicKey()), ofSize(31), ofSize(33)} {
		if _, err := keys.ParsePublic(s); err == nil {
			t.Errorf("%q passes for a public key", s)
		}
	}
	for _, s := range []string{"", key.Seed()[:57], public, string(must(account.Seed()))} {
		if _, err := keys.Parse(s); err == nil {
			t.Errorf("%q passes for a private key", s)
		}
	}
}

func TestNoWayOfPrintingShowsAPrivateKey(t *testing.T) {
	key := fromHex(fixedSeed)
	if key.String() != string(key.Public()) {
		t.Errorf("it prints as %s", key)
	}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d"} {
		printed := fmt.Sprintf(verb, []any{key, *key, keys.File{Connect: key}})
		for _, secret := range []string{key.Seed(), fixedSeed, "157 97 177", "0x9d, 0x61"} {
			if strings.Contains(printed, secret) {
				t.Errorf("%s shows %s", verb, printed)
			}
		}
	}
}

func TestANonceIsVerifiedOnlyWithItsOwnKeyAndNeverWhenEmpty(t *testing.T) {
	key := keys.New()
	for _, c := range []struct {
		public        keys.Public
		nonce, signed string
		want          bool
	}{
		{key.Public(), "n", "n", true}, {key.Public(), "n", "m", false}, {key.Public(), "", "", false},
		{keys.New().Public(), "n", "n", false}, {"damaged", "n", "n", false},
	} {
		if got := c.public.VerifyNonce([]byte(c.nonce), must(key.SignNonce([]byte(c.signed)))); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

// signByHand makes a detached JWS without the library, so that the header can be anything.
func signByHand(header, payload string) string {
	encode := base64.RawURLEncoding.EncodeToString
	private := ed25519.NewKeyFromSeed(must(hex.DecodeString(fixedSeed)))
	protected := encode([]byte(header))
	return protected + ".." + encode(ed25519.Sign(private, []byte(protected+"."+encode([]byte(payload)))))
}

func TestASignatureIsADetachedJWSThatNamesItsKey(t *testing.T) {
	key := fromHex(fixedSeed)
	signature := must(key.Sign([]byte("pay 100")))
	if want := signByHand(fmt.Sprintf(`{"alg":"EdDSA","kid":%q}`, key), "pay 100"); signature != want {
		t.Errorf("got %s, want %s", signature, want)
	}
	if signer, err := keys.Verify(signature, []byte("pay 100")); err != nil || signer != key.Public() {
		t.Errorf("the signer is %s, %v", signer, err)
	}
}

func TestAWrongSignatureNamesNoSigner(t *testing.T) {
	key := fromHex(fixedSeed)
	good := must(key.Sign([]byte("pay 100")))
	last := len(good) - 1
	for _, c := range []struct{ name, signature, want string }{
		{"another payload", must(key.Sign([]byte("pay 900"))), "does not match"},
		{"another's kid", signByHand(fmt.Sprintf(`{"alg":"EdDSA","kid":%q}`, keys.New()), "pay 100"), "does not match"},
		{"no kid", signByHand(`{"alg":"EdDSA"}`, "pay 100"), "kid"},
		{"another algorithm", signByHand(fmt.Sprintf(`{"alg":"none","kid":%q}`, key), "pay 100"), "damaged"},
		{"spare bits", good[:last] + string(good[last]+1), "damaged"},
		{"an attached payload", strings.Replace(good, "..", ".cGF5IDEwMA.", 1), "detached"},
		{"a line end", good + "\n", "detached"},
		{"nothing", "", "detached"},
	} {
		signer, err := keys.Verify(c.signature, []byte("pay 100"))
		if signer != "" || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q, %v; want an error with %q", c.name, signer, err, c.want)
		}
	}
}

func TestASignatureMayReachItsLimitOfSize(t *testing.T) {
	longest := "a.." + strings.Repeat("b", keys.MaxSignatureBytes-3)
	if !keys.WellFormed(longest) || keys.WellFormed(longest+"b") {
		t.Errorf("the limit is not %d bytes", keys.MaxSignatureBytes)
	}
}

func TestAPublicKeyHasOneSpelling(t *testing.T) {
	if _, err := keys.ParsePublic(string(keys.New().Public()) + "A"); err == nil {
		t.Error("a key with a further character was accepted")
	}
}

package seal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"filippo.io/age"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newSealer(t testing.TB, party agreement.Party) *Sealer {
	s := New(endpoint.Endpoint{Party: party}, Keyring(t.TempDir()))
	must(s.generate(true))
	return s
}

func pairOf(from, to *Sealer) Pair { return Pair{to.own.Party, must(from.Own())[0], must(to.Own())[0]} }

func TestBothPartiesOpenTextsOfEverySize(t *testing.T) {
	buyer, seller := newSealer(t, "buyer"), newSealer(t, "seller")
	for _, size := range []int{0, 1, 64<<10 - 1, 64 << 10, 64<<10 + 1, 1 << 20, pip.MaxDocumentBytes} {
		plain := make([]byte, size)
		must(rand.Read(plain))
		sealed := must(buyer.Seal(pairOf(buyer, seller), plain))
		if len(sealed) > protocol.MaxStoredBytes {
			t.Errorf("%d bytes are %d once sealed, which is more than the hub stores", size, len(sealed))
		}
		if !bytes.Equal(must(seller.Open("buyer", bytes.Clone(sealed))), plain) ||
			!bytes.Equal(must(buyer.Open("seller", sealed)), plain) {
			t.Errorf("%d bytes have changed", size)
		}
	}
}

func TestAThirdPartyCanNeitherOpenSealedBytesNorPassThemOffAsItsOwn(t *testing.T) {
	buyer, seller, rival := newSealer(t, "buyer"), newSealer(t, "seller"), newSealer(t, "rival")
	sealed := must(buyer.Seal(pairOf(buyer, seller), []byte("price")))
	must(seller.Open("buyer", bytes.Clone(sealed))) // the seller remembers the passphrase from now on
	if _, err := rival.Open("buyer", bytes.Clone(sealed)); !errors.Is(err, ErrNoKey) {
		t.Errorf("the rival gets %v", err)
	}
	if _, err := seller.Open("rival", sealed); !errors.Is(err, ErrInvalid) {
		t.Errorf("as the rival's, the seller gets %v", err)
	}
}

func TestSealedBytesThatAreChangedOrCutShortDoNotOpen(t *testing.T) {
	buyer, seller := newSealer(t, "buyer"), newSealer(t, "seller")
	sealed := must(buyer.Seal(pairOf(buyer, seller), []byte("price")))
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		for _, damaged := range [][]byte{changed, bytes.Clone(sealed[:i])} {
			if text, err := seller.Open("buyer", damaged); !errors.Is(err, ErrInvalid) && !errors.Is(err, ErrNoKey) {
				t.Fatalf("damage at byte %d gives %q, %v", i, text, err)
			}
		}
	}
}

func TestAnEarlierIdentityOpensItsDocuments(t *testing.T) {
	buyer, seller := newSealer(t, "buyer"), newSealer(t, "seller")
	old := pairOf(buyer, seller)
	if keys := must(seller.generate(false)); len(keys) != 2 || keys[1] != old.Theirs {
		t.Fatalf("the keys are %v", keys)
	}
	if text := must(seller.Open("buyer", must(buyer.Seal(old, []byte("price"))))); string(text) != "price" {
		t.Errorf("got %q", text)
	}
}

// This follows docs/protocol.md, and uses nothing but age.
func TestSealedBytesAreTwoOrdinaryAgeFiles(t *testing.T) {
	buyer, seller := newSealer(t, "buyer"), newSealer(t, "seller")
	sealed := must(seller.Seal(pairOf(seller, buyer), []byte("price")))
	file := must(os.ReadFile(filepath.Join(string(buyer.Keyring), "identities.txt")))
	identities := must(age.ParseIdentities(bytes.NewReader(file)))
	end := 2 + binary.BigEndian.Uint16(sealed)
	words := strings.Split(string(must(io.ReadAll(must(age.Decrypt(bytes.NewReader(sealed[2:end]), identities...))))), " ")
	text := must(io.ReadAll(must(age.Decrypt(bytes.NewReader(sealed[end:]), must(age.NewScryptIdentity(words[2]))))))
	if words[0] != "buyer" || words[1] != "seller" || string(text) != "price" {
		t.Errorf("got %q for %q", text, words[:2])
	}
}

func TestProgramsThatStartTogetherMakeOneKey(t *testing.T) {
	ring := Keyring(filepath.Join(t.TempDir(), "buyer.seal"))
	var programs sync.WaitGroup
	for range 8 {
		programs.Go(func() { must(ring.generate(true)) })
	}
	programs.Wait()
	if keys := must(ring.Own()); len(keys) != 1 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestAFingerprintNeverChangesAndMayBeGroupedInAnyWay(t *testing.T) {
	const key, want = Key("abc"), "XJ4B-NP4P-AHH6-UQKB-IDPF"
	if key.Fingerprint() != want || !key.HasFingerprint("xj4bnp4pah h6uqkbidpf") || key.HasFingerprint(want[:19]) {
		t.Errorf("got %s", key.Fingerprint())
	}
}

// BenchmarkDocument is what a document of 5 KB costs, and what it would cost if each were encrypted to both keys.
func BenchmarkDocument(b *testing.B) {
	buyer, seller, plain := newSealer(b, "buyer"), newSealer(b, "seller"), make([]byte, 5000)
	pair := pairOf(buyer, seller)
	b.Run("sealed", func(b *testing.B) {
		for b.Loop() {
			must(seller.Open("buyer", must(buyer.Seal(pair, plain))))
		}
	})
	theirs, own := must(age.ParseX25519Recipient(string(pair.Theirs))), must(age.ParseX25519Recipient(string(pair.Own)))
	identities, _, _ := seller.identities()
	b.Run("X25519", func(b *testing.B) {
		for b.Loop() {
			must(io.Copy(io.Discard, must(age.Decrypt(bytes.NewReader(must(encrypt(nil, plain, theirs, own))), identities...))))
		}
	})
}

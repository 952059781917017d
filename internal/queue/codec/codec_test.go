package codec_test

import (
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

type order struct {
	ID string `cbor:"1,keyasint"`
}

type laterOrder struct {
	ID    string `cbor:"1,keyasint"`
	Count int    `cbor:"2,keyasint,omitempty"`
}

func TestTheStoredFormIsAVersionByteAndCBOR(t *testing.T) {
	first := codec.Encode(&order{"a"})
	codec.Encode(&order{"b"}) // must not overwrite the first through the shared buffer
	if got := hex.EncodeToString(first); got != "01"+"a1016161" {
		t.Errorf("stored as %s", got)
	}
}

func TestAFieldCanBeAddedWithoutANewVersion(t *testing.T) {
	if got, err := codec.Decode[laterOrder](codec.Encode(&order{"a"})); err != nil || *got != (laterOrder{"a", 0}) {
		t.Errorf("an old value reads as %v, %v", got, err)
	}
	if got, err := codec.Decode[order](codec.Encode(&laterOrder{"a", 2})); err != nil || *got != (order{"a"}) {
		t.Errorf("a new value reads as %v, %v", got, err)
	}
}

func TestANewerVersionIsToldApartFromDamage(t *testing.T) {
	for data, want := range map[string]error{
		"\x01\xa1\x01\x61a":  nil,
		"\x02\xa1\x01\x61a":  machine.ErrNewer,
		"":                   machine.ErrDamaged,
		"\x01":               machine.ErrDamaged,
		"\x01\xa1\x01\x61":   machine.ErrDamaged,
		"\x01\xa1\x01\x61ab": machine.ErrDamaged,
		"\x01\xa1\x01\x07":   machine.ErrDamaged,
	} {
		// Callers fill in the value before they look at the error, so it must never be nil.
		if v, err := codec.Decode[order]([]byte(data)); !errors.Is(err, want) || v == nil {
			t.Errorf("%q: got %v, %v; want %v", data, v, err, want)
		}
	}
}

func TestTimeKeepsNanosecondsAndZeroMeansNone(t *testing.T) {
	if codec.At(time.Time{}) != 0 || !codec.Time(0).Time().IsZero() {
		t.Error("the zero time is not stored as 0")
	}
	at := codec.At(time.Date(1970, 1, 1, 1, 0, 1, 2, time.FixedZone("", 3600)))
	if at != 1_000_000_002 {
		t.Errorf("stored as %d", at)
	}
	if got := at.Add(time.Hour).Time().Format(time.RFC3339Nano); got != "1970-01-01T01:00:01.000000002Z" {
		t.Errorf("an hour later is %s", got)
	}
}

package protocol

import (
	"encoding/hex"
	"slices"
	"testing"
)

func TestATimelineKeepsItsStoredForm(t *testing.T) {
	timeline := Timeline{{At: 300, Type: Ack, Mine: true, Attempt: 2}, {At: 301, Type: EventResult, Sync: "s", Value: "v", Reason: "é"}}
	data, err := timeline.MarshalBinary()
	if got := hex.EncodeToString(data); err != nil || got != "ac02050361636b000000"+"010006726573756c740173017602c3a9" {
		t.Fatalf("stored as %s, %v", got, err)
	}
	for end := range len(data) + 1 {
		var read Timeline
		events, whole := map[int]int{0: 0, 10: 1, len(data): 2}[end]
		if err := read.UnmarshalBinary(data[:end]); (err == nil) != whole || whole && !slices.Equal(read, timeline[:events]) {
			t.Errorf("the first %d bytes are read as %v, %v", end, read, err)
		}
	}
}

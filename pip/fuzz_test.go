package pip

import (
	"encoding/json"
	"strings"
	"testing"
)

// FuzzCheck checks that any bytes get a verdict from any PIP, the same from Review, and that accepted JSON is JSON.
func FuzzCheck(f *testing.F) {
	all := Builtin().All()
	for i := range all {
		f.Add(uint8(2*i), []byte(`{"id": "PO-1", "a": [{}, 1e9, null]}`))
		f.Add(uint8(2*i), []byte(ublDocument("Order", header, cac("OrderLine", cac("LineItem", cbc("ID", "1"))))))
	}
	f.Add(uint8(0), []byte("\xff\xfe{\x00}\x00"))
	f.Add(uint8(0), []byte(`<?xml version="1.0" encoding="ISO-8859-1"?><Pip0A1FailureNotification>`+"\xe5</Pip0A1FailureNotification>"))
	f.Fuzz(func(t *testing.T, action uint8, body []byte) {
		p, d := all[int(action/2)%len(all)], Direction(action%2)
		doc, err := p.Check(t.Context(), d, body)
		if len(findings(t, err)) == 0 != (doc != nil) {
			t.Fatalf("got %v and %v", doc, err)
		}
		if reviewed := p.Review(t.Context(), d, body, nil); err != nil && reviewed == nil {
			t.Fatalf("Review accepts, and Check says %v", err)
		}
		text, _ := decode(body)
		if err != nil || !strings.HasPrefix(strings.TrimSpace(text), "{") {
			return
		}
		var members map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &members); err != nil {
			t.Fatalf("accepted, but encoding/json says: %v", err)
		}
		if id := ""; json.Unmarshal(members["id"], &id) == nil && id != doc.ID() {
			t.Fatalf("the id is %q, want %q", doc.ID(), id)
		}
	})
}

package protocol_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/subject"
)

// FuzzManager gives the buyer's manager a line at a time: "m" is mail, "h" comes from the service, "c" is a command, and
// anything else lets an hour pass for each byte. Capital words expand to what a fuzzer would not guess.
// The manager must get past everything, and nothing may make it send an outcome that the service would refuse.
func FuzzManager(f *testing.F) {
	f.Add(`c{"do":"start",OURS,"digest":SUM,"terms":{LIMITS,"time_to_perform":"9h","notify":["bank"]}}
c{"do":"stored",OURS,"attempt":1}
...
m{"type":"nack",OURS,"digest":SUM,"attempt":2,"reason":"no"}
c{"do":"start",OURS,"digest":OTHER,"terms":{LIMITS}}
m{"type":"response",OURS,"digest":SUM,"attempt":1,"answers":{"digest":OTHER,"attempt":3}}
c{"do":"checked",OURS,"about":SUM,"decision":"accepted"}
h{"id":"1","scope":"pip/3A4/buyer/full/communication",BOTH,"result":"success","reason":"agreed"}
c{"do":"handled",OURS,"about":SUM,"decision":"parked"}
h{"id":"1","scope":"pip/3A4/buyer/full/application",BOTH,"result":"failure","reason":"timeout"}
c{"do":"handed",OURS}`)
	f.Add(`m{"type":"request",THEIRS,"digest":SUM,"attempt":1,"size":3,"terms":{LIMITS,"sync":"communication"}}
c{"do":"checked",THEIRS,"about":SUM,"decision":"accepted"}
h{"id":"1","scope":"pip/3A4/seller/communication/communication",BOTH,"result":"success","reason":"agreed"}
c{"do":"handled",THEIRS,"about":SUM,"decision":"rejected","terms":{LIMITS}}
m{"type":"request","id":"2","pip":"0A1","initiator":"seller","responder":"buyer","digest":SUM,"attempt":1,"terms":{LIMITS,"about":{OURS,"reason":"x"}}}`)
	f.Add(`h{"id":"1","scope":"pip/3A4/seller/full/application",BOTH,"result":"failure","reason":"refused"}
m{"type":"request",THEIRS,"digest":SUM,"attempt":1,"terms":{LIMITS,"sync":"none","time_to_perform":"2h"}}
c{"do":"checked",THEIRS,"about":SUM,"decision":"accepted"}
c{"do":"handled",THEIRS,"about":SUM,"decision":"accepted","digest":OTHER}
m[{"type":"ack",THEIRS,"digest":OTHER,"attempt":1},{"version":2},null]`)
	words := strings.NewReplacer(
		"OURS", `"id":"1","pip":"3A4","initiator":"buyer","responder":"seller"`,
		"THEIRS", `"id":"1","pip":"3A4","initiator":"seller","responder":"buyer"`,
		"BOTH", `"parties":["buyer","seller"],"rule":"all"`,
		"LIMITS", `"time_to_ack":"2h","time_to_validate":"5h","retries":3`,
		"SUM", `"`+string(protocol.Sum(nil))+`"`, "OTHER", `"`+string(protocol.Sum([]byte("other")))+`"`,
	)
	subjects := map[byte]string{'m': ns.Mail("buyer", "seller"), 'h': ns.Mail("buyer", subject.Hub), 'c': self}
	f.Fuzz(func(t *testing.T, script string) {
		m, now := machine.NewMemory(protocol.Machine{Party: "buyer"}), time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
		for line := range strings.Lines(script + "\n" + strings.Repeat(".", 99)) {
			var effects machine.Effects
			var err error
			if from, ok := subjects[line[0]]; ok {
				effects, err = m.Append(now, from, []byte(words.Replace(line[1:])))
			} else {
				now = now.Add(time.Duration(len(line)) * time.Hour)
				effects, err = m.Control(now, machine.Tick)
			}
			if line[0] == 'c' && errors.Is(err, machine.ErrNewer) { // the party's own newer process wrote it
				return
			} else if err != nil {
				t.Fatalf("stopped at %q: %v", line, err)
			}
			for _, out := range effects.Outputs {
				checkOutput(t, out)
			}
		}
		for c := range m.State.Snapshot(machine.Key{}) {
			conversation := must(protocol.Load("buyer", c.Key, c.Entry))
			if what, _ := conversation.Awaiting(); conversation.Began().IsZero() || what == "" && conversation.End == "" {
				t.Fatalf("it cannot be shown: %+v", conversation)
			}
		}
	})
}

func checkOutput(t *testing.T, out machine.Output) {
	t.Helper()
	var err error
	if _, _, mail := ns.ParseMail(out.Subject); mail && out.Receipt == nil {
		_, err = protocol.ParseMessage(out.Data)
	} else if out.Subject == ns.Outcome("buyer") {
		var o agreement.Outcome
		if err = o.UnmarshalJSON(out.Data); err == nil {
			_, err = o.Canonical("buyer")
		}
	}
	if err != nil {
		t.Fatalf("it sends %s, which is refused: %v", out.Data, err)
	}
}

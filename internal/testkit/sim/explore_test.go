package sim

import (
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

var deeper = flag.String("bounds", "", "explore up to `retries,losses,repeats,corrections`")

func within(t *testing.T, mode protocol.Mode, perform time.Duration, limits string) bounds {
	t.Helper()
	b := bounds{terms: protocol.NewTerms(mode,
		pip.Limits{TimeToAck: 2 * time.Hour, TimeToPerform: perform, TimeToValidate: 24 * time.Hour})}
	if _, err := fmt.Sscanf(limits, "%d,%d,%d,%d", &b.terms.Retries, &b.losses, &b.repeats, &b.corrections); err != nil {
		t.Fatalf("bounds %q: %v", limits, err)
	}
	return b
}

func TestEveryInterleaving(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("one goroutine has no races, and the detector makes it ten times slower")
	}
	for _, c := range []struct {
		name    string
		mode    protocol.Mode
		perform time.Duration
		limits  string
	}{
		{"full/single-action", protocol.Full, 0, "1,1,1,0"},
		{"full/two-action", protocol.Full, 24 * time.Hour, "1,1,0,0"},
		{"communication/single-action", protocol.CommunicationOnly, 0, "1,1,1,1"},
		{"communication/two-action", protocol.CommunicationOnly, 24 * time.Hour, "1,1,0,1"},
	} {
		if *deeper != "" {
			c.limits = *deeper
		}
		t.Run(c.name, func(t *testing.T) {
			if testing.Short() && (c.mode == protocol.Full || c.perform > 0) {
				t.Skip("only the smallest case is explored in well under a second")
			}
			t.Parallel()
			e, broken := explore(within(t, c.mode, c.perform, c.limits), options{})
			if broken != nil {
				t.Fatal(broken)
			}
			successes, failures := e.ends[agreement.Success], e.ends[agreement.Failure]
			if successes == 0 || failures == 0 {
				t.Error("both ends must be possible")
			}
			t.Logf("bounds %s: %d states, of which %d end in success and %d in failure", c.limits, len(e.onPath), successes,
				failures)
		})
	}
}

func TestTheExplorerFindsWhatIsBroken(t *testing.T) {
	if _, broken := explore(within(t, protocol.None, 0, "0,1,0,0"), options{strict: true}); broken == nil ||
		broken.promise != oneResult {
		t.Errorf("in mode none: %v", broken)
	} else {
		t.Log(broken)
	}
	if _, broken := explore(within(t, protocol.Full, 0, "0,0,1,0"), options{bugs: bugs{wrap: decideAlone}}); broken == nil ||
		broken.promise != inDoubt {
		t.Errorf("with a party that decides alone: %v", broken)
	}
}

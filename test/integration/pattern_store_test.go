package integration

import (
	"errors"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/workflow/patterns"
)

func seesPatterns(t *testing.T, c *patterns.Client, want string) {
	t.Helper()
	var got []string
	for _, e := range must(c.All(hubtest.Context(t))) {
		got = append(got, e.Author+"="+e.Source)
	}
	if strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAPartySeesThePatternsOfThoseThatItMayTradeWith(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party rival")
	ctx, clients := hubtest.Context(t), map[agreement.Party]*patterns.Client{}
	for _, party := range []agreement.Party{"buyer", "seller", "rival"} {
		clients[party] = must(patterns.NewClient(s.as(string(party)+".creds"), "", party))
		must(0, clients[party].Put(ctx, "approve", string(party[:1])))
	}
	seesPatterns(t, clients["rival"], "buyer=b rival=r seller=s")
	s.run(0, "synservice party set seller --data hub --trades-with buyer")
	seesPatterns(t, clients["rival"], "buyer=b rival=r")
	seesPatterns(t, clients["seller"], "buyer=b seller=s")
	s.run(0, "synservice party revoke rival --data hub")
	seesPatterns(t, clients["buyer"], "buyer=b seller=s")

	// The listener's account keeps it from the log. The operator's does not, and there the service refuses.
	for _, file := range []string{"shipper.creds", "hub/operator.creds"} {
		shipper := must(patterns.NewClient(s.as(file), "", "shipper"))
		_, readErr := shipper.All(ctx)
		for _, err := range []error{readErr, shipper.Put(ctx, "approve", "x")} {
			if r, ok := errors.AsType[*agreement.Refusal](err); !ok || r.Code != agreement.CodeForbidden {
				t.Errorf("as the listener, with %s: %v", file, err)
			}
		}
	}
}

func TestPatternsAreRestoredAndNoCacheOutlivesARestore(t *testing.T) {
	s := startSite(t)
	ctx, nc := hubtest.Context(t), s.connect()
	cached := must(patterns.NewClient(nc, "", "buyer"))
	must(0, cached.Put(ctx, "a", "kept"))
	s.history()
	s.run(0, "synservice backup hub.backup")
	must(0, cached.Put(ctx, "b", "lost"))
	seesPatterns(t, cached, "buyer=kept buyer=lost")
	s.hub.stop()

	s.run(0, "synservice restore hub.backup --data new").prints("Open agreements: 0")
	s.serve("synservice serve --data new --http '' --listen " + s.listen)
	must(0, must(patterns.NewClient(s.connect(), "", "buyer")).Put(ctx, "b", "other"))
	hubtest.Eventually(t, "the first client is back", nc.IsConnected)
	seesPatterns(t, cached, "buyer=kept buyer=other")
	s.run(0, "synservice audit").prints("results recomputed: 3; mismatches: 0")
}

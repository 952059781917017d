package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/object"
)

// fillUntilCached is bounded by the amount, since the time for some 32 MiB depends on the machine and the race detector.
func (s *site) fillUntilCached(folder string, fill func()) {
	s.t.Helper()
	for round := 0; len(s.files(folder)) == 0; round++ {
		if round == 400 {
			s.t.Fatalf("%s is empty after %d rounds", folder, round)
		}
		fill()
	}
}

func TestAHubWithACacheKeepsItsResultsThroughAKillARepairAndTheLossOfTheCache(t *testing.T) {
	s := startSite(t)
	nc, sent := s.connect(), 0
	// Long ids fill the journal sooner.
	id := func(n int) string { return fmt.Sprint("PO-", n, strings.Repeat("x", 200)) }
	fill := func() {
		var outcomes []string
		for range 500 {
			sent++
			outcomes = append(outcomes, string(outcome(id(sent), "failure", "buyer", "seller")))
		}
		must(nc.Request("syn.outcome.buyer", []byte("["+strings.Join(outcomes, ",")+"]"), hubtest.Timeout))
	}
	s.fillUntilCached("hub/cache", fill)
	// A result that the hub had forgotten would make this wait for the buyer.
	stands := func() {
		for _, n := range []int{1, sent / 2, sent} {
			s.run(3, "partner outcome success --party seller --with buyer --id "+id(n)).prints("refused")
		}
	}
	stands()
	s.hub.kill()
	s.startHub()
	stands()

	s.hub.stop()
	s.run(0, "synservice repair --data hub --rebuild")
	s.startHub()
	s.hub.printsErr("the cache is unusable")
	stands()

	s.hub.kill()
	must(0, os.RemoveAll(s.path("hub/cache")))
	s.startHub()
	stands()
}

func TestCommandsAskARunningPartnerForItsStateAndOtherwiseKeepACache(t *testing.T) {
	s := securedSite(t)
	s.env = append(s.env, "HOME="+s.path("home"))
	const serve, as = "partner serve --creds buyer.creds --dir buyer", " --creds buyer.creds"
	buyer, ctx := s.serve(serve), hubtest.Context(t)
	store := must(object.Open(ctx, s.as("buyer.creds"), object.Config{Party: "buyer", Logger: hubtest.Logger(t)}))
	count := 0
	s.fillUntilCached("buyer/.state/cache", func() {
		for range 4 {
			count++
			value := fmt.Appendf(nil, `{"n":%d,"text":%q}`, count, strings.Repeat("x", 120<<10))
			must(0, store.Put(hubtest.Context(t), object.Ref{Type: "order", ID: fmt.Sprint(count)}, value))
		}
	})
	must(0, store.Close())
	s.write("changed.json", `{"n":"changed"}`)
	use := func(id string) {
		s.run(0, "partner object get order 7 --json"+as).prints(`"n":7`)
		s.run(0, "partner object put order "+id+" @changed.json --tx T"+id+as)
		s.run(0, "partner object transactions"+as).prints("T" + id)
		s.run(0, "partner object publish T"+id+as)
		s.run(0, "partner object get order "+id+" --json"+as).prints("changed", `"version":2`)
	}
	use("1")
	s.holdsOnly("home")

	buyer.kill()
	use("2")
	if len(s.files("home")) != 1 {
		t.Errorf("the user's folder has %q", s.files("home"))
	}

	s.serve(serve)
	s.run(0, "partner object delete order 3"+as)
	listed := s.run(0, "partner object list order --json"+as).lines()
	if len(listed) != count-1 {
		t.Errorf("%d of %d objects are listed", len(listed), count-1)
	}
}

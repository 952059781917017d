package integration

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

const (
	buyerSuccess  = "partner outcome success --party buyer --with seller --id "
	sellerSuccess = "partner outcome success --party seller --with buyer --id "
)

func TestAWaitingPartySurvivesAKilledHub(t *testing.T) {
	s := startSite(t)
	buyer := s.start(buyerSuccess + "PO-1 --json").printsErr("waiting for seller")
	s.hub.kill()
	s.startHub()
	if seller := s.run(0, sellerSuccess+"PO-1 --json"); buyer.exits(0).stdout.String() != seller.stdout.String() {
		t.Errorf("the buyer got %s, and the seller %s", buyer.stdout.String(), seller.stdout.String())
	}
	s.run(1, "partner outcome failure --party buyer --with seller --id PO-1").printsErr("conflict")
}

func TestAStandbyServiceTakesOver(t *testing.T) {
	s := startSite(t)
	const serve = "synservice serve --namespace other --http ''"
	first := s.serve(serve).printsErr("sync_interval")
	s.serve(serve)
	s.run(4, buyerSuccess+"PO-1 --namespace other --wait 0")
	first.kill()
	s.run(0, sellerSuccess+"PO-1 --namespace other")
	s.run(1, "synservice status PO-1").printsErr("no agreement")
}

func TestAWatchResumesByPositionOrByName(t *testing.T) {
	s := startSite(t)
	for _, id := range []string{"A", "B", "C"} {
		s.run(3, "partner outcome failure --party buyer --with seller --notify shipper --id "+id)
	}
	var ids []string
	for _, flags := range []string{"--name erp --count 2", "--name erp --count 1", "--after 1 --count 1"} {
		for _, l := range s.run(0, "partner watch --party shipper --json "+flags).lines() {
			ids = append(ids, l.ID)
		}
	}
	if want := []string{"A", "B", "C", "B"}; !slices.Equal(ids, want) {
		t.Errorf("got %v, want %v", ids, want)
	}
	s.start("partner watch --party shipper").prints("3  failure: C").stop()
}

func TestAPlainClientTakesPartAndItsRefusedInputIsKept(t *testing.T) {
	s := startSite(t)
	nc := must(nats.Connect(s.listen))
	defer nc.Close()
	results, refusals := must(nc.SubscribeSync("syn.result.buyer")), must(nc.SubscribeSync("syn.refused.buyer"))
	const misspelt = `{"id": "PO-1", "parties": ["buyer", "seller"], "outcome": "success", "timout": "2h"}`
	for _, outcome := range []string{misspelt, strings.Replace(misspelt, "timout", "timeout", 1)} {
		must(nc.Request("syn.outcome.buyer", []byte(outcome), hubtest.Timeout))
	}
	printed := s.run(0, sellerSuccess+"PO-1 --json").stdout.String()
	if heard := must(results.NextMsg(hubtest.Timeout)); string(heard.Data)+"\n" != printed {
		t.Errorf("the buyer heard %s, and the seller %s", heard.Data, printed)
	}
	if refusal := must(refusals.NextMsg(hubtest.Timeout)); !strings.Contains(string(refusal.Data), "timout") {
		t.Errorf("the refusal is %s", refusal.Data)
	}
	position := strings.Fields(strings.Split(s.run(0, "synservice refused").stdout.String(), "\n")[1])[0]
	s.run(0, "synservice refused "+position).prints(misspelt)
}

func (s *site) get(path string) (int, string) {
	response, err := http.Get("http://" + s.http + path)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func TestTheHubIsHealthyAndStopsCleanly(t *testing.T) {
	s := startSite(t)
	for _, path := range []string{"/healthz", "/readyz"} {
		if code, body := s.get(path); code != http.StatusOK {
			t.Errorf("%s: %d %s", path, code, body)
		}
	}
	s.run(0, "synservice health --http "+s.http[strings.LastIndex(s.http, ":"):])
	s.hub.stop()
}

func TestAServiceWithoutItsBrokerIsNotReady(t *testing.T) {
	s := startSite(t)
	s.http = hubtest.FreeAddress(t)
	s.serve("synservice serve --http " + s.http)
	s.hub.kill()
	hubtest.Eventually(t, "/readyz fails", func() bool { code, _ := s.get("/readyz"); return code == http.StatusServiceUnavailable })
	if code, _ := s.get("/healthz"); code != http.StatusOK {
		t.Errorf("/healthz: %d", code)
	}
}

func (s *site) awaitReady() {
	s.t.Helper()
	hubtest.Eventually(s.t, "the hub is ready", func() bool { code, _ := s.get("/readyz"); return code == http.StatusOK })
}

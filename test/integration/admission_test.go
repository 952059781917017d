package integration

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/keys"
)

// exhaust uses up a party's rate of one a second for the next minutes, on the node that nc is connected to.
func exhaust(t *testing.T, nc *nats.Conn, party string) {
	debt := append([]byte("["), bytes.Repeat(append(outcome("debt", "failure", "buyer", "seller"), ','), 400)...)
	debt[len(debt)-1] = ']'
	hubtest.Eventually(t, party+" is throttled", func() bool {
		reply, err := nc.Request("syn.outcome."+party, debt, hubtest.Timeout)
		return err == nil && bytes.Contains(reply.Data, []byte("retry_after"))
	})
}

func TestAThrottledPartyStartsNothingAndFinishesWhatOthersStart(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party set buyer --max-rate 1 --data hub")
	s.run(0, "synservice party list --data hub").prints("max-rate 1")
	buyer := s.as("buyer.creds")
	exhaust(t, buyer, "buyer")

	token := must(keys.ParseFile([]byte(s.read("buyer.creds")))).Connect.Token()
	post := func(id string) (status, wait int, answer string) {
		body := bytes.NewReader(outcome(id, "success", "buyer", "seller"))
		request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+s.http+"/v1/parties/buyer/outcomes",
			body))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		wait, _ = strconv.Atoi(response.Header.Get("Retry-After"))
		return response.StatusCode, wait, string(must(io.ReadAll(response.Body)))
	}
	if status, wait, body := post("web"); status != http.StatusTooManyRequests || wait < 60 {
		t.Errorf("%d, retry after %d s: %s", status, wait, body)
	}
	s.run(4, outcomeCommand("seller", "success", "web", "buyer --wait 0"))
	if status, _, body := post("web"); status != http.StatusOK {
		t.Errorf("in an open agreement, %d: %s", status, body)
	}

	operator := must(keys.ParseFile([]byte(s.read("hub/operator.creds")))).Connect.Token()
	metrics := s.call("/metrics", "", "Authorization", "Bearer "+operator)
	metrics.is(http.StatusOK, "\nsynservice_throttled_total ", "\nsynservice_stalled_seconds ")
	if strings.Contains(metrics.body, "\nsynservice_throttled_total 0\n") {
		t.Error("the metrics count nothing as throttled")
	}

	// The buyer's own request waits in its relay, while its signals and its response go to the same mailbox.
	refusals := must(buyer.SubscribeSync("syn.refused.buyer"))
	must(0, buyer.Flush())
	manager := s.serve("partner serve --creds buyer.creds --dir buyer --exec 'cat confirmation.json'")
	own := s.start("partner send order.json --creds buyer.creds --to seller --pip 3C3 --id held")
	for !strings.Contains(string(must(refusals.NextMsg(hubtest.Timeout)).Data), `"held"`) {
	}
	s.serve("partner serve --creds seller.creds --dir seller")
	s.run(0, "partner send order.json --creds seller.creds --to buyer --pip 3A4 --id answered")
	manager.printsErr("the hub holds back messages", "above its rate of 1 a second")
	if own.ended() {
		t.Fatal("the throttled conversation has ended")
	}
	s.run(0, "synservice party set buyer --max-rate 0 --data hub")
	own.exits(0)
	s.run(0, "synservice audit"+asOperator)
}

func TestEachNodeOfAClusterAppliesAPartysRate(t *testing.T) {
	s := newSite(t)
	s.serveAll(s.cluster(), "")
	s.add("n1", "party buyer --max-rate 1", "party seller")
	for node := range strings.SplitSeq(s.listen, ",") {
		hubtest.Eventually(t, node+" knows the members", func() bool { return s.lets(node, "seller.creds") && !s.lets(node, "") })
		nc := must(nats.Connect(node, nats.UserCredentials(s.path("buyer.creds"))))
		t.Cleanup(nc.Close)
		exhaust(t, nc, "buyer")
	}
	s.run(4, outcomeCommand("seller", "success", "open", "buyer --wait 0"))
	s.run(0, outcomeCommand("buyer", "success", "open", "seller"))
}

func TestTheFirstReleaseFindsItsRefusalAmongJoinedOutcomes(t *testing.T) {
	s := securedSite(t)
	old, buyer := s.withFirstRelease(), s.as("buyer.creds")
	old.run(4, outcomeCommand("buyer", "success", "PO-1", "seller --wait 0"))
	// Another program of the buyer keeps outcomes waiting at the gate, so that the conflict is stored among them.
	conflict := old.start(outcomeCommand("buyer", "failure", "PO-1", "seller"))
	for n := 0; !conflict.ended(); {
		for range 200 {
			n++
			must(0, buyer.Publish("syn.outcome.buyer", outcome("busy-"+strconv.Itoa(n), "failure", "buyer", "seller")))
		}
		must(buyer.Request("syn.outcome.buyer", outcome("busy", "failure", "buyer", "seller"), hubtest.Timeout))
	}
	conflict.exits(1).printsErr("has already said success")
	s.run(0, "synservice audit"+asOperator)
}

package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/nats-io/nats.go"
	"github.com/synservice/synservice/internal/testkit/hubtest"
)

type post struct {
	path   string
	header http.Header
	body   []byte
}

// endpoint answers each request with the status that the test gives it.
func endpoint(t *testing.T) (url string, next func(status int) post) {
	posts, statuses := make(chan post), make(chan int)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case posts <- post{r.URL.Path, r.Header, body}:
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(<-statuses)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL, func(status int) post {
		t.Helper()
		p := hubtest.Receive(t, "a request", posts)
		statuses <- status
		return p
	}
}

func TestAWebhookIsSignedAndRetriedAcrossARestartWithOneID(t *testing.T) {
	s := securedSite(t)
	url, next := endpoint(t)
	s.run(1, "synservice webhook set shipper "+url+" --out secret --creds shipper.creds").printsErr("operator")
	s.run(1, "synservice webhook set shiper "+url+" --out secret"+asOperator).printsErr("does not know shiper")
	s.run(0, "synservice webhook set shipper '"+url+"/results?token=hidden' --out secret"+asOperator)
	if listed := s.run(0, "synservice webhook list"+asOperator).prints(url + "/results").stdout.String(); strings.Contains(listed, "hidden") {
		t.Errorf("the list shows a token: %s", listed)
	}
	result := s.run(3, outcomeCommand("buyer", "failure", "PO-1", "seller --notify shipper --json")).stdout.String()

	first := next(http.StatusTemporaryRedirect)
	s.eventually("synservice webhook failed"+asOperator, "status 307")
	s.hub.kill()
	s.startHub()
	next(http.StatusGone)
	s.eventually("synservice webhook failed"+asOperator, "given up")
	s.run(0, "synservice webhook retry shipper"+asOperator).prints("sent again: 1")
	last := next(http.StatusNoContent)
	hubtest.Eventually(t, "nothing is undelivered", func() bool { return s.run(0, "synservice webhook failed"+asOperator).stdout.String() == "" })

	if err := must(standardwebhooks.NewWebhook(strings.TrimSpace(s.read("secret")))).Verify(last.body, last.header); err != nil {
		t.Error(err)
	}
	if last.path != "/results" || string(last.body) != string(first.body) || last.header.Get("Webhook-Id") != first.header.Get("Webhook-Id") {
		t.Errorf("the first attempt was %+v, and the last %+v", first, last)
	}
	if !strings.HasPrefix(string(last.body), `{"specversion":"1.0"`) || !strings.HasSuffix(string(last.body), `"data":`+strings.TrimSpace(result)+"}") {
		t.Errorf("the event is %s, and the result %s", last.body, result)
	}
	s.run(0, "synservice audit"+asOperator)
}

func TestAMisspeltWebhookCommandSaysSoAndKeepsTheSecret(t *testing.T) {
	s := securedSite(t)
	url, _ := endpoint(t)
	s.run(0, "synservice webhook set shipper "+url+" --out secret"+asOperator)
	secret := s.read("secret")
	s.run(1, "synservice webhook set shiper "+url+" --out secret"+asOperator)
	s.holds("secret", secret)
	s.run(1, "synservice webhook retry shiper"+asOperator).printsErr("shiper has no webhook")
	s.run(0, "synservice webhook remove shiper"+asOperator).prints("there is none")
	s.run(0, "synservice webhook remove shipper"+asOperator).prints("removed")
}

func TestAWebhookContinuesItsRecipientsOwnTrace(t *testing.T) {
	s := startSite(t)
	url, next := endpoint(t)
	s.run(0, "synservice webhook set seller "+url+" --out secret")
	success := string(outcome("PO-1", "success", "buyer", "seller"))
	s.call("/v1/parties/buyer/outcomes", success, "traceparent", buyersTrace).is(http.StatusAccepted)
	s.call("/v1/parties/seller/outcomes", success, "traceparent", sellersTrace).is(http.StatusOK)
	p := next(http.StatusOK)
	if attributes, _, _ := strings.Cut(string(p.body), `"data":`); p.header.Get("traceparent") != sellersTrace || !strings.Contains(attributes, sellersTrace) {
		t.Errorf("the header is %q, and the event %s", p.header.Get("traceparent"), attributes)
	}
}

// A receiver answers every request with its present status, and with a Retry-After of an hour.
type receiver struct{ status, requests atomic.Int32 }

func (r *receiver) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	r.requests.Add(1)
	w.Header().Set("Retry-After", "3600")
	w.WriteHeader(int(r.status.Load()))
}

func TestAWebhookThatSaysGoneOrAsksForAPauseGetsNothingMoreAndLosesNothing(t *testing.T) {
	for status, state := range map[int32]string{410: "stopped by status 410", 429: "paused by the receiver", 503: "paused by the receiver"} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			s := startSite(t)
			var r receiver
			r.status.Store(status)
			server := httptest.NewServer(&r)
			defer server.Close()
			s.run(0, "synservice webhook set seller "+server.URL+" --out secret")
			failures := func(n int) {
				t.Helper()
				hubtest.Eventually(t, fmt.Sprint(n, " failures"), func() bool { return len(s.run(0, "synservice webhook failed --json").lines()) == n })
			}

			const backlog, atOnce = 50, 8
			var outcomes []string
			for i := range backlog {
				outcomes = append(outcomes, string(outcome(fmt.Sprint("PO-", i), "failure", "buyer", "seller")))
			}
			nc := must(nats.Connect(s.listen))
			defer nc.Close()
			must(nc.Request("syn.outcome.buyer", []byte("["+strings.Join(outcomes, ",")+"]"), time.Minute))
			failures(backlog)
			s.hub.kill()
			s.startHub()
			s.run(3, "partner outcome failure --party buyer --with seller --id later")
			failures(backlog + 1)
			s.run(0, "synservice webhook list").prints(state)
			if n := r.requests.Swap(0); n > atOnce {
				t.Errorf("%d requests were made, and only %d can have been on their way", n, atOnce)
			}

			r.status.Store(http.StatusOK)
			s.run(0, "synservice webhook retry seller").prints(fmt.Sprint("sent again: ", backlog+1))
			failures(0)
			if n := r.requests.Load(); n != backlog+1 {
				t.Errorf("%d results have arrived, want %d", n, backlog+1)
			}
			s.run(0, "synservice webhook list").prints("active")
			s.run(0, "synservice audit")
		})
	}
}

func TestWebhooksAndURLHandlersComeBackOnlyAfterRetryAfter(t *testing.T) {
	s := tradingSite(t)
	var mu sync.Mutex
	first, gaps := map[string]time.Time{}, make(chan time.Duration, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if at, seen := first[r.URL.Path]; seen {
			gaps <- time.Since(at)
			return
		}
		first[r.URL.Path] = time.Now()
		w.Header().Set("Retry-After", "2")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer server.Close()
	s.run(0, "synservice webhook set shipper "+server.URL+"/hook --out secret")
	s.write("seller.yaml", "counterparts: {buyer: {receive: {3C3: {url: '"+server.URL+"/handler'}}}}")
	s.serve(serveSeller + " --config seller.yaml")
	s.run(0, sendInvoice+" --notify shipper")
	for range 2 {
		if gap := hubtest.Receive(t, "a second request", gaps); gap < 2*time.Second {
			t.Errorf("the second request came after %v", gap)
		}
	}
}

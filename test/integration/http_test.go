package integration

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

// An answer is an HTTP response that has been read.
type answer struct {
	t                 *testing.T
	status            int
	contentType, body string
}

// call sends what curl would. A body makes it a POST. Headers come in pairs.
func (s *site) call(path, body string, headers ...string) answer {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request := must(http.NewRequestWithContext(s.t.Context(), method, "http://"+s.http+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for pair := range len(headers) / 2 {
		request.Header.Set(headers[2*pair], headers[2*pair+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Error(err)
		return answer{t: s.t}
	}
	defer response.Body.Close()
	return answer{s.t, response.StatusCode, response.Header.Get("Content-Type"), string(must(io.ReadAll(response.Body)))}
}

func (a answer) is(status int, texts ...string) answer {
	a.t.Helper()
	if a.status != status {
		a.t.Errorf("status %d, want %d: %s", a.status, status, a.body)
	}
	for _, text := range texts {
		if !strings.Contains(a.body, text) {
			a.t.Errorf("no %q in %s", text, a.body)
		}
	}
	return a
}

// fits checks a body against the schema that /openapi.json gives for it.
func (s *site) fits(a answer, schema string) {
	s.t.Helper()
	compiler := jsonschema.NewCompiler()
	must(0, compiler.AddResource("urn:api", must(jsonschema.UnmarshalJSON(strings.NewReader(s.call("/openapi.json", "").body)))))
	if err := must(compiler.Compile("urn:api#/components/schemas/" + schema)).Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(a.body)))); err != nil {
		s.t.Errorf("%s: %v", a.body, err)
	}
}

func TestCurlTakesPartBesideNATS(t *testing.T) {
	s := startSite(t)
	const buyer = "/v1/parties/buyer/"
	success := string(outcome("PO/1 ü", "success", "buyer", "seller"))
	s.fits(answer{body: success}, "Outcome")
	s.fits(s.call(buyer+"outcomes", success).is(http.StatusAccepted, `"deadline":"20`, `"missing":["seller"]`), "Status")
	s.call(buyer+"outcomes?wait=PT0.05S", success).is(http.StatusAccepted)
	s.call(buyer+"results?wait=50ms", "").is(http.StatusOK, `{"results":[],"after":0}`)

	var waiting sync.WaitGroup
	var result, feed answer
	waiting.Go(func() { result = s.call(buyer+"outcomes?wait=1m", success) })
	waiting.Go(func() { feed = s.call(buyer+"results?wait=1m", "") })
	printed := s.run(0, sellerSuccess+"'PO/1 ü' --json").stdout.String()
	waiting.Wait()
	s.fits(result.is(http.StatusOK), "Result")
	if result.body+"\n" != printed {
		t.Errorf("HTTP got %s, and NATS %s", result.body, printed)
	}
	s.fits(feed.is(http.StatusOK, strings.TrimSuffix(result.body, "}")+`,"position":1}],"after":1}`), "Feed")
	s.fits(s.call(buyer+"agreements?id=PO%2F1+%C3%BC", "").is(http.StatusOK, `"state":"success"`), "Agreements")
	s.call(buyer+"outcomes", string(outcome("PO-2", "failure", "buyer", "seller"))).is(http.StatusOK, `"result":"failure"`)
	s.call(buyer+"results?after=1", "").is(http.StatusOK, `"PO-2"`, `"after":2`)
}

func TestHTTPErrorsAreProblemsAndBadInputIsKept(t *testing.T) {
	s := startSite(t)
	const buyer = "/v1/parties/buyer/"
	success := string(outcome("PO-1", "success", "buyer", "seller"))
	s.call(buyer+"outcomes", success).is(http.StatusAccepted)
	for _, c := range []struct {
		path, body string
		status     int
		want       string
	}{
		{"outcomes", `{"id": `, 400, "malformed"},
		{"outcomes", "[" + success + "]", 400, "one outcome"},
		{"outcomes", strings.Replace(success, "outcome", "outcom", 1), 422, "unknown-field"},
		{"outcomes", string(outcome("PO-1", "success", "a", "b")), 422, "not-a-party"},
		{"outcomes", string(outcome("PO-1", "failure", "buyer", "seller")), 409, "conflict"},
		{"outcomes?wait=soon", success, 422, "not a duration"},
		{"outcomes", strings.Repeat(" ", 1<<20), 413, "too large"},
		{"outcomes", "", 405, "POST"},
		{"outcome", success, 404, "/openapi.json"},
		{"agreements", "", 422, `"detail":"id is required`},
		{"results?after=x", "", 422, `"detail":"after: `},
		{"results?aftr=1", "", 422, "the parameters are after, "},
		{"results?parties=buyer&parties=seller", "", 422, "more than once"},
		{"results?after=9", "", 422, "beyond the feed"},
		{"results?rule=a+and", "", 422, "it ends where"},
		{"evidence?id=PO-9", "", 404, "PO-9"},
		{"evidence?id=PO-1", "", 409, "pending"},
	} {
		s.isProblem(s.call(buyer+c.path, c.body).is(c.status, c.want))
	}
	s.run(0, "synservice refused").prints("malformed", "outcom")
	s.isProblem(s.call(buyer+"outcomes", success, "Sec-Fetch-Site", "cross-site").is(http.StatusForbidden))
	s.isProblem(s.call(buyer+"results", "", "Host", "rebound.example").is(http.StatusMisdirectedRequest))
}

func (s *site) isProblem(a answer) {
	s.t.Helper()
	if a.contentType != "application/problem+json" {
		s.t.Errorf("%s has the content type %q", a.body, a.contentType)
		return
	}
	s.fits(a.is(a.status, `"code":`), "Problem")
}

func (s *site) token(file string) string {
	_, rest, _ := strings.Cut(s.read(file), "token: ")
	return "Bearer " + strings.Fields(rest)[0]
}

func TestIdentityAndLimitsAreTheSameOverHTTP(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice party set buyer --data hub --max-open 1")
	post := func(party, file, id, verdict string) answer {
		return s.call("/v1/parties/"+party+"/outcomes", string(outcome(id, verdict, party, "seller", "buyer")), "Authorization", s.token(file))
	}
	s.call("/readyz", "").is(http.StatusOK)
	s.call("/v1/parties/buyer/results", "").is(http.StatusUnauthorized, "Bearer")
	s.call("/v1/parties/seller/results", "", "Authorization", s.token("buyer.creds")).is(http.StatusForbidden)
	post("seller", "buyer.creds", "PO-1", "failure").is(http.StatusForbidden)
	post("shipper", "shipper.creds", "PO-1", "failure").is(http.StatusForbidden)
	post("buyer", "buyer.creds", "PO-1", "success").is(http.StatusAccepted)
	post("buyer", "buyer.creds", "PO-2", "success").is(http.StatusTooManyRequests)
	post("seller", "seller.creds", "PO-1", "success").is(http.StatusOK, `"signature"`)

	proof := s.call("/v1/parties/buyer/evidence?id=PO-1", "", "Authorization", s.token("buyer.creds")).is(http.StatusOK)
	s.fits(proof, "Evidence")
	s.write("proof", proof.body)
	s.run(0, "partner verify proof --creds shipper.creds")
	s.run(0, "synservice party revoke buyer --data hub")
	post("buyer", "buyer.creds", "PO-1", "success").is(http.StatusUnauthorized)
}

func TestARequestThatWaitsGetsNothingOnceItsTokenIsRevoked(t *testing.T) {
	s := securedSite(t)
	token := s.token("buyer.creds")
	var waiting sync.WaitGroup
	var feed, result answer
	waiting.Go(func() { feed = s.call("/v1/parties/buyer/results?wait=1m", "", "Authorization", token) })
	waiting.Go(func() {
		result = s.call("/v1/parties/buyer/outcomes?wait=1m", string(outcome("PO-1", "success", "buyer", "seller")), "Authorization", token)
	})
	s.eventually("synservice list"+asOperator, "PO-1")
	s.run(0, "synservice party revoke buyer --data hub")
	s.run(3, outcomeCommand("seller", "failure", "PO-1", "buyer"))
	waiting.Wait()
	feed.is(http.StatusUnauthorized)
	result.is(http.StatusUnauthorized)
}

func TestThePythonExampleGetsEachResultOnceHoweverItIsKilled(t *testing.T) {
	s := startSite(t)
	const results = 300
	python := testenv.Tool(t, "python3")
	var outcomes [][]byte
	for n := range results {
		outcomes = append(outcomes, outcome(fmt.Sprint(n), "failure", "buyer", "seller"))
	}
	must(s.connect().Request("syn.outcome.buyer", fmt.Appendf(nil, "[%s]", bytes.Join(outcomes, []byte(","))), hubtest.Timeout))

	read := fmt.Sprintf("%s %s http://%s seller results.db", python, must(filepath.Abs("../../examples/feed-sqlite/feed.py")), s.http)
	count := func() (rows [2]int) {
		query := `import sqlite3; print(list(sqlite3.connect("results.db").execute("SELECT count(*), count(DISTINCT id) FROM results").fetchone()))`
		must(0, json.Unmarshal([]byte(s.run(0, python+" -c '"+query+"'").stdout.String()), &rows))
		return rows
	}
	for rows := [2]int{}; rows[1] < results; rows = count() {
		s.start(read).prints(fmt.Sprint(min(rows[0]+1+rand.IntN(60), results), " failure")).kill()
	}
	if rows := count(); rows != [2]int{results, results} {
		t.Errorf("%d rows for %d ids, want %d", rows[0], rows[1], results)
	}

	// A copy that is started while the old one still runs waits at the same position.
	copies := []*process{s.start(read), s.start(read)}
	for _, p := range copies {
		p.printsErr(fmt.Sprint("after position ", results))
	}
	s.call("/v1/parties/buyer/outcomes", string(outcome("last", "failure", "buyer", "seller"))).is(http.StatusOK)
	hubtest.Eventually(t, "one copy gives way", func() bool { return copies[0].ended() || copies[1].ended() })
	if rows := count(); rows != [2]int{results + 1, results + 1} {
		t.Errorf("two copies made %d rows for %d ids, want %d", rows[0], rows[1], results+1)
	}
}

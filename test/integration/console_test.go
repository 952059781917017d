package integration

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// keptDemo runs the demo, and returns the addresses of its consoles by their owner.
func (s *site) keptDemo() map[string]string {
	consoles := map[string]string{}
	for text := range strings.Lines(s.start("synservice demo --keep --json").prints(`"console":"seller"`).stdout.String()) {
		var line struct {
			Console string `json:"console"`
			URL     string `json:"url"`
		}
		must(0, json.Unmarshal([]byte(text), &line))
		consoles[line.Console] = line.URL
	}
	return consoles
}

func (s *site) bareToken(file string) string { return strings.TrimPrefix(s.token(file), "Bearer ") }

// A visitor reads a console's pages without a browser, and keeps its cookies.
type visitor struct {
	t      *testing.T
	base   string
	client *http.Client
}

func visit(t *testing.T, base string) visitor {
	return visitor{t, base, &http.Client{Jar: must(cookiejar.New(nil))}}
}

func (v visitor) read(response *http.Response, err error) answer {
	defer must(response, err).Body.Close()
	return answer{v.t, response.StatusCode, response.Header.Get("Content-Type"), string(must(io.ReadAll(response.Body)))}
}

func (v visitor) get(path string) answer {
	return v.read(v.client.Get(v.base + path))
}

func (v visitor) logIn(token, next string) answer {
	return v.read(v.client.PostForm(v.base+"/login", url.Values{"token": {token}, "next": {next}}))
}

var (
	rowID    = regexp.MustCompile(`<a class="id" href="([^"]*)">[^<]*<bdi>([^<]*)</bdi>`)
	nextPage = regexp.MustCompile(`rel="next" href="([^"]*)"`)
)

// finds follows a search through all of its pages.
func (v visitor) finds(path string, want ...string) {
	v.t.Helper()
	var got []string
	for next := []string{"", path}; next != nil; {
		page := v.get(html.UnescapeString(next[1])).is(http.StatusOK).body
		for _, row := range rowID.FindAllStringSubmatch(page, -1) {
			got = append(got, row[2])
		}
		next = nextPage.FindStringSubmatch(page)
	}
	if !slices.Equal(got, want) {
		v.t.Errorf("%s finds %q, want %q", path, got, want)
	}
}

func TestTheConsoleSearchesByIDPartyStateAndTimeInPages(t *testing.T) {
	s := startSite(t)
	say := func(id, verdict, with, wait string) answer {
		return s.call("/v1/parties/buyer/outcomes?wait="+wait, string(outcome(id, verdict, "buyer", with)))
	}
	var open, failed []string
	var middle string
	for i := range 60 {
		if i == 30 {
			middle = time.Now().UTC().Format(time.RFC3339Nano)
		}
		open, failed = append(open, fmt.Sprint("O-", i)), slices.Insert(failed, 0, fmt.Sprint("F-", i))
		say(open[i], "success", "seller", "0s").is(http.StatusAccepted)
		say(failed[0], "failure", "seller", "20s").is(http.StatusOK)
	}
	say("B-1", "failure", "bank", "20s").is(http.StatusOK)

	v := visit(t, "http://"+s.http)
	v.finds("/agreements?state=open", open...)
	v.finds("/agreements?state=failure&party=Seller", failed...)
	v.finds("/agreements?state=failure&party=seller&from="+middle, failed[:30]...)
	v.finds("/agreements?state=failure&before="+middle, failed[30:]...)
	v.finds("/agreements?party=bank", "B-1")
	v.finds("/agreements?id=+O-7+", "O-7")
	v.finds("/agreements?id=O-5", "O-5")
	v.finds("/agreements?id=17", "O-17", "F-17")
	v.finds("/agreements?id=f-&state=failure", failed...)
	v.finds("/agreements?state=success")
	v.get("/").is(http.StatusOK, `id="open">60<`, `id="hour">61<`)
	v.get("/agreements?from=yesterday").is(http.StatusOK, "is not a time")
	v.get("/agreement?id=O-7&key=00").is(http.StatusNotFound)
}

func TestAConsoleWithCredentialsShowsAPartyOnlyItsOwn(t *testing.T) {
	s := securedSite(t)
	s.add("hub", "party rival")
	s.run(3, outcomeCommand("buyer", "failure", "PO-1", "seller"))
	s.run(4, outcomeCommand("buyer", "success", "PO-2", "seller")+" --wait 0")
	s.run(1, outcomeCommand("buyer", "success", "PO-3", "nobody"))
	s.run(3, outcomeCommand("rival", "failure", "R-1", "seller"))

	operator, rival := visit(t, "http://"+s.http), visit(t, "http://"+s.http)
	for _, path := range []string{"/", "/agreements", "/agreement", "/refused"} {
		rival.get(path).is(http.StatusUnauthorized, "Log in")
	}
	operator.logIn(s.bareToken("hub/operator.creds"), "//elsewhere.invalid/").is(http.StatusOK, "Overview")
	operator.finds("/agreements", "PO-2", "R-1", "PO-1")
	operator.finds("/refused", "PO-3")
	operator.finds("/agreements?id=PO-3", "PO-3")
	page := html.UnescapeString(rowID.FindStringSubmatch(operator.get("/agreements?id=PO-1").body)[1])
	operator.get(page).is(http.StatusOK, "Refused by buyer")

	rival.logIn(s.bareToken("rival.creds"), "/").is(http.StatusOK, `id="open">0<`, `id="hour">1<`)
	rival.finds("/", "R-1")
	rival.finds("/agreements?party=seller", "R-1")
	for _, path := range []string{"/agreements?id=PO-1", "/agreements?id=po", "/agreements?party=buyer", "/agreements?state=open", "/refused"} {
		rival.finds(path)
	}
	rival.get(page).is(http.StatusNotFound)

	address := hubtest.FreeAddress(t)
	s.serve("partner serve --creds seller.creds --dir seller --http " + address)
	s.run(0, "partner send order.json --creds buyer.creds --to seller --pip 3C3 --id I-1")
	s.read("seller/agreed/buyer/3C3/I-1.json")
	clerk := visit(t, "http://"+address)
	clerk.get("/").is(http.StatusUnauthorized)
	clerk.logIn(s.bareToken("buyer.creds"), "/").is(http.StatusUnauthorized)
	clerk.logIn(s.bareToken("seller.creds"), "/").is(http.StatusOK)
	clerk.finds("/?party=buyer", "I-1")
	clerk.finds("/?id=i-", "I-1")
	clerk.finds("/?id=x")
}

func TestTheDemoKeepsItsConsolesRunning(t *testing.T) {
	consoles := newSite(t).keptDemo()
	visit(t, consoles["hub"]).get("/agreements?id=PO-1").is(http.StatusOK, "Every party said success in time")
	visit(t, consoles["hub"]).get("/agreements?id=PO-5").is(http.StatusOK, "The application sync has the last word", "buyer rejected the response")
	visit(t, consoles["hub"]).get("/v1/parties/shipper/results").is(http.StatusOK, `"id":"PO-1"`)
	visit(t, consoles["seller"]).get("/conversation?id=PO-3&pip=3A4&initiator=buyer&responder=seller").is(http.StatusOK, "attempt 2", "result: failure")
}

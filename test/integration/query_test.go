package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

func TestEveryServerRefusesAQueryThatWouldLoseAParameter(t *testing.T) {
	hub := startSite(t)
	partner := *hub
	partner.http = hubtest.FreeAddress(t)
	hub.serve(serveSeller + " --http " + partner.http)
	for _, c := range []struct {
		server     *site
		path, name string
		isForm     bool
	}{
		{hub, "/v1/parties/buyer/results?", "after", false},
		{hub, "/v1/parties/buyer/results?", "parties", false},
		{hub, "/v1/parties/buyer/results?", "final", false},
		{hub, "/v1/parties/buyer/evidence?id=PO-1&", "key", false},
		{hub, "/agreements?", "party", true},
		{&partner, "/v1/objects?type=order&", "tx", false},
		{&partner, "/?", "party", true},
	} {
		for query, cause := range map[string]string{
			"N=3%": "percent-encode", "N=a;b": "semicolon", "N=1&N=2": "more than once", "N": "is empty", "N=M%FCller": "not UTF-8",
			"Nx=1": "unknown parameter",
		} {
			c.server.call(c.path+strings.ReplaceAll(query, "N", c.name), "").is(http.StatusUnprocessableEntity, cause)
		}
		if empty := c.server.call(c.path+c.name+"=", ""); c.isForm {
			empty.is(http.StatusOK)
		} else {
			empty.is(http.StatusUnprocessableEntity, "is empty")
		}
	}
	partner.call("/v1/objects?type=order&after=", "").is(http.StatusOK)
}

func TestATopicThatOneMayNotReadIsForbidden(t *testing.T) {
	s := securedSite(t)
	s.run(0, "synservice topic add shipping --readers seller --data hub")
	token := func(name string) string {
		_, rest, _ := strings.Cut(s.read(name+".creds"), "\ntoken: ")
		return "Bearer " + strings.Fields(rest)[0]
	}
	for _, query := range []string{"topic=shipping", "topic=shipping&wait=1m", "topic=none", "topic=seller"} {
		s.call("/v1/parties/buyer/results?"+query, "", "Authorization", token("buyer")).is(http.StatusForbidden, `"forbidden"`)
	}
	s.call("/v1/parties/seller/results?topic=shipping", "", "Authorization", token("seller")).is(http.StatusOK)
}

func TestFeedsAndWebhooksCanKeepToFinalResults(t *testing.T) {
	s := tradingSite(t)
	url, next := endpoint(t)
	s.run(0, "synservice webhook add buyer "+url+" --out secret --final")
	s.serve(serveSeller)
	s.run(0, sendInvoice)
	s.run(0, sendInvoice+" --id INV-2 --sync communication")
	s.run(3, "partner outcome failure --party buyer --with seller --id PO-3 --scope full/communication")

	const interim = "pip/3C3/buyer/full/communication"
	s.call("/v1/parties/buyer/results", "").is(http.StatusOK, interim)
	var posted string
	for range 3 {
		posted += string(next(http.StatusOK).body)
	}
	for reader, got := range map[string]string{
		"watch":   s.run(0, "partner watch --party buyer --final --count 3 --json").stdout.String(),
		"HTTP":    s.call("/v1/parties/buyer/results?final=true", "").body,
		"webhook": posted,
	} {
		for _, want := range []string{"pip/3C3/buyer/full/application", "pip/3C3/buyer/communication/communication", "PO-3"} {
			if !strings.Contains(got, want) || strings.Contains(got, interim) {
				t.Errorf("%s should give %s, and no interim result: %s", reader, want, got)
			}
		}
	}
}

package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/keys"
)

func (s *site) output(line string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run(0, line).stdout.String())
}

func (s *site) ownToken(party, name, role string) string {
	s.t.Helper()
	return s.output(fmt.Sprintf("partner token add %s --role %s --creds %s.creds", name, role, party))
}

// loggedIn returns a visitor with a session.
func (s *site) loggedIn(token string) visitor {
	s.t.Helper()
	v := visit(s.t, "http://"+s.http)
	v.logIn(token, "/").is(http.StatusOK)
	return v
}

// try sends a route such as "POST /send" without parameters, with the visitor's session and a token.
func (v visitor) try(route, token string) answer {
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequestWithContext(v.t.Context(), method, v.base+strings.Replace(path, "{party}", "shop", 1), nil))
	request.Header.Set("Authorization", "Bearer "+token)
	return v.read(v.client.Do(request))
}

var hiddenField = regexp.MustCompile(`name="(form|seen)" value="(\w+)"`)

// submit posts a page's form.
func (v visitor) submit(page string, form url.Values) answer {
	for _, field := range hiddenField.FindAllStringSubmatch(v.get(page).body, -1) {
		form.Set(field[1], field[2])
	}
	return v.read(v.client.PostForm(v.base+page, form))
}

// walk tries the pages, and every route of the server's own description. It checks which of them the token's role may use.
func (s *site) walk(token string, pages []string, want ...[]string) {
	s.t.Helper()
	v := s.loggedIn(token)
	var described struct {
		Paths map[string]map[string]struct{} `json:"paths"`
	}
	must(0, json.Unmarshal([]byte(v.get("/openapi.json").body), &described))
	routes := slices.Clone(pages)
	for path, methods := range described.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	allowed := slices.Concat(want...)
	for _, route := range routes {
		a := v.try(route, token)
		refused := a.status == http.StatusUnauthorized || a.status == http.StatusForbidden && strings.Contains(a.body, "of role")
		if refused == slices.Contains(allowed, route) || a.status >= http.StatusInternalServerError {
			s.t.Errorf("%.12s, %s: status %d: %.200s", token, route, a.status, a.body)
		}
	}
	for _, route := range allowed {
		if !slices.Contains(routes, route) {
			s.t.Errorf("there is no route %s", route)
		}
	}
}

// shopServer runs "partner serve" for shop, where each document waits for a person.
func (s *site) shopServer() *site {
	own := s.withPartnerHTTP()
	s.write("asks.yaml", `counterparts: {"*": {receive: {"*": {approval: true}}}}`)
	s.serve("partner serve --creds shop.creds --dir shop --config asks.yaml --http " + own.http)
	return own
}

func TestEachRoleCanUseItsRoutesAndNoOther(t *testing.T) {
	const p = "/v1/parties/{party}/"
	reading := []string{
		"GET /conversations", "GET /conversation", "GET /document", "GET " + p + "conversations", "GET " + p + "documents",
	}
	working := []string{
		"POST /conversation", "GET /send", "POST /send",
		"POST " + p + "conversations", "POST " + p + "answers", "POST " + p + "rejections", "POST " + p + "retries",
		"POST " + p + "withdrawals",
	}
	shared := slices.Concat(reading[:3], working[:3], []string{"GET /", "GET /metrics"})

	s := hostedSite(t, "shop")
	clerk, reader := s.ownToken("shop", "anna", "clerk"), s.ownToken("shop", "ben", "reader")
	auditor := s.output("synservice token add audit --role auditor --data hub")
	agreements := []string{"GET /agreements", "GET /agreement", "GET /refused"}
	auditing := slices.Concat(agreements,
		[]string{"GET /", "GET " + p + "agreements", "GET " + p + "results", "GET " + p + "evidence"})
	inbox := []string{"GET /inbox", "POST /inbox"}
	pages := slices.Concat(shared, agreements, inbox)
	s.walk(auditor, pages, auditing, []string{"GET /v1/audit-backup"})
	s.walk(reader, pages, auditing, reading, inbox[:1])
	s.walk(clerk, pages, auditing, reading, inbox, working)

	own := s.shopServer()
	engine := []string{
		"GET /", "GET /metrics", "GET /processes", "GET /process", "GET /v1/object", "GET /v1/objects", "GET /v1/transaction",
		"GET /v1/transactions", "GET /v1/instance", "GET /v1/instance/history", "GET /v1/definition",
	}
	repairs := []string{
		"POST /", "POST /process", "POST /v1/instance/retry", "POST /v1/instance/skip", "POST /v1/instance/discard",
	}
	pages = slices.Concat(shared, engine[2:4], repairs[:2])
	own.walk(reader, pages, reading, engine)
	own.walk(clerk, pages, reading, engine, working, repairs)
	visit(t, "http://"+own.http).logIn(auditor, "/").is(http.StatusUnauthorized)
}

func TestAClerkAnswersUnderItsOwnNameAndAReaderSeesNoButton(t *testing.T) {
	t.Parallel()
	for _, hosted := range []bool{true, false} {
		t.Run(fmt.Sprint("hosted=", hosted), func(t *testing.T) {
			s := hostedSite(t, "shop")
			s.serve("partner serve --creds buyer.creds --dir buyer")
			server, token := s, s.output("synservice token add anna --role clerk --of shop --data hub")
			if !hosted {
				server, token = s.shopServer(), s.ownToken("shop", "cleo", "clerk")
			}
			name := strings.Split(token, ".")[1]
			clerk, reader := server.loggedIn(token), server.loggedIn(s.ownToken("shop", "ben", "reader"))
			api := s.trader("shop", server.http)
			api.token = token
			for _, id := range []string{"INV-1", "INV-2"} {
				s.write("buyer/outbox/shop/3C3/"+id+".json", `{"id": "`+id+`"}`)
				api.awaits("id=" + id)
			}
			const page = "/conversation?id=INV-1&pip=3C3&initiator=buyer&responder=shop"
			for _, path := range []string{"/", page} {
				shown := reader.get(path).is(http.StatusOK, "INV-1", "Log out ben")
				shown.lacks(`name="form"`)
				shown.lacks(`href="/send`)
			}
			reader.submit(page, url.Values{"do": {"accept"}}).is(http.StatusForbidden, "role reader")
			clerk.get(page).is(http.StatusOK, `value="accept"`, `href="/send"`).lacks("Your name")
			clerk.submit(page, url.Values{"do": {"accept"}, "name": {"the boss"}}).
				is(http.StatusOK, "accepted, by "+name+" (clerk, console)")
			api.post("answers?id=INV-2&wait=1m", "").is(http.StatusOK, `"agreed":true`)
			reader.get(strings.Replace(page, "INV-1", "INV-2", 1)).is(http.StatusOK, "by "+name+" (clerk, HTTP)")
			server.call("/v1/parties/buyer/conversations", "", "Authorization", "Bearer "+token).is(http.StatusForbidden)
		})
	}
}

func TestAClerkRepairsATaskAndCannotMigrate(t *testing.T) {
	s := hostedSite(t, "shop")
	own, token := s.shopServer(), s.ownToken("shop", "anna", "clerk")
	for i, extra := range []string{"", "\n  more: {set: 1}"} {
		s.write("pay.yaml", "process: pay\ntasks:\n  paid: {wait: paid}"+extra)
		s.run(4, fmt.Sprint("partner process run pay.yaml --creds shop.creds --wait 0 --id P-", i))
	}
	const page = "/process?id=P-0&process=pay"
	own.loggedIn(s.bareToken("shop.creds")).awaits(page, "Migrate to version 2")
	own.loggedIn(s.ownToken("shop", "ben", "reader")).get(page).is(http.StatusOK).lacks(`name="do"`)
	clerk := own.loggedIn(token)
	clerk.get(page).is(http.StatusOK, `value="skip"`).lacks("Migrate")
	clerk.submit(page, url.Values{"do": {"migrate"}, "version": {"2"}}).is(http.StatusForbidden, "role clerk")
	own.call("/v1/instance/skip?id=P-0&process=pay", `{"task": "paid", "by": "the boss"}`, "Authorization", "Bearer "+token).
		is(http.StatusOK)
	clerk.awaits(page, "anna (clerk, HTTP)").lacks("the boss")
}

func TestAnAuditorReadsAllAgreementsAndNoDocument(t *testing.T) {
	s := hostedSite(t, "shop")
	s.serve("partner serve --creds buyer.creds --dir buyer")
	s.write("buyer/outbox/shop/3C3/INV-1.json", `{"price": "confidential"}`)
	shop := s.trader("shop", s.http)
	shop.awaits("id=INV-1")
	shop.post("answers?id=INV-1&wait=1m", "").is(http.StatusOK)
	shop.get("documents?id=INV-1").is(http.StatusOK, "confidential")

	shop.token = s.output("synservice token add audit --role auditor --data hub")
	for _, path := range []string{"agreements?id=INV-1", "results", "evidence?id=INV-1"} {
		shop.get(path).is(http.StatusOK, "INV-1").lacks("confidential")
	}
	shop.get("documents?id=INV-1").is(http.StatusForbidden)
	s.call("/v1/parties/buyer/results", "", "Authorization", "Bearer "+shop.token).is(http.StatusOK, "INV-1")
	auditor := s.loggedIn(shop.token)
	auditor.get("/agreements").is(http.StatusOK, "INV-1", "Log out audit")
	auditor.get("/document?id=INV-1&pip=3C3&initiator=buyer&responder=shop&action=request").is(http.StatusForbidden)
	s.run(0, "synservice token revoke audit --data hub")
	auditor.get("/agreements").is(http.StatusUnauthorized)
}

func TestARevokedTokenEndsItsSessionsAndItsWaitingRequests(t *testing.T) {
	s := hostedSite(t, "shop")
	own, token := s.shopServer(), s.ownToken("shop", "anna", "clerk")
	s.run(1, "partner token add ANNA --role reader --creds shop.creds").printsErr("revoke it first")
	s.run(0, "partner token list --creds shop.creds").prints("anna", "clerk").lacks(token)
	sessions := []visitor{s.loggedIn(token), own.loggedIn(token)}
	waiting := make(chan answer)
	go func() {
		waiting <- own.call("/v1/parties/shop/conversations?awaiting=me&wait=1m", "", "Authorization", "Bearer "+token)
	}()
	s.run(0, "partner token revoke anna --creds shop.creds")
	for _, v := range sessions {
		v.get("/").is(http.StatusUnauthorized)
		v.try("GET /v1/parties/shop/conversations", token).is(http.StatusUnauthorized)
	}
	s.run(4, ordersFromShop+" --wait 0 --id PO-1")
	hubtest.Receive(t, "the answer", waiting).is(http.StatusUnauthorized)
	s.run(0, "partner token list --creds shop.creds").printsErr("none")
	own.loggedIn(s.ownToken("shop", "anna", "reader"))
}

func TestATokenCannotOutliveTheFileThatMadeIt(t *testing.T) {
	s := hostedSite(t, "shop")
	token := s.ownToken("shop", "anna", "clerk")
	session := s.loggedIn(token)
	s.run(0, "synservice party rotate shop --data hub --out second.creds")
	session.get("/").is(http.StatusOK)
	next := s.loggedIn(s.ownToken("second", "anna", "clerk"))
	s.run(0, "synservice party rotate shop --data hub --out third.creds --overlap 0")
	session.get("/").is(http.StatusUnauthorized)
	next.get("/").is(http.StatusUnauthorized)
}

func TestTheOperatorCannotMakeATokenForAFirmsOwnServer(t *testing.T) {
	s := hostedSite(t, "shop")
	s.run(1, "synservice token add olga --role clerk --of buyer --data hub").printsErr("not hosted")
	s.run(2, "partner token add olga --role clerk --party shop"+asOperator).printsErr("own credentials")
	token, reader := s.output("synservice token add olga --role clerk --of shop --data hub"), s.ownToken("shop", "ben", "reader")
	s.run(0, "synservice token list --data hub").prints("olga")
	own := visit(t, "http://"+s.shopServer().http)
	own.logIn(token, "/").is(http.StatusUnauthorized)
	own.logIn(strings.Replace(reader, "reader", "clerk", 1), "/").is(http.StatusUnauthorized)
	own.logIn(reader, "/").is(http.StatusOK)
}

func TestATokenIsStoredOnlyAsAHashAndCannotConnectToNATS(t *testing.T) {
	s := hostedSite(t, "shop")
	tokens := []string{s.ownToken("shop", "anna", "clerk"), s.output("synservice token add audit --role auditor --data hub")}
	for _, token := range tokens {
		s.storesNowhere("hub", strings.Split(token, ".")[2])
		for _, login := range []nats.Option{nats.Token(token), nats.UserInfo("shop", token)} {
			if nc, err := nats.Connect(s.listen, login); err == nil {
				nc.Close()
				t.Errorf("%.12s has connected", token)
			} else if !strings.Contains(strings.ToLower(err.Error()), "authorization") {
				t.Error(err)
			}
		}
	}
	s.eventually("cat hub/trust.json", keys.HashToken(tokens[0]))
}

func (s *site) storesNowhere(dir, secret string) {
	s.t.Helper()
	for _, name := range s.files(dir) {
		if data, _ := os.ReadFile(s.path(dir + "/" + name)); strings.Contains(string(data), secret) { // a file may have gone
			s.t.Errorf("%s is in %s", secret, name)
		}
	}
}

func TestChangesAreListedWithWhoMadeThem(t *testing.T) {
	s := newSite(t)
	s.withFirstRelease().add("hub", "party buyer")
	old := s.withFirstRelease()
	old.startHub()
	old.hub.stop()
	s.add("hub", "party shop --hosted")
	s.run(0, "synservice party set shop --trades-with buyer --data hub")
	s.startHub()
	s.ownToken("shop", "anna", "clerk")
	s.run(0, "synservice token revoke anna --of shop --data hub")
	s.run(0, "partner keys --new --creds buyer.creds")
	s.run(0, "synservice party revoke buyer --data hub")

	me := regexp.QuoteMeta(must(user.Current()).Username + "@" + must(os.Hostname()))
	want := []string{
		`- +buyer +added as party; key \w{4}(-\w{4}){3} added`, `- +operator +added as operator.*`,
		me + ` +shop +added as party; hosted true; key \w{4}(-\w{4}){3} added`, me + ` +shop +trades-with buyer`,
		`shop +shop +clerk token anna added`, me + ` +shop +clerk token anna revoked`,
		`buyer +buyer +key \w{4}(-\w{4}){3} added`, me + ` +buyer +revoked`,
	}
	const when = `\n20\S+Z +`
	got := s.output("synservice changes" + asOperator)
	if !regexp.MustCompile(`CHANGE` + when + strings.Join(want, when) + `$`).MatchString(got) {
		t.Errorf("got\n%s", got)
	}
	s.run(1, "synservice changes --creds shop.creds").printsErr("the operator's")
	s.run(0, "synservice audit"+asOperator)
}

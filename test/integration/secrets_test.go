package integration

import (
	"encoding/base64"
	"net/http"
	"testing"
)

func TestAWfXMLPasswordIsKeptAsAHashAndNeverReachesTheHub(t *testing.T) {
	s := securedSite(t).withPartnerHTTP()
	s.write("password", "open sesame\n")
	s.write("portal.hash", s.output("partner hash-password < password")+"\n")
	s.write("seller.yaml", `wfxml:
  type: line
  users: {portal: {file: portal.hash}, legacy: {env: LEGACY}}
  observers: [http://`+s.http+`/observer]
  actions: {activate: {success: active, creates: true}}
`)
	serve := "partner serve --creds seller.creds --dir seller --config seller.yaml --http " + s.http
	s.run(1, serve).printsErr(`line 3: the environment variable "LEGACY" is empty`)
	s.run(0, "partner pips --config seller.yaml")
	seller := s.serve("env LEGACY=plain-as-day " + serve).printsErr(`stored as plain text" user=legacy`)
	answer{t: t, body: seller.stderr.String()}.lacks("user=portal")

	create := `<WfMessage Version="1.0"><WfMessageHeader><Request/><Key>http://` + s.http + `/wfxml</Key></WfMessageHeader>
		<WfMessageBody><CreateProcessInstance.Request><ObserverKey>http://` + s.http + `/observer</ObserverKey><ContextData>
		<TransactionID>T-1</TransactionID><Action>activate</Action><TargetObject>a</TargetObject></ContextData>
		</CreateProcessInstance.Request></WfMessageBody></WfMessage>`
	basic := func(login string) string { return base64.StdEncoding.EncodeToString([]byte(login)) }
	for _, login := range []string{"portal:open sesame", "legacy:plain-as-day"} {
		s.call("/wfxml", create, "Authorization", "Basic "+basic(login)).is(http.StatusOK, "procid=T-1")
	}
	for _, refused := range []string{"Basic " + basic("portal:wrong"), "Bearer " + s.ownToken("seller", "anna", "clerk")} {
		s.call("/wfxml", create, "Authorization", refused).is(http.StatusUnauthorized)
	}
	for _, secret := range []string{"open sesame", "plain-as-day", basic("portal:open sesame"), s.read("portal.hash")[:60]} {
		s.storesNowhere("hub", secret)
		s.storesNowhere("seller", secret)
	}
}

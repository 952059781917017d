package policy

import (
	"strings"
	"testing"
)

const wfxmlExample = `wfxml:
  type: Subscription
  users: {portal: secret}
  observers: ["https://erp.example/hooks/wf", "http://127.0.0.1:9000"]
  url: https://shop.example/wfxml
  actions:
    Activate: {process: Provision, success: active, failure: broken, creates: true}
`

func TestWfXMLIsOnlyThereIfItIsConfigured(t *testing.T) {
	if w := mustParse(t, example).WfXML; w != nil {
		t.Errorf("without a section: %+v", w)
	}
	w := mustParse(t, wfxmlExample).WfXML
	if w.Type != "subscription" || w.Field != "state" || w.Actions["activate"] != (Action{"provision", "active", "broken", true}) {
		t.Errorf("got %+v", w)
	}
}

func TestAnObserverMustBeAtOrBelowAnAllowedAddress(t *testing.T) {
	w := mustParse(t, wfxmlExample).WfXML
	for address, want := range map[string]bool{
		"https://erp.example/hooks/wf":             true,
		"HTTPS://ERP.example:443/hooks/wf/a?b=c":   true,
		"https://erp.example/hooks/%77f/":          true,
		"http://127.0.0.1:9000":                    true,
		"http://127.0.0.1:9000/any":                true,
		"http://127.0.0.1:90001/":                  false,
		"http://127.0.0.1/":                        false,
		"http://erp.example:443/hooks/wf":          false,
		"https://erp.example:8443/hooks/wf":        false,
		"https://erp.example.other.example/hooks/": false,
		"https://erp.example@other.example/hooks":  false,
		"https://user@erp.example/hooks/wf":        false,
		"https://erp.example/hooks":                false,
		"https://erp.example/hooks/wf2":            false,
		"https://erp.example/hooks/WF":             false,
		"https://erp.example/hooks%2Fwf":           false,
		"https://erp.example/hooks/wf/../x":        false,
		"https://erp.example/hooks/wf/%2e%2e/x":    false,
		"https://erp.example/hooks/wf/..%2Fx":      false,
		"https://erp.example/hooks/wf/..;/x":       false,
		`https://erp.example/hooks/wf/..\x`:        false,
	} {
		u, err := ParseAddress(address)
		if got := err == nil && w.Allows(u); got != want {
			t.Errorf("%s: allowed is %v (%v)", address, got, err)
		}
	}
}

func TestAnErrorInWfXMLIsReportedWithItsLine(t *testing.T) {
	for _, c := range []struct{ old, new, line, want string }{
		{"type: Subscription", "type:", "line 2", "name the type"},
		{"{portal: secret}", "", "line 3", "users is empty"},
		{"secret", `""`, "line 3", "a password"},
		{"portal", `"a:b"`, "line 3", "without a colon"},
		{"https://erp.example", "erp.example", "line 4", "not an HTTP URL"},
		{"hooks/wf", "hooks/*", "line 4", "wildcard"},
		{"  observers", "  #", "line 1", "list the addresses"},
		{"/wfxml", "/wfxml?a=b", "line 5", "without a query"},
		{"url: https://shop.example/wfxml", "path: wfxml", "line 5", "write a path"},
		{"url: https://shop.example/wfxml", "path: /a/../b", "line 5", "write a path"},
		{"url: https://shop.example/wfxml", "path: /a/{b}", "line 5", "write a path"},
		{"url: https://shop.example/wfxml", "path: //a", "line 5", "write a path"},
		{"url: https://shop.example/wfxml", "path: /static/wf", "line 5", "served already"},
		{"    Activate", "    #", "line 6", "at least one action"},
		{"Activate", `"*"`, "line 7", "name each action"},
		{"success: active, ", "", "line 7", "needs success"},
		{"failure: broken, ", "", "line 7", "needs failure"},
		{"process: Provision, ", "", "line 7", "cannot fail"},
		{"Provision", `""`, "line 7", "not a name"},
		{"creates", "create", "line 7", "create"},
	} {
		_, err := parse([]byte(strings.Replace(wfxmlExample, c.old, c.new, 1)), ".")
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.line) {
			t.Errorf("%q for %q: %v, want %s: %s", c.new, c.old, err, c.line, c.want)
		}
	}
}

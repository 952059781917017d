package integration

import (
	"os"
	"testing"
)

func TestAHugeFileThatIsNamedByMistakeIsRefusedUnread(t *testing.T) {
	s := securedSite(t)
	s.write("huge", "")
	must(0, os.Truncate(s.path("huge"), 65<<20))
	s.write("json.yaml", "pips: [{code: 3C3, request: {json: {schema: huge}}}]")
	s.write("xsd.yaml", "pips: [{code: 3C3, request: {xsd: huge}}]")
	for _, line := range []string{
		"partner pips --config huge",
		"partner pips --config json.yaml",
		"partner pips --config xsd.yaml",
		"partner list --creds huge",
		"partner verify order.json --keys huge",
		"synservice serve --data other --tls --tls-cert huge --tls-key huge",
	} {
		s.start(line).printsErr("huge is too large")
	}
}

package policy_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/synservice/synservice/internal/partner/policy"
)

func TestWhoMaySendIsLogged(t *testing.T) {
	check := func(file, want string) {
		t.Helper()
		var log strings.Builder
		if p, err := policy.Load(file); err != nil {
			log.WriteString(err.Error())
		} else {
			p.LogSenders(slog.New(slog.NewTextHandler(&log, nil)))
		}
		if !regexp.MustCompile(want).MatchString(log.String()) {
			t.Errorf("got %s, want %s", &log, want)
		}
	}
	check("", "INFO.*anyone may send any PIP")
	for source, want := range map[string]string{
		"":                  "WARN.*anyone may send any PIP.*partner.yaml",
		"# counterparts:\n": "WARN.*anyone may send any PIP",
		"counterparts:\n":   "WARN.*nobody may send",

		"counterparts: {b: {}, a: {receive: {3c3: {}, 3A4: {}}}}":               "a: 3A4, 3C3; b: only 0A1; anyone else: nothing",
		"counterparts: {a: {receive: {'*': {}}}, '*': {receive: {3A2: {}}}}":    "a: any PIP; anyone else: 3A2",
		"counterparts: {'*': {receive: {'*': {}}}}":                             `"anyone: any PIP"`,
		"counterparts:\n  a:\n    receive:\n      3A4:\n        command: “./x”": "line 5: replace the curly quotes",
		"counterparts:\n\u00a0\u00a0a:\n":                                       "line 2: replace the no-break",
	} {
		file := filepath.Join(t.TempDir(), "partner.yaml")
		if err := os.WriteFile(file, []byte(source), 0o666); err != nil {
			t.Fatal(err)
		}
		check(file, want)
	}
}

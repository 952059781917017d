package integration

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDemoShowsDisagreementOnlyWithoutSync(t *testing.T) {
	s := newSite(t)
	s.run(0, "synservice demo").prints("3B12", "they DISAGREE", "expected 522.00",
		"With sync none, the sides ended with different answers in 2 of 2", "With sync full, the sides ended with different answers in 0 of 6")
}

func TestTheReadmesCommandsWork(t *testing.T) {
	s := newSite(t)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(string(must(os.ReadFile("../../README.md"))), -1)
	for _, block := range blocks {
		switch script := block[1]; {
		case strings.HasPrefix(script, "go "): // the demo and these tests
		case script == "synservice serve":
			s.startHub()
		case strings.HasPrefix(script, "partner serve"):
			s.serve(script)
		default:
			s.shell("set -e\n" + script + "\nwait").exits(0)
		}
	}
	s.holds("confirmation.json", confirmation+"\n")
	s.read("seller/agreed/buyer/3A4/PO-1.json")
	s.read("seller/agreed/buyer/3A4/PO-4.json")
}

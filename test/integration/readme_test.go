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

func scriptsIn(page string) (scripts []string) {
	fenced := regexp.MustCompile("(?s)```sh\n(.*?)\n```")
	for _, block := range fenced.FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
		scripts = append(scripts, block[1])
	}
	return scripts
}

func TestTheReadmesCommandsWork(t *testing.T) {
	s := newSite(t)
	for _, script := range scriptsIn("../../README.md") {
		switch {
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

func TestTheTutorialsCommandsWork(t *testing.T) {
	s := newSite(t)
	must(0, os.CopyFS(s.dir, os.DirFS("../../docs/tutorial")))
	var printed strings.Builder
	for _, script := range scriptsIn("../../docs/tutorial.md") {
		first, _, _ := strings.Cut(script, "\n")
		switch command, _, _ := strings.Cut(first, " "); {
		case script == "synservice serve --data hub":
			s.startHub()
			continue
		case strings.HasPrefix(script, "partner serve"):
			s.serve(script)
			continue
		case command == "ls" || command == "cat" || command == "grep": // a reader looks again until the file is there
			s.shell("until " + first + "; do sleep 0.1; done >/dev/null 2>&1").exits(0)
		}
		printed.WriteString(s.shell("set -e\n" + script).exits(0).stdout.String())
	}
	for _, want := range []string{
		"awaits-answer", "success: DN-1", "The price is 4.35", "retried as INV-1_attempt-2", "the document says 522.00",
		"signed with its pinned key",
	} {
		if !strings.Contains(printed.String(), want) {
			t.Errorf("no command has printed %q", want)
		}
	}
	s.holds("buyer/agreed/seller/3C3/INV-1.xml", s.read("corrected.xml"))
	s.run(3, "partner verify INV-1.evidence invoice.xml --keys seller.keys")
	s.run(1, "partner send corrected.xml --id again --to buyer --pip 3C3 --creds seller.creds --config seller.yaml").
		printsErr("has been agreed")
}

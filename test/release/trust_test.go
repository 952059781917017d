package release

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryCannotInTheTableOfTrustNamesATestThatExists(t *testing.T) {
	page, err := os.ReadFile("../../docs/trust.md")
	if err != nil {
		t.Fatal(err)
	}
	var tests []byte
	for _, pattern := range []string{"../*/*_test.go", "../../internal/*/*/*_test.go"} {
		names, _ := filepath.Glob(pattern)
		for _, name := range names {
			source, _ := os.ReadFile(name)
			tests = append(tests, source...)
		}
	}
	_, table, _ := strings.Cut(string(page), "| Who | Can | Cannot | Test |\n|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	for row := range strings.SplitSeq(table, "\n") {
		names := regexp.MustCompile(`Test\w+`).FindAllString(row, -1)
		missing := func(name string) bool { return !bytes.Contains(tests, []byte("func "+name+"(")) }
		if len(names) == 0 || slices.ContainsFunc(names, missing) {
			t.Errorf("no such test: %s", row)
		}
	}
}

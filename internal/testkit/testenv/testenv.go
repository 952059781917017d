// Package testenv finds what tests need from outside the repository. A test
// that lacks it skips and says why; with CI=true it fails instead, so that a
// green build has run everything.
package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Sample returns the absolute path of ../shared/samples/rel, seen from the
// repository's root. The samples are third parties' files, which we do not ship.
func Sample(t testing.TB, rel string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("SYN_SAMPLES"), filepath.Join(Root(t), "..", "shared", "samples")), filepath.FromSlash(rel))
	if _, err := os.Stat(path); err != nil {
		missing(t, "the sample "+rel, err)
	}
	return path
}

// Tool returns the path of a program, such as xmllint or docker.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, "the program "+name, err)
	}
	return path
}

// Saxon requires Java and Saxon-HE.
func Saxon(t testing.TB) {
	t.Helper()
	Tool(t, "java")
	if _, err := os.Stat(cmp.Or(os.Getenv("SYN_SAXON"), "/usr/share/java/Saxon-HE.jar")); err != nil {
		missing(t, "Saxon-HE", err)
	}
}

// BouncyCastle requires Java with its compiler, Bouncy Castle and JavaMail, and returns their class path.
func BouncyCastle(t testing.TB) string {
	t.Helper()
	Tool(t, "java")
	var jars []string
	for _, name := range []string{"bcprov", "bcpkix", "bcutil", "bcmail", "javax.mail", "javax.activation"} {
		jars = append(jars, "/usr/share/java/"+name+".jar")
		if _, err := os.Stat(jars[len(jars)-1]); err != nil {
			missing(t, "Debian's libbcmail-java and libmail-java", err)
		}
	}
	return strings.Join(jars, ":")
}

func missing(t testing.TB, what string, err error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s, and CI=true forbids skipping it: %v", what, err)
	}
	t.Skipf("skipped: this test needs %s: %v", what, err)
}

// Read before any test can change directory.
var startDir, startErr = os.Getwd()

// Root returns the folder of the repository.
func Root(t testing.TB) string {
	t.Helper()
	if startErr != nil {
		t.Fatal(startErr)
	}
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("no go.mod at or above %s: run the tests inside the repository", startDir)
	return ""
}

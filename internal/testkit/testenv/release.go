package testenv

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os/exec"
	"testing"
)

// FirstRelease is the commit of release 0.1.0, whose programs, libraries and stores must keep working.
const FirstRelease = "6d6a1f6"

// Source returns the files of a commit, from the git history. A shallow clone or an archive does not have them.
func Source(t testing.TB, commit string) fs.FS {
	t.Helper()
	if testing.Short() {
		t.Skip("skipped: reading a release from the git history is too slow for -short")
	}
	data, err := exec.Command(Tool(t, "git"), "-C", Root(t), "archive", "--format=zip", "-0", commit).Output()
	if err != nil {
		missing(t, "commit "+commit+" in the git history", err)
	}
	files, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return files
}

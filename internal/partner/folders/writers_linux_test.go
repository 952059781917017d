package folders

import (
	"os"
	"testing"
)

func TestALeaseDetectsAFileThatIsOpenForWriting(t *testing.T) {
	f := open(t)
	file := must(os.Create(f.path("outbox/order.xml")))
	while := f.writers.isOpen(file.Name())
	must(0, file.Close())
	if after := f.writers.isOpen(file.Name()); !while || after {
		t.Errorf("open for writing: %v while it is, and %v after", while, after)
	}
}

// For another user's file no lease is granted, so inotify is the only source.
func TestInotifyDetectsAWriteWithoutAClose(t *testing.T) {
	f := open(t)
	want := func(when, name string, want bool) {
		t.Helper()
		if got := f.writers.unclosed(f.path("outbox/buyer/3C3", name)); got != want {
			t.Errorf("%s: unclosed is %v", when, got)
		}
	}
	must(0, os.Symlink(t.TempDir(), f.path("outbox/buyer")))
	must(0, os.Mkdir(f.path("outbox/buyer/3C3"), 0o777))
	want("before there is a file", "a.tmp", false)

	file := must(os.Create(f.path("outbox/buyer/3C3/a.tmp")))
	must(file.WriteString("UNB+"))
	want("after a write", "a.tmp", true)
	must(os.ReadFile(file.Name()))
	want("after a reader has closed it", "a.tmp", true)
	must(0, os.Rename(file.Name(), f.path("outbox/buyer/3C3/a.edi")))
	want("after a rename", "a.edi", true)
	want("under its old name", "a.tmp", false)
	must(0, file.Close())
	want("after the close", "a.edi", false)

	file = must(os.Create(f.path("outbox/buyer/3C3/b.edi")))
	defer file.Close()
	must(file.WriteString("UNB+"))
	must(0, os.Rename(f.path("outbox/buyer/3C3/a.edi"), file.Name()))
	must(file.WriteString("UNOA"))
	want("after a finished file has replaced it", "b.edi", false)
}

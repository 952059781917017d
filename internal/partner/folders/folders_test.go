package folders

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T) *Folders {
	f := must(Open(t.TempDir(), "seller", slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { must(0, f.Close()) })
	return f
}

func order(id string) conversation.Ref {
	return conversation.Ref{ID: id, PIP: "3A4", Initiator: "buyer", Responder: "seller"}
}

func FuzzAnIDStaysInItsFolderAndCanBeReadBack(f *testing.F) {
	for _, id := range []string{"PO-1", "..", "../../etc/passwd", `C:\x`, ".hidden", "a.tmp", "a.tmp-1", "a.part", "NUL", "con.1", "50%", "%2F", "a~0123456789abcdef", "Müller 1", strings.Repeat("語", 255)} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		id, err := agreement.ParseID(id)
		if err != nil {
			return
		}
		for i := range 3 {
			path := (&Folders{party: "seller"}).nameFor(agreed, order(id), "response.json").variant(i)
			dir, file := filepath.Split(path)
			if dir != filepath.FromSlash("agreed/buyer/3A4/") || len(file) > 255 || ignored(file) || device.MatchString(file) || strings.ContainsAny(file, `<>:"\|?* `) {
				t.Errorf("%q is filed as %s", id, path)
			}
			if ignored(strings.TrimSuffix(file, "response.json") + "xml") {
				t.Errorf("an answer under the name of %q would be ignored", id)
			}
			if gotID, gotTag := parseName(strings.TrimSuffix(file, ".json")); gotID != id && gotTag != tag(order(id)) {
				t.Errorf("%q is filed as %s, which reads as %q", id, file, gotID)
			}
		}
	})
}

func (f *Folders) deliverAgreed(ref conversation.Ref, body string) error {
	return f.deliver(delivery{Ref: ref, Purpose: "agreed"}, "1", f.nameFor(agreed, ref, "xml"), []byte(body))
}

// take acts as the ERP: it returns what is in agreed/, and removes it.
func (f *Folders) take() (bodies []string) {
	for _, file := range must(filepath.Glob(f.path("agreed", "*", "*", "*"))) {
		bodies = append(bodies, string(must(os.ReadFile(file))))
		must(0, os.Remove(file))
	}
	return bodies
}

func TestACrashAtAnyPointDeliversOnce(t *testing.T) {
	ref := order("PO-1")
	for point, crash := range map[string]func(f *Folders, record, staged string){
		"before anything": func(*Folders, string, string) {},
		"while staging":   func(_ *Folders, _, staged string) { must(0, os.WriteFile(staged, []byte("or"), 0o666)) },
		"while writing the record": func(_ *Folders, file, staged string) {
			must(0, errors.Join(os.WriteFile(staged, []byte("order"), 0o666), os.WriteFile(file+stagedExt, []byte("{"), 0o666)))
		},
		"before the rename": func(f *Folders, _, staged string) {
			must(0, errors.Join(f.deliverAgreed(ref, "order"), os.Rename(f.path("agreed/buyer/3A4/PO-1.xml"), staged)))
		},
		"after the rename": func(f *Folders, _, _ string) { must(0, f.deliverAgreed(ref, "order")) },
	} {
		f := open(t)
		file := f.recordPath(delivery{Ref: ref, Purpose: "agreed"}, "1")
		crash(f, file, stagedPath(file))
		got := f.take()
		for range 2 {
			must(0, f.deliverAgreed(ref, "order"))
			got = append(got, f.take()...)
		}
		if len(got) != 1 || got[0] != "order" {
			t.Errorf("after a crash %s the ERP got %q", point, got)
		}
	}
}

func TestConversationsThatShareANameOverwriteNothing(t *testing.T) {
	f, reverse := open(t), conversation.Ref{ID: "1", PIP: "3A4", Initiator: "seller", Responder: "buyer"}
	long := strings.Repeat("x", 254)
	for _, ref := range []conversation.Ref{order("1"), reverse, order(long + "a"), order(long + "b")} {
		must(0, f.deliverAgreed(ref, "order"))
	}
	if got := f.take(); len(got) != 4 {
		t.Errorf("%d files for 4 conversations", len(got))
	}
}

func TestAFolderHasOneProcessAndOneParty(t *testing.T) {
	f := must(Open(t.TempDir(), "seller", nil))
	if _, err := Open(f.dir, "seller", nil); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second process got %v", err)
	}
	must(0, f.Close())
	if _, err := Open(f.dir, "buyer", nil); err == nil || !strings.Contains(err.Error(), "belongs to the party seller") {
		t.Errorf("another party got %v", err)
	}
}

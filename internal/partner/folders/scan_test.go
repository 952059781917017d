package folders

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/syntest"
)

func write(path, content string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o777))
	must(0, os.WriteFile(path, []byte(content), 0o666))
}

func (f *Folders) want(t *testing.T, folder folder, want ...string) {
	t.Helper()
	var got []string
	must(0, fs.WalkDir(os.DirFS(f.path(string(folder))), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got = append(got, path)
		}
		return err
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s/: %s", folder, diff)
	}
}

func TestOnlyAnExtensionIsStripped(t *testing.T) {
	for file, want := range map[string]string{
		"INV-2026.001": "INV-2026.001", "INV-2026.001.xml": "INV-2026.001", "a.x12": "a", "a": "a", "a.b-c": "a.b-c", "a.abcdefgh": "a", "a.abcdefghi": "a.abcdefghi",
	} {
		if got, _ := parseName(file); got != want {
			t.Errorf("%s has the id %s, want %s", file, got, want)
		}
	}
}

func newScanner(t *testing.T) *scanner {
	manager := syntest.NewHub(t).Manager(conversation.Config{Party: "seller"})
	return &scanner{Folders: open(t), policy: must(policy.Load("")), manager: manager, misnamed: map[string]bool{}}
}

func TestARefusedFileCollidesWithNoOtherName(t *testing.T) {
	s := newScanner(t)
	for _, path := range []string{"outbox/buyer", "reject/buyer", "outbox/a/b/c/d.xml", "outbox/buyer/9Z9/1.xml", "outbox/buyer/9Z9/1.xml", "outbox/buyer/9Z9/1.json"} {
		write(s.path(path), "text")
		must(0, s.claim(filepath.Join(string(claimed), "1"), path))
		must(0, s.takeClaimed(t.Context()))
	}
	must(0, s.deliver(delivery{Ref: order("1"), Purpose: "request"}, "1", s.nameFor(failed, order("1"), "xml"), nil))
	s.want(t, failed, "buyer/3A4/1.xml",
		"buyer/9Z9/1~not-taken-2.reason.txt", "buyer/9Z9/1~not-taken-2.xml", "buyer/9Z9/1~not-taken-3.json", "buyer/9Z9/1~not-taken-3.reason.txt",
		"buyer/9Z9/1~not-taken.reason.txt", "buyer/9Z9/1~not-taken.xml",
		"~misplaced/buyer~not-taken", "~misplaced/buyer~not-taken-2", "~misplaced/buyer~not-taken-2.reason.txt", "~misplaced/buyer~not-taken.reason.txt",
		"~misplaced/d~not-taken.reason.txt", "~misplaced/d~not-taken.xml")
}

func TestALinkToAFolderIsFollowedOrLeftAlone(t *testing.T) {
	f, elsewhere := open(t), t.TempDir()
	write(filepath.Join(elsewhere, "party/3C3/1.xml"), "")
	write(filepath.Join(elsewhere, "pip/2.xml"), "")
	write(f.path("outbox/b/3A4/3.xml"), "")
	for link, target := range map[string]string{"a": "party", "b/3C3": "pip", "b/3A4/deep": "pip", "b/3A4/4.xml": "pip/2.xml", "c": "unmounted"} {
		must(0, os.Symlink(filepath.Join(elsewhere, target), f.path("outbox", link)))
	}
	var got []string
	err := walker{root: f.dir, followLinks: true, visit: func(path string, _ fs.DirEntry) error {
		got = append(got, path)
		return nil
	}}.walk()
	if diff := cmp.Diff([]string{"outbox/a/3C3/1.xml", "outbox/b/3A4/3.xml", "outbox/b/3A4/4.xml", "outbox/b/3C3/2.xml"}, got); diff != "" || err == nil {
		t.Errorf("the links that are left alone gave the error %v\n%s", err, diff)
	}
}

func TestAnAnswerReplayedAfterACrashAppliesOnlyToItsOwnRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a hub")
	}
	ctx, hub, f := hubtest.Context(t), syntest.NewHub(t), open(t)
	s := &scanner{Folders: f, policy: must(policy.Load("")), manager: hub.Manager(conversation.Config{
		Party: "seller", Handle: func(_ context.Context, doc *conversation.Received) ([]byte, error) {
			return nil, f.AddPending(doc)
		},
	})}
	buyer := hub.Manager(conversation.Config{Party: "buyer"})
	send := func(body string) {
		must(buyer.Start(ctx, conversation.Request{ID: "1", To: "seller", PIP: "3A4", Document: []byte(body), AwaitCorrection: true}))
		hubtest.Eventually(t, "it is pending", func() bool {
			got, _ := os.ReadFile(f.path("pending/buyer/3A4/1.json"))
			return string(got) == body
		})
	}
	drop := func(batch, path, body string) claim {
		write(f.path(path), body)
		must(0, s.claim(filepath.Join(string(claimed), batch), path))
		return claim{f.path(string(claimed), batch), path}
	}

	send(`{"item": "unobtainium"}`)
	rejection := drop("1", "reject/buyer/3A4/1.txt", "no such item")
	drop("1", "respond/buyer/3A4/1.json", `{"confirmed": "unobtainium"}`)
	must(0, s.submit(ctx, rejection)) // and the crash comes before the file is removed
	hubtest.Eventually(t, "the buyer knows", func() bool { return must(buyer.Get(order("1"))).Rejection != "" })
	send(`{"item": "bearing"}`)
	must(0, s.takeClaimed(ctx))
	f.want(t, pending, "buyer/3A4/1.json")
	f.want(t, failed, "buyer/3A4/1~not-taken.json", "buyer/3A4/1~not-taken.reason.txt")

	must(0, s.submit(ctx, drop("2", "respond/buyer/3A4/1.json", `{"confirmed": "bearing"}`)))
	judge := hub.Manager(conversation.Config{Party: "buyer", Handle: func(context.Context, *conversation.Received) ([]byte, error) {
		return nil, conversation.Reject("too dear")
	}})
	must(judge.Wait(ctx, order("1")))
	if must(s.manager.Wait(ctx, order("1"))).State != agreement.StateFailure {
		t.Fatal("the conversation has not failed")
	}
	must(0, s.takeClaimed(ctx))
	f.want(t, failed, "buyer/3A4/1~not-taken.json", "buyer/3A4/1~not-taken.reason.txt")
	f.want(t, claimed)
}

func TestAFileThatIsLeftClaimedIsNotRefusedForItsOwnFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a hub")
	}
	ctx, hub, f := hubtest.Context(t), syntest.NewHub(t), open(t)
	manager := hub.Manager(conversation.Config{Party: "seller", Ended: f.Ended})
	s := &scanner{Folders: f, policy: must(policy.Load("")), manager: manager}
	drop := func(batch string) claim {
		const path = "outbox/buyer/3C3/1.json"
		write(f.path(path), "{}")
		must(0, s.claim(filepath.Join(string(claimed), batch), path))
		return claim{f.path(string(claimed), batch), path}
	}
	must(0, s.submit(ctx, drop("1"))) // and the crash comes before the file is removed
	hub.Manager(conversation.Config{Party: "buyer", Handle: func(context.Context, *conversation.Received) ([]byte, error) {
		return nil, conversation.Reject("no")
	}})
	ref := conversation.Ref{ID: "1", PIP: "3C3", Initiator: "seller", Responder: "buyer"}
	hubtest.Eventually(t, "the failure is delivered", func() bool { return must(manager.Get(ref)).EndTaken })
	must(0, s.takeClaimed(ctx))
	f.want(t, claimed)
	f.want(t, failed, "buyer/3C3/1.json", "buyer/3C3/1.reason.txt")

	drop("2")
	must(0, s.takeClaimed(ctx))
	f.want(t, failed, "buyer/3C3/1.json", "buyer/3C3/1.reason.txt",
		"buyer/3C3/1~not-taken.json", "buyer/3C3/1~not-taken.reason.txt")
}

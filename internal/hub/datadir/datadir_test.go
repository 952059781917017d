package datadir_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func add(name agreement.Party) func(*trust.Registry, bool) error {
	return func(r *trust.Registry, _ bool) error {
		r.Merge(&trust.Member{Name: name})
		return nil
	}
}

func TestConcurrentUpdatesLoseNothingAndShareOneSecret(t *testing.T) {
	f := datadir.Folder(t.TempDir() + "/new")
	seeds := make([]string, 4)
	var updates sync.WaitGroup
	for i := range seeds {
		updates.Go(func() { seeds[i] = must(f.Update(add(agreement.Party(fmt.Sprint("p", i))))).Secrets[0].Seed })
	}
	updates.Wait()
	r := must(f.Load())
	for _, seed := range seeds {
		if seed != r.Secrets[0].Seed || len(r.Members) != len(seeds) {
			t.Fatalf("%d members, or another secret", len(r.Members))
		}
	}
}

func TestAFailedUpdateWritesNothing(t *testing.T) {
	f, failure := datadir.Folder(t.TempDir()), errors.New("no")
	_, err := f.Update(func(*trust.Registry, bool) error { return failure })
	if r := must(f.Load()); !errors.Is(err, failure) || r != nil {
		t.Errorf("got %v, and a registry: %v", err, r != nil)
	}
}

func TestAFolderTakesMembersOnlyFromItsOwnHub(t *testing.T) {
	log, f := must(datadir.Folder(t.TempDir()).Update(add("buyer"))), datadir.Folder(t.TempDir())
	must(f.Merge(log))
	must(f.Update(add("seller")))
	if r := must(f.Merge(log)); r.Secrets[0].Seed != log.Secrets[0].Seed || len(r.Members) != 2 {
		t.Errorf("got %d members, or another secret", len(r.Members))
	}
	other := must(datadir.Folder(t.TempDir()).Update(add("stranger")))
	if _, err := f.Merge(other); !errors.Is(err, trust.ErrOtherHub) || must(f.Load()).Find("stranger") != nil {
		t.Errorf("another hub's registry gives %v", err)
	}
}

func TestAnUnreadableFileIsReportedWithoutItsContents(t *testing.T) {
	f := datadir.Folder(t.TempDir())
	seed := must(f.Update(add("buyer"))).Secrets[0].Seed
	for contents, want := range map[string]string{
		`{"secret": "` + seed + `"}`:                              "is damaged",
		`{"secret": {"seed": "no key"}}`:                          "is damaged",
		`{"secret": {"seed": "` + seed + `"}, "members": [null]}`: "is damaged",
		`{"version": 3}`:                                          "newer release",
	} {
		must(0, os.WriteFile(f.File(), []byte(contents), 0o600))
		if _, err := f.Load(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), seed) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

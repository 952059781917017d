package hub

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
)

func TestAConfirmationThatCannotBeWrittenIsTriedAgain(t *testing.T) {
	folder := datadir.Folder(t.TempDir())
	registry, err := folder.Update(func(*trust.Registry, bool) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	r := &registrySync{hub: new(hub), folder: folder, registry: registry}
	obstacle := filepath.Join(string(folder), "hub.json")
	if err := os.MkdirAll(filepath.Join(obstacle, "inner"), 0o700); err != nil {
		t.Fatal(err)
	}
	if r.confirm(t.Context()) == nil {
		t.Fatal("the status has replaced a folder")
	}
	if err := os.RemoveAll(obstacle); err != nil {
		t.Fatal(err)
	}
	if err := r.confirm(t.Context()); err != nil || folder.Status().HubKey != registry.Current().Signing {
		t.Errorf("the status is %+v, with the error %v", folder.Status(), err)
	}
}

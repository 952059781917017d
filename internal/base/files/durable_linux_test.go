package files

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// A test cannot see a sync. It can see that the folder itself is opened after its last change, which nothing else needs.
func TestTheFolderIsSyncedAfterItChanges(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"WriteSecret":  func(path string) error { return WriteSecret(path, []byte("a")) },
		"Replace":      func(path string) error { return Replace(path, []byte("a")) },
		"WriteInPlace": func(path string) error { return WriteInPlace(path, []byte("a")) },
		"MkdirAll":     func(path string) error { return MkdirAll(filepath.Join(path, "a", "b"), 0o777) },
		"Rename":       func(path string) error { return Rename(t.TempDir(), path) },
	} {
		dir := t.TempDir()
		watch, err := unix.InotifyInit1(unix.IN_NONBLOCK)
		if err != nil {
			t.Fatal(err)
		}
		events := os.NewFile(uintptr(watch), "inotify")
		if _, err := unix.InotifyAddWatch(watch, dir, unix.IN_CREATE|unix.IN_MOVED_TO|unix.IN_OPEN); err != nil {
			t.Fatal(err)
		}
		if err := change(filepath.Join(dir, "new")); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		buffer := make([]byte, 4096)
		n, err := events.Read(buffer)
		synced := false
		for rest := buffer[:n]; len(rest) > 0; {
			mask, nameLength := binary.NativeEndian.Uint32(rest[4:]), binary.NativeEndian.Uint32(rest[12:])
			synced = mask&unix.IN_OPEN != 0 && (synced || nameLength == 0)
			rest = rest[unix.SizeofInotifyEvent+nameLength:]
		}
		if closeErr := events.Close(); !synced || err != nil || closeErr != nil {
			t.Errorf("%s: synced = %t, %v, %v", name, synced, err, closeErr)
		}
	}
}

func TestADeviceIsWrittenThrough(t *testing.T) {
	if err := Replace(os.DevNull, []byte("a")); err != nil {
		t.Error(err)
	}
}

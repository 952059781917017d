package folders

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

const watchedEvents = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

// writers knows which dropped files have been written to and not closed since, whoever owns them.
type writers struct {
	roots []string
	fault error // why there is no inotify
	fd    int
	file  *os.File
	done  chan struct{}

	mu      sync.Mutex
	dirs    map[int]*watchedDir // by watch descriptor
	renamed uint32              // the cookie of an unclosed file that is between two names
	buffer  [16 << 10]byte
}

type watchedDir struct {
	path     string
	depth    int
	unclosed map[string]bool
}

// watchWriters watches the drop folders until close. What it cannot watch, refresh reports.
func watchWriters(roots []string) *writers {
	w := &writers{roots: roots, done: make(chan struct{}), dirs: map[int]*watchedDir{}}
	w.fd, w.fault = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if w.fault != nil {
		return w
	}
	w.file = os.NewFile(uintptr(w.fd), "inotify")
	_ = w.refresh() // the first scan reports it
	// Events are read as they come, so that a new folder is watched before its first file is written.
	go func() {
		defer close(w.done)
		if conn, err := w.file.SyscallConn(); err == nil {
			_ = conn.Read(func(uintptr) bool { // until the file is closed
				w.mu.Lock()
				defer w.mu.Unlock()
				w.drain()
				return false
			})
		}
	}()
	return w
}

func (w *writers) close() error {
	if w.fault != nil {
		return nil
	}
	err := w.file.Close()
	<-w.done
	return err
}

// refresh watches the folders that no event tells of, such as a link's target that has come back.
func (w *writers) refresh() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.fault
	for _, root := range w.roots {
		if err == nil {
			err = w.watch(root, 0)
		}
	}
	if err != nil {
		return fmt.Errorf("another user's unfinished files may go unnoticed: check the limits in sysctl fs.inotify: %w", err)
	}
	return nil
}

func (w *writers) watch(path string, depth int) error {
	wd, err := unix.InotifyAddWatch(w.fd, path, watchedEvents)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
		return err
	} else if err != nil {
		return nil // it is no folder, or the scan cannot read it either
	}
	if w.dirs[wd] == nil {
		w.dirs[wd] = &watchedDir{unclosed: map[string]bool{}}
	}
	w.dirs[wd].path, w.dirs[wd].depth = path, depth
	if depth == pipDepth {
		return nil
	}
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if err == nil && entry.Type()&(fs.ModeDir|fs.ModeSymlink) != 0 {
			err = w.watch(filepath.Join(path, entry.Name()), depth+1)
		}
	}
	return err
}

// unclosed reports whether a file has been written to, and not closed since.
func (w *writers) unclosed(path string) bool {
	if w.fault != nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	// A folder has one descriptor, by whichever path it is reached.
	wd, err := unix.InotifyAddWatch(w.fd, filepath.Dir(path), watchedEvents)
	return err == nil && w.dirs[wd] != nil && w.dirs[wd].unclosed[filepath.Base(path)]
}

func (w *writers) drain() {
	for {
		n, err := unix.Read(w.fd, w.buffer[:])
		if err != nil {
			return
		}
		for rest := w.buffer[:n]; len(rest) > 0; {
			var event unix.InotifyEvent
			header, err := binary.Decode(rest, binary.NativeEndian, &event)
			if err != nil {
				return
			}
			end := header + int(event.Len)
			w.apply(event, unix.ByteSliceToString(rest[header:end]))
			rest = rest[end:]
		}
	}
}

func (w *writers) apply(event unix.InotifyEvent, name string) {
	is := func(mask uint32) bool { return event.Mask&mask != 0 }
	switch dir := w.dirs[int(event.Wd)]; {
	case is(unix.IN_Q_OVERFLOW): // a lost close would hold its file for ever
		for _, dir := range w.dirs {
			clear(dir.unclosed)
		}
	case dir == nil:
	case is(unix.IN_IGNORED):
		delete(w.dirs, int(event.Wd))
	case is(unix.IN_MODIFY), is(unix.IN_MOVED_TO) && event.Cookie == w.renamed:
		dir.unclosed[name] = true
	default:
		if is(unix.IN_MOVED_FROM) && dir.unclosed[name] {
			w.renamed = event.Cookie
		}
		delete(dir.unclosed, name)
		if is(unix.IN_CREATE|unix.IN_MOVED_TO) && dir.depth < pipDepth {
			_ = w.watch(filepath.Join(dir.path, name), dir.depth+1) // refresh reports it
		}
	}
}

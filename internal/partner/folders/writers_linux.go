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

const watchedEvents = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE |
	unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK

// writers uses inotify to track which dropped files have been written to and not closed since, whoever owns them.
type writers struct {
	dir     string
	initErr error // why inotify is not available
	fd      int
	file    *os.File
	done    chan struct{}

	mu      sync.Mutex
	dirs    map[int]*watchedDir // by watch descriptor
	renamed uint32              // the cookie of the latest IN_MOVED_FROM of an unclosed file
	buffer  [16 << 10]byte
}

type watchedDir struct {
	path     string
	depth    int
	unclosed map[string]bool
}

// watchWriters watches the drop folders in dir until close is called. Errors are reported later, by refresh.
func watchWriters(dir string) *writers {
	w := &writers{dir: dir, done: make(chan struct{}), dirs: map[int]*watchedDir{}}
	w.fd, w.initErr = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if w.initErr != nil {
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
	if w.initErr != nil {
		return nil
	}
	err := w.file.Close()
	<-w.done
	return err
}

// refresh adds watches for folders that appear without an event, such as a link's target that has come back.
func (w *writers) refresh() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.initErr
	for _, folder := range dropFolders {
		if err == nil {
			err = w.watch(filepath.Join(w.dir, string(folder)), 0)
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
		return nil // it is not a folder, or the scan cannot read it either and reports that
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

// isOpen reports whether some process is known to have the file open for writing. It prefers a lease to inotify, which
// reports a mere change of the modification time as a write.
func (w *writers) isOpen(path string) bool {
	if open, known := openForWriting(path); known {
		return open
	}
	return w.unclosed(path)
}

// openForWriting asks for a read lease, which Linux refuses while a file is open for writing.
// It grants leases only to the file's owner or with CAP_LEASE, and on local file systems.
func openForWriting(path string) (open, known bool) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false, false
	}
	defer func() { _ = unix.Close(fd) }() // which ends the lease
	// NFS and SMB refuse any lease that their server has not granted, so a refusal there proves nothing.
	var stat unix.Statfs_t
	if unix.Fstatfs(fd, &stat) != nil {
		return false, false
	}
	switch uint32(stat.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
		return false, false
	}
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return err != nil, err == nil || errors.Is(err, unix.EAGAIN)
}

// unclosed reports whether a file has been written to, and not closed since.
func (w *writers) unclosed(path string) bool {
	if w.initErr != nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	// Watching a folder again returns its existing descriptor, even if it is reached by another path.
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
	dir := w.dirs[int(event.Wd)]
	switch {
	case is(unix.IN_Q_OVERFLOW): // a close event may be lost, and its file would then never be taken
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

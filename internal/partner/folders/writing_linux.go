package folders

import (
	"errors"

	"golang.org/x/sys/unix"
)

// hold reports whether some process is known to hold the file open for writing.
// The lease comes first, because inotify takes a change of the file's time alone for a write.
func (w *writers) hold(path string) bool {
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
	// NFS and SMB refuse every lease that their server has not backed.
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

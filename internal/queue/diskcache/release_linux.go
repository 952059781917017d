package diskcache

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// release takes the file's pages out of this process's resident memory. They stay in the kernel's cache.
// The transaction keeps the map in place meanwhile. A failure would only leave the pages where they are.
func release(tx *bbolt.Tx) error {
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
	return nil
}

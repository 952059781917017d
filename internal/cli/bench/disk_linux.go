package bench

import "golang.org/x/sys/unix"

// InMemory reports whether a folder is in memory, so that syncing there costs nothing.
func InMemory(dir string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == unix.TMPFS_MAGIC
}

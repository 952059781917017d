//go:build linux || darwin || freebsd

package metrics

import "golang.org/x/sys/unix"

func disk(dir string) (free, size float64, ok bool) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return float64(stat.Bavail) * float64(stat.Bsize), float64(stat.Blocks) * float64(stat.Bsize), err == nil
}

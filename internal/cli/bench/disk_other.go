//go:build !linux

package bench

// InMemory reports whether a folder is known to be on no disk.
func InMemory(string) bool { return false }

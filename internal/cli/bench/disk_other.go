//go:build !linux

package bench

// InMemory reports whether a folder is known to be in memory.
func InMemory(string) bool { return false }

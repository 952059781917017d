//go:build !linux

package folders

// openForWriting cannot tell here. Windows refuses to rename a file that is open, which has the same effect.
func openForWriting(string) bool { return false }

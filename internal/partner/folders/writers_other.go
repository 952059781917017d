//go:build !linux

package folders

// writers detects nothing on these systems. Windows refuses to rename an open file, which has the same effect.
type writers struct{}

func watchWriters(string) *writers { return &writers{} }

func (*writers) refresh() error     { return nil }
func (*writers) isOpen(string) bool { return false }
func (*writers) close() error       { return nil }

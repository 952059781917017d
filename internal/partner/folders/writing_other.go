//go:build !linux

package folders

// writers cannot tell here. Windows refuses to rename a file that is open, which has the same effect.
type writers struct{}

func watchWriters([]string) *writers { return &writers{} }

func (*writers) refresh() error   { return nil }
func (*writers) hold(string) bool { return false }
func (*writers) close() error     { return nil }

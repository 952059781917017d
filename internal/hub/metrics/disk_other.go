//go:build !linux && !darwin && !freebsd

package metrics

// disk is not implemented on this system.
func disk(string) (free, size float64, ok bool) { return 0, 0, false }

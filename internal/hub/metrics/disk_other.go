//go:build !linux && !darwin && !freebsd

package metrics

// disk cannot tell here.
func disk(string) (free, size float64, ok bool) { return 0, 0, false }

//go:build !linux

package diskcache

import "go.etcd.io/bbolt"

// release leaves mapped pages to the operating system, which drops them when memory is short.
func release(*bbolt.Tx) error { return nil }

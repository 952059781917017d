//go:build !race

package hubtest

const slowdown = 1

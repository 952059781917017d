//go:build race

package hubtest

// slowdown allows for the race detector, under which the same work takes several times as long.
const slowdown = 3

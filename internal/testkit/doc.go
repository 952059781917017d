// Package testkit is what only tests use: real hubs, scripts for commands, and the simulator.
//
// It may import every area, and only tests may import it.
package testkit

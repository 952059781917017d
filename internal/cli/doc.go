// Package cli is what the two programs' commands have in common: exit codes, flags and printing. The commands
// themselves, the demo and the bench are below it.
//
// It may import every area but testkit.
package cli

// Package wire is what programs agree on in order to talk: subjects, queries and their payloads, keys and signatures,
// rules, and the record of refused input.
//
// It may import base and queue.
package wire

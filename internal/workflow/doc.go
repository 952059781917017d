// Package workflow is processes, events, business objects and patterns. Package engine is their state machine, and
// host runs it for the public packages process and object.
//
// It may import base, queue, wire and exchange.
package workflow

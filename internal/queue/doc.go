// Package queue is the queued transaction, by which everything durable runs. Package machine is its pure half,
// and runner drives a machine on JetStream.
//
// It may import base.
package queue

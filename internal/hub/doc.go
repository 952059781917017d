// Package hub is "synservice serve": a broker, the service and its HTTP endpoints in one process. The packages
// below it are the hub's state machine, the service around that, and the operations on its streams.
//
// It may import base, queue, wire, exchange and web, and never workflow or partner.
package hub

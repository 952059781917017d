// Package partner is "partner serve": a party's manager and engine, wired to its configuration, folders, handlers
// and HTTP endpoints.
//
// It may import base, queue, wire, exchange, workflow and web, and never hub.
package partner

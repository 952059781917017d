// Package web is the HTTP plumbing of both programs: the server, the frame of a JSON API, and its errors.
// Package pages has what the consoles share.
//
// It may import base, queue, wire and exchange, and never workflow, since the hub links it.
package web

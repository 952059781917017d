// Package base holds the plumbing that any program needs: text and encodings, durations, files, YAML, XML,
// retries and the outbound HTTP client.
//
// It imports no other area.
package base

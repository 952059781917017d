// Package outbound is the HTTP client for calls to users' servers: handlers, observers and webhooks.
package outbound

import (
	"net/http"
	"time"
)

// maxHeaderBytes replaces Go's 10 MiB for an answer's headers, which hundreds of calls at once would multiply.
const maxHeaderBytes = 256 << 10

// Transport is shared by all callers that need no settings of their own.
var Transport http.RoundTripper = NewTransport()

// NewTransport keeps enough idle connections for concurrent calls to one host. Go's default keeps only two.
func NewTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.MaxIdleConnsPerHost = t.MaxIdleConns
	t.MaxResponseHeaderBytes = maxHeaderBytes
	return t
}

// NewClient returns a client that follows no redirect. A redirect could lead to an address that nobody has allowed,
// and it turns a POST into a GET, whose 200 would accept a document that nobody has seen.
func NewClient(transport http.RoundTripper, timeout time.Duration) *http.Client {
	return &http.Client{
		Transport: transport, Timeout: timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

package api

import (
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/danielgtaylor/huma/v2"
)

const (
	// requestBytes is about what a request in progress takes, besides its body.
	requestBytes = 48 << 10
	// busyBytes bounds all requests in progress. Those that wait get three quarters, which is about 4,000 of them,
	// so that the outcomes which they wait for can still come in.
	busyBytes = 256 << 20
)

// shed is the back-pressure of HTTP: it turns requests away before their bodies are read.
func (a api) shed() func(huma.Context, func(huma.Context)) {
	var busy atomic.Int64
	return func(ctx huma.Context, next func(huma.Context)) {
		size, limit := int64(requestBytes), int64(busyBytes)
		if body, err := strconv.ParseInt(ctx.Header("Content-Length"), 10, 64); err == nil {
			size += min(body, maxBody)
		} else if ctx.Method() == http.MethodPost {
			size += maxBody
		}
		if ctx.Query("wait") != "" {
			limit = limit / 4 * 3
		}
		defer busy.Add(-size)
		if busy.Add(size) <= limit {
			next(ctx)
			return
		}
		ctx.SetHeader("Retry-After", "1")
		ctx.SetHeader("Connection", "close")
		_ = huma.WriteErr(a.API, ctx, http.StatusServiceUnavailable, "the hub has too many requests in progress, and has not read this one: repeat it, or leave out wait") // the caller has left
	}
}

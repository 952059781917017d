package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/internal/web"
)

const (
	// requestBytes is about the memory that a request in progress takes, besides its body and its response.
	requestBytes = 48 << 10
	// resultBytes covers a typical result, and its copy in the response.
	resultBytes = 2 << 10
	// busyBytes bounds all requests in progress. Requests that wait get three quarters of it, so that the outcomes which
	// they wait for can still come in. One party's waiting requests get half of that, which is about 2,000 requests.
	busyBytes    = 256 << 20
	waitingBytes = busyBytes / 4 * 3
	partyBytes   = waitingBytes / 2
)

// A budget counts the memory of requests in progress, so that excess ones are refused before their bodies are read.
type budget struct {
	mu      sync.Mutex
	total   int
	byParty map[string]int
}

// A charge is one request's part of the budget.
type charge struct {
	*budget
	party string
	bytes int
}

type chargeKey struct{}

// set changes the charge, and returns the new totals of all requests and of this party's.
func (c *charge) set(bytes int) (total, party int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.total += bytes - c.bytes
	party = c.byParty[c.party] + bytes - c.bytes
	c.byParty[c.party], c.bytes = party, bytes
	if party == 0 {
		delete(c.byParty, c.party)
	}
	return c.total, party
}

// recharge replaces the estimated size of a request's body or response by the real one.
func recharge(ctx context.Context, bytes int) {
	if c, ok := ctx.Value(chargeKey{}).(*charge); ok {
		c.set(requestBytes + bytes)
	}
}

func estimate(ctx huma.Context) int {
	if ctx.Operation().OperationID == feedOperation {
		limit, _ := strconv.ParseUint(cmp.Or(ctx.Query("limit"), "100"), 10, 16) // huma refuses a wrong one
		return min(int(limit)*resultBytes, 2*pageBytes)
	}
	if body, err := strconv.Atoi(ctx.Header("Content-Length")); err == nil {
		return min(body, maxBody)
	} else if ctx.Method() == http.MethodPost {
		return maxBody
	}
	return 0
}

// shed is middleware that answers 503 while the budget is used up.
func (a api) shed() func(huma.Context, func(huma.Context)) {
	b := &budget{byParty: map[string]int{}}
	return func(ctx huma.Context, next func(huma.Context)) {
		c := &charge{budget: b, party: strings.ToLower(strings.TrimSpace(ctx.Param("party")))}
		defer c.set(0)
		total, party := c.set(requestBytes + estimate(ctx))
		wait, _ := web.ParseWait(ctx.Query("wait")) // the handler refuses a wrong one
		mayWait := total <= waitingBytes && party <= partyBytes
		if mayWait || wait == 0 && total <= busyBytes {
			next(huma.WithValue(ctx, chargeKey{}, c))
			return
		}
		ctx.SetHeader("Retry-After", "1")
		ctx.SetHeader("Connection", "close")
		_ = huma.WriteErr(a.API, ctx, http.StatusServiceUnavailable, // an error means that the caller has gone
			"the hub has too many requests in progress, and has not read this one: repeat it, or leave out wait")
	}
}

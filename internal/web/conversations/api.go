// Package conversations is the HTTP API for one party's conversations. "partner serve" has it for its own party, and the hub
// for those that it hosts.
package conversations

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

// Paths lists the routes under /v1/parties/{party}/.
const Paths = "conversations, documents, answers, rejections, retries or withdrawals"

// Open authenticates a caller, and returns its party's clerk, which must work until ctx ends.
type Open func(context.Context, web.Caller) (*web.Clerk, error)

type api struct {
	web.API
	open Open
}

// Register adds the routes.
func Register(to web.API, open Open) {
	a := &api{API: to, open: open}
	a.sending()
	a.listing()
	a.documents()
	a.answering()
}

// A Call is a request in progress. huma reads only exported embedded structs.
type Call struct {
	web.Caller

	r     *http.Request
	w     http.ResponseWriter
	api   *api
	clerk *web.Clerk
}

// Resolve keeps the request, since huma would read a whole body into memory.
func (c *Call) Resolve(ctx huma.Context) []error {
	c.r, c.w = humago.Unwrap(ctx)
	return nil
}

func (c *Call) admit(ctx context.Context, a *api) (err error) {
	c.api = a
	c.clerk, err = a.open(ctx, c.Caller)
	return err
}

func (c *Call) within(ctx context.Context, size int64, use func(context.Context) error) error {
	return c.clerk.Within(conversation.WithActor(ctx, web.UserOf(ctx).Actor("", "a program", "HTTP")), size, use)
}

// withBody is within for the request's body, which is nil if it is empty. Without one, use may read a document of size.
func (c *Call) withBody(ctx context.Context, size int, use func(context.Context, []byte) error) error {
	if strings.HasPrefix(c.r.Header.Get("Content-Type"), "multipart/form-data") {
		return web.Invalid(errors.New("the body is a form: send the bytes as they are, as curl does with --data-binary @FILE"))
	} else if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return web.NewProblem(http.StatusUnsupportedMediaType, agreement.CodeInvalid, "send the body without a Content-Encoding")
	}
	body, err := web.SpoolerOf(c.clerk.Party).Read(c.w, c.r)
	if err != nil {
		return err
	}
	defer body.Close()
	return c.within(ctx, cmp.Or(body.Size(), int64(size)), func(ctx context.Context) error {
		data, err := body.Load(ctx)
		if err != nil {
			return err
		}
		return use(ctx, data)
	})
}

// await waits until done is true, or for a time. It then checks the token again, which may have been revoked meanwhile.
func (c *Call) await(ctx context.Context, wait time.Duration, done func() bool) error {
	if done() || wait == 0 {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	// A busy party commits far more often than its lists are worth reading.
	var rest time.Duration
	err := c.clerk.Manager.Await(waiting, func() bool {
		retry.Sleep(waiting, rest)
		start := time.Now()
		defer func() { rest = 4 * time.Since(start) }()
		return done()
	})
	if _, openErr := c.api.open(ctx, c.Caller); openErr != nil || waiting.Err() != nil {
		return openErr
	}
	return err
}

var errorMap = web.ErrorMap{
	Statuses: map[agreement.Code]int{agreement.CodeLimit: http.StatusTooManyRequests},
	Sentinels: map[error]web.Problem{
		conversation.ErrUnknown:  {Status: http.StatusNotFound, Code: "unknown"},
		conversation.ErrUsage:    {Status: http.StatusUnprocessableEntity, Code: agreement.CodeInvalid},
		conversation.ErrNoNumber: {Status: http.StatusUnprocessableEntity, Code: agreement.CodeInvalid},
		conversation.ErrAtLimit:  {Status: http.StatusTooManyRequests, Code: agreement.CodeLimit, Detail: ": repeat the request"},
		runner.ErrRemoved:        {Status: http.StatusGone, Code: "removed"},
		documents.ErrMissing:     {Status: http.StatusGone, Code: "removed"},
		web.ErrNoRoom:            {Status: http.StatusTooManyRequests, Code: agreement.CodeLimit, Detail: ": repeat the request"},
		web.ErrTooLarge: {
			Status: http.StatusRequestEntityTooLarge, Code: agreement.CodeLimit,
			Detail: fmt.Sprintf(": a document has at most %d MiB", pip.MaxDocumentBytes>>20),
		},
	},
	FaultHint: ": this is no result, and repeating the request is safe",
}

type request[In any] interface {
	*In
	admit(context.Context, *api) error
}

// route adds an operation, such as "POST answers", under the party's path.
func route[In, Out any, R request[In]](a *api, id, pattern, summary string,
	handler func(R, context.Context) (*Out, error)) *huma.Operation {
	method, path, _ := strings.Cut(pattern, " ")
	op := web.Route(a.API, huma.Operation{
		OperationID: id, Method: method, Path: "/v1/parties/{party}/" + path, Summary: summary,
	}, func(ctx context.Context, in *In) (out *Out, err error) {
		if err = R(in).admit(ctx, a); err == nil {
			out, err = handler(in, ctx)
		}
		if errors.Is(err, conversation.ErrAtLimit) || errors.Is(err, web.ErrNoRoom) {
			return nil, huma.ErrorWithHeaders(errorMap.Problem(err), http.Header{"Retry-After": {"1"}})
		} else if errors.As(err, new(huma.HeadersError)) {
			return nil, err
		}
		return out, errorMap.Problem(err)
	})
	op.Responses["default"] = &huma.Response{
		Description: "A refusal, or with status 503 a passing fault. It is never a result.",
		// Each server's other routes have described its problems already.
		Content: map[string]*huma.MediaType{web.ContentProblem: {Schema: &huma.Schema{Ref: "#/components/schemas/Problem"}}},
	}
	return op
}

// rawBytes describes a body that may have any type.
var rawBytes = map[string]*huma.MediaType{"*/*": {}}

// acts completes the description of an operation that takes a body, and answers with a conversation.
func acts(op *huma.Operation, body string, required bool) {
	op.RequestBody = &huma.RequestBody{Description: body, Required: required, Content: rawBytes}
	op.Responses["200"].Description = "It has ended, in success or in failure: see state."
	op.Responses["202"] = &huma.Response{
		Description: "It is stored, and still open. Repeat the request to keep waiting, unless it awaits this party.",
		Content:     op.Responses["200"].Content,
	}
}

package handler

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

// httpTimeout ends the wait for a server that has accepted the request and does not answer. The call is then repeated.
const httpTimeout = 2 * time.Minute

var client = outbound.NewClient(&outbound.Throttle{Transport: outbound.Transport}, httpTimeout)

// Post sends the document to an HTTP server. 200, 201 and 204 accept it, and 422 rejects it.
// 202 gives [conversation.ErrLater]. It takes a large Body out of doc.
func Post(ctx context.Context, address string, headers map[string]string, doc *conversation.Received) ([]byte, error) {
	c := documentCall(ctx, doc)
	defer c.input.Close()
	return c.post(ctx, address, headers)
}

func (c call) post(ctx context.Context, address string, headers map[string]string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, c.input.Reader())
	if err != nil {
		return nil, err
	}
	request.ContentLength = c.input.Size()
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(c.input.Reader()), nil }
	request.Header.Set("Content-Type", c.contentType)
	for _, f := range c.metadata {
		if f.value != "" {
			escaped := strings.ReplaceAll(url.QueryEscape(f.value), "+", "%20")
			request.Header.Set("Syn-"+strings.ReplaceAll(f.name, "_", "-"), escaped)
		}
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()

	switch status := response.StatusCode; {
	case status == http.StatusAccepted && c.later != nil:
		return nil, c.later
	case status != http.StatusOK && status != http.StatusCreated && status != http.StatusNoContent:
		start, _ := io.ReadAll(io.LimitReader(response.Body, 4*agreement.MaxReasonBytes)) // the status alone decides
		if status == http.StatusUnprocessableEntity && c.rejection != nil {
			return nil, c.reject(text.Sanitize(string(start)))
		}
		return nil, fmt.Errorf("the handler answered %s: %s", response.Status, text.Clip(text.SingleLine(string(start)), 200))
	case c.wantsOutput:
		body := &output{abort: func() {}}
		defer body.spool.Close()
		if _, err := io.Copy(body, response.Body); err != nil {
			return nil, err
		}
		return body.spool.Load(ctx)
	}
	return nil, nil
}

// contentType names no charset, so that the document's own byte order mark or declaration applies.
func contentType(body []byte) string {
	switch ext := pip.Extension(body); ext {
	case "xml", "json", "pdf":
		return "application/" + ext
	}
	return "application/octet-stream"
}

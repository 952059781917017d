package handler

import (
	"bytes"
	"cmp"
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
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/pip"
)

// httpTimeout gives up on a server that took the request and fell silent. The request is then made again.
const httpTimeout = 2 * time.Minute

var client = outbound.NewClient(&outbound.Throttle{Transport: outbound.Transport}, httpTimeout)

// Post sends the document to an HTTP server. 200, 201 and 204 accept it, and 422 rejects it.
// 202 gives [conversation.ErrLater] where a response is due.
func Post(ctx context.Context, address string, headers map[string]string, doc *conversation.Received) ([]byte, error) {
	return documentRequest(doc).post(ctx, address, headers)
}

func (r request) post(ctx context.Context, address string, headers map[string]string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", cmp.Or(r.contentType, contentType(r.body)))
	for _, f := range r.facts {
		if f.value != "" {
			request.Header.Set("Syn-"+strings.ReplaceAll(f.name, "_", "-"), strings.ReplaceAll(url.QueryEscape(f.value), "+", "%20"))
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
	case status == http.StatusAccepted && r.later != nil:
		return nil, r.later
	case status != http.StatusOK && status != http.StatusCreated && status != http.StatusNoContent:
		start, _ := io.ReadAll(io.LimitReader(response.Body, 4*agreement.MaxReasonBytes)) // the status has decided
		if status == http.StatusUnprocessableEntity {
			return nil, r.reject(text.Plain(string(start)))
		}
		return nil, fmt.Errorf("the handler answered %s: %s", response.Status, text.Clip(text.Line(string(start)), 200))
	case r.wantsOutput:
		return documents.ReadFile("-", response.Body)
	}
	return nil, nil
}

// contentType names no charset: the document's own mark or declaration holds.
func contentType(body []byte) string {
	switch ext := pip.Extension(body); ext {
	case "xml", "json", "pdf":
		return "application/" + ext
	}
	return "application/octet-stream"
}

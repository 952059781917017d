package handler_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/pip"
)

func TestALargeDocumentLeavesMemoryWhileItsHandlerRuns(t *testing.T) {
	body, budget := bytes.Repeat([]byte("0123456789"), 100_000), memory.NewBudget(1_000_000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		whole := budget.Lease("buyer", 1_000_000)
		if err := whole.Resize(r.Context(), 1_000_000); err != nil || r.ContentLength != int64(len(body)) {
			t.Errorf("the length is %d, and leasing the whole budget gave %v", r.ContentLength, err)
		}
		whole.Release()
		_, _ = w.Write(got)
	}))
	defer server.Close()
	for name, call := range map[string]func(context.Context, *conversation.Received) ([]byte, error){
		"command": func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
			return handler.Command(ctx, "cat", doc)
		},
		"URL": func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
			return handler.Post(ctx, server.URL, nil, doc)
		},
	} {
		lease := budget.Lease("buyer", 1_000_000)
		if err := lease.Resize(t.Context(), 1_000_000); err != nil {
			t.Fatal(err)
		}
		got, err := call(memory.WithLease(t.Context(), lease), &conversation.Received{Body: body, NeedsResponse: true})
		if err != nil || !bytes.Equal(got, body) || !lease.Held() {
			t.Errorf("%s: %d bytes came back, leased: %v, error: %v", name, len(got), lease.Held(), err)
		}
		lease.Release()
	}
}

func TestOutputPastTheLimitEndsTheCallAndTakesNoMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("it writes 64 MiB three times")
	}
	doc := &conversation.Received{NeedsResponse: true}
	got, err := handler.Command(t.Context(), fmt.Sprintf("head -c %d /dev/zero", pip.MaxDocumentBytes), doc)
	if err != nil || len(got) != pip.MaxDocumentBytes {
		t.Errorf("at the limit: %d bytes, %v", len(got), err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for chunk, err := make([]byte, 1<<16), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	}))
	defer server.Close()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, commandErr := handler.Command(t.Context(), fmt.Sprintf("head -c %d /dev/zero; sleep 3600", pip.MaxDocumentBytes+1), doc)
	_, postErr := handler.Post(t.Context(), server.URL, nil, doc)
	runtime.ReadMemStats(&after)
	if !errors.Is(commandErr, documents.ErrTooLarge) || !errors.Is(postErr, documents.ErrTooLarge) {
		t.Errorf("past the limit: %v; %v", commandErr, postErr)
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > pip.MaxDocumentBytes/4 {
		t.Errorf("%d bytes were allocated", allocated)
	}
}

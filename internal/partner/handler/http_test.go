package handler_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/handler"
)

func TestOnlyAClearAnswerIsAVerdict(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
		w.Header().Set("Location", "/200")
		w.WriteHeader(status)
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, strings.Join([]string{r.Header.Get("Syn-Id"), r.Header.Get("Syn-Sender"), r.Header.Get("Content-Type"), r.Header.Get("Authorization"), string(body)}, "|"))
	}))
	defer server.Close()
	doc := &conversation.Received{Ref: conversation.Ref{ID: "Müller 1+1"}, From: "buyer", Body: []byte("<Order/>"), NeedsResponse: true}
	const echo = "M%C3%BCller%201%2B1|buyer|application/xml|Bearer x|<Order/>"
	for status, want := range map[string]string{
		"200": echo, "422": conversation.Reject(echo).Error(), "202": conversation.ErrLater.Error(),
		"302": "the handler answered 302", "400": "the handler answered 400", "503": "the handler answered 503",
	} {
		response, err := handler.Post(t.Context(), server.URL+"/"+status, map[string]string{"Authorization": "Bearer x"}, doc)
		got := string(response)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("status %s gave %q, want %q", status, got, want)
		}
	}
}

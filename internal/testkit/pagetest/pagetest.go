// Package pagetest checks the consoles' templates, which the compiler does not see.
package pagetest

import (
	"fmt"
	"html"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var branchStart = regexp.MustCompile(`\{\{-? *(?:if|else|with|range|define)\b.*?\}\}`)

// Cover returns templates and functions that render the same pages, and record each branch that they take.
// The test fails if it ends without having taken them all. So a name that a template has wrong cannot go unnoticed.
func Cover(t *testing.T, templates fs.FS, functions template.FuncMap) (fs.FS, template.FuncMap) {
	t.Helper()
	paths, err := fs.Glob(templates, "templates/*.html")
	if err != nil || len(paths) == 0 {
		t.Fatalf("there are no templates: %v", err)
	}
	covered, untaken := fstest.MapFS{}, map[string]bool{}
	for _, path := range paths {
		source, err := fs.ReadFile(templates, path)
		if err != nil {
			t.Fatal(err)
		}
		count := 0
		covered[path] = &fstest.MapFile{Data: branchStart.ReplaceAllFunc(source, func(action []byte) []byte {
			count++
			branch := fmt.Sprintf("%s, branch %02d: %s", path, count, action)
			untaken[branch] = true
			return fmt.Appendf(nil, "%s{{$_ := take %q}}", action, branch)
		})}
	}
	t.Cleanup(func() {
		for _, branch := range slices.Sorted(maps.Keys(untaken)) {
			t.Errorf("no page has rendered %s", branch)
		}
	})
	all := template.FuncMap{"take": func(branch string) string {
		delete(untaken, branch)
		return ""
	}}
	maps.Copy(all, functions)
	return covered, all
}

// Get requests a page, and checks its status and that it has each text.
func Get(t *testing.T, handler http.Handler, path string, status int, texts ...string) {
	t.Helper()
	Send(t, handler, httptest.NewRequest(http.MethodGet, path, nil), status, texts...)
}

// Send is [Get] for any request. It returns the response's headers.
func Send(t *testing.T, handler http.Handler, r *http.Request, status int, texts ...string) http.Header {
	t.Helper()
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	body := html.UnescapeString(w.Body.String())
	if w.Code != status {
		t.Fatalf("%s has status %d, want %d:\n%s", r.URL, w.Code, status, body)
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			t.Errorf("%s lacks %q:\n%s", r.URL, text, body)
		}
	}
	return w.Header()
}

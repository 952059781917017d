package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"

	"github.com/danielgtaylor/huma/v2"

	"github.com/synservice/synservice/internal/web"
)

func TestRequestsThatWaitAreShedBeforeOthersAre(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mux, release := http.NewServeMux(), make(chan struct{})
		a := api{API: web.NewAPI(mux, "", "", "")}
		a.UseMiddleware(a.shed())
		huma.Get(a.API, "/of/{party}/hold", func(context.Context, *struct{}) (*struct{}, error) { <-release; return nil, nil })
		huma.Get(a.API, "/of/{party}/pass", func(context.Context, *struct{}) (*struct{}, error) { return nil, nil })
		status := func(path string) int {
			w := httptest.NewRecorder()
			mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
			return w.Code
		}
		expect := func(waiting, other int) {
			t.Helper()
			synctest.Wait()
			if a, b := status("/of/a/pass?wait=1s"), status("/of/a/pass?wait=0s"); a != waiting || b != other {
				t.Errorf("got %d with a wait and %d without, want %d and %d", a, b, waiting, other)
			}
		}
		hold := func(n int, path string) {
			for range n {
				go status(path)
			}
		}
		hold(2047, "/of/a/hold?wait=1s")
		expect(http.StatusNoContent, http.StatusNoContent)
		hold(1, "/of/A/hold?wait=1s")
		expect(http.StatusServiceUnavailable, http.StatusNoContent)
		hold(2047, "/of/b/hold?wait=1s")
		synctest.Wait()
		if status("/of/c/pass?wait=1s") != http.StatusNoContent {
			t.Error("two parties have shut out a third too early")
		}
		hold(1, "/of/b/hold?wait=1s")
		synctest.Wait()
		if status("/of/c/pass?wait=1s") != http.StatusServiceUnavailable {
			t.Error("those that wait take more than their part")
		}
		hold(busyBytes/requestBytes-4096, "/of/c/hold")
		expect(http.StatusServiceUnavailable, http.StatusServiceUnavailable)
		close(release)
		expect(http.StatusNoContent, http.StatusNoContent)
	})
}

//go:build !browser

package integration

import "testing"

// The tag keeps Chromium's protocol, which is slow to compile, out of the usual run.
func TestBrowser(t *testing.T) {
	t.Skip("skipped: needs Chromium; run go test -tags browser -run Browser ./test/integration")
}

//go:build browser

package integration

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/testkit/testenv"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the pages")

// A tab is one page in a Chromium of its own.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	ctx, cancel := context.WithTimeout(context.Background(), 4*hubtest.Timeout)
	t.Cleanup(cancel)
	// The profile is not in t.TempDir: Chromium's helpers may still write there when the test ends.
	ctx, cancel = chromedp.NewContext(ctx, chromedp.WithAllocatorOptions(chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.NoSandbox))
	t.Cleanup(cancel)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 760), chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) tab {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
	return b
}

// leave runs a step that navigates, and waits until the new page has loaded.
func (b tab) leave(step chromedp.Action[chromedp.Void]) tab {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, step); err != nil {
		b.t.Fatal(err)
	}
	return b
}

// enter types into the field that has the focus, and presses Enter.
func (b tab) enter(text string) tab {
	b.t.Helper()
	return b.do(chromedp.KeyEvent(text)).leave(chromedp.KeyEvent(kb.Enter))
}

// tabTo presses Tab until an element that matches the selector has the focus.
func (b tab) tabTo(selector string) tab {
	b.t.Helper()
	for range 40 {
		if evaluate[bool](b, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			return b
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("the keyboard does not reach %s", selector)
	return b
}

func evaluate[T any](b tab, script string) T {
	b.t.Helper()
	v, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return v
}

// shows waits until the page has these texts, in this order.
func (b tab) shows(texts ...string) tab {
	b.t.Helper()
	var page string
	defer func() {
		if b.t.Failed() {
			b.t.Log(page)
		}
	}()
	hubtest.Eventually(b.t, fmt.Sprintf("the page shows %q", texts), func() bool {
		page, _ = chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText")) // fails while a page loads
		rest, found := page, true
		for i := 0; found && i < len(texts); i++ {
			_, rest, found = strings.Cut(rest, texts[i])
		}
		return found
	})
	return b
}

// look checks what must hold on every page, wide and narrow, and takes its pictures.
func (b tab) look(name string) tab {
	b.t.Helper()
	for _, width := range []int64{360, 1200} {
		b.do(chromedp.EmulateViewport(width, 760))
		for fault, script := range map[string]string{
			"scrolls sideways":            "document.documentElement.scrollWidth > document.documentElement.clientWidth",
			"loads from another server":   "performance.getEntriesByType('resource').some(r => !r.name.startsWith(location.origin))",
			"has a field without a label": "[...document.querySelectorAll('input:not([type=hidden]), select')].some(f => !f.labels.length)",
			"lacks its style sheet":       "getComputedStyle(document.body).margin != '0px'",
		} {
			if evaluate[bool](b, script) {
				b.t.Errorf("%s %s at %d pixels", name, fault, width)
			}
		}
		if *screenshots != "" {
			picture := must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))
			must(0, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o666))
		}
	}
	return b
}

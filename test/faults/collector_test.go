//go:build unix

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A collector takes files out of agreed/ as an application would, to find any that is delivered twice.
type collector struct {
	*run
	mu    sync.Mutex
	taken map[string]string
}

func startCollector(r *run) *collector {
	h := &collector{run: r, taken: map[string]string{}}
	r.helpers.Go(func() {
		for r.sleep(200 * time.Millisecond) {
			h.take()
		}
	})
	return h
}

func (h *collector) take() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, owner := range []party{seller, shipper} {
		paths, _ := filepath.Glob(filepath.Join(h.dir, string(owner), "agreed/*/*/*"))
		for _, path := range paths {
			name, _ := filepath.Rel(h.dir, path)
			content, err := os.ReadFile(path)
			err = errors.Join(err, os.Remove(path))
			if err != nil {
				h.fail("%v", err)
			} else if _, again := h.taken[name]; again {
				h.fail("%s was delivered twice", name)
			}
			h.taken[name] = string(content)
		}
	}
}

func (h *collector) check(want map[string]string) {
	h.take()
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, content := range want {
		if h.taken[name] != content {
			h.fail("%s held %q, want %q", name, h.taken[name], content)
		}
	}
	for name := range h.taken {
		if _, agreed := want[name]; !agreed {
			h.fail("%s was delivered, and not agreed", name)
		}
	}
}

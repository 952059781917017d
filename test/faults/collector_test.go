//go:build unix

package faults

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// A collector takes files out of the partners' folders as an application would, to find any that is delivered twice.
type collector struct {
	*run
	folders []string
	mu      sync.Mutex
	taken   map[string]string
}

func startCollector(r *run, folders ...string) *collector {
	h := &collector{run: r, folders: folders, taken: map[string]string{}}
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
	for _, folder := range h.folders {
		paths, _ := filepath.Glob(filepath.Join(h.dir, "*", folder, "*/*/*"))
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

// content is empty until the file has been taken.
func (h *collector) content(name string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.taken[name]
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
		if _, wanted := want[name]; !wanted {
			h.fail("%s should not have been delivered: %.300s", name, h.taken[name])
		}
	}
}

package history

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
)

// A damage is a line that was written whole, and has changed since.
type damage struct {
	place
	keys []key            // of the conversations that it may be about; nil means any
	ref  conversation.Ref // zero unless it is certain
}

func (p place) after(o place) bool { return p.day > o.day || p.day == o.day && p.line > o.line }

var validKey = regexp.MustCompile(`^[0-9a-f]{16}$`)

func (h *History) doubtFile(k key) string { return filepath.Join(h.dir, "in-doubt", string(k)) }

// InDoubt reports whether damage has left it unknown what was delivered of a conversation's end before a restore.
func (h *History) InDoubt(ref conversation.Ref) (bool, error) {
	_, err := os.Stat(h.doubtFile(keyOf(ref)))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (h *History) markInDoubt(k key) error {
	if err := files.MkdirAll(filepath.Dir(h.doubtFile(k)), 0o777); err != nil {
		return err
	}
	return files.Replace(h.doubtFile(k), nil)
}

// markDamaged marks the conversations whose end, or the note of its delivery, may have been in a damaged line.
func (h *History) markDamaged(found map[conversation.Ref]latest, damaged []damage) error {
	if len(damaged) == 0 {
		return nil
	}
	doubts := map[key]bool{}
	for _, d := range damaged {
		h.log.Error("a line of the history is damaged", "file", filepath.Join(h.dir, d.day, logName), "line", d.line)
		for _, k := range d.keys {
			doubts[k] = validKey.MatchString(string(k)) // it may have no other line
		}
	}
	for ref, last := range found {
		k := keyOf(ref)
		if last.delivered {
			doubts[k] = !last.ended
			continue
		}
		doubts[k] = slices.ContainsFunc(damaged, func(d damage) bool {
			return d.after(last.place) && (d.keys == nil || slices.Contains(d.keys, k))
		})
	}
	for k, doubt := range doubts {
		if !doubt {
			continue
		}
		if err := h.markInDoubt(k); err != nil {
			return err
		}
	}
	return nil
}

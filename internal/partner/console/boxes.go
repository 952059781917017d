package console

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/process"
)

// The server cannot measure text, so the drawing uses a monospaced font. These sizes are in pixels, rounded up.
const (
	namePitch, notePitch, labelPitch = 8, 7, 6
	lineHeight                       = 15
	padding                          = 8
	// maxNoteLines keeps a long note from filling the drawing. The table has all of it.
	maxNoteLines = 3
)

// A screen says how much room a drawing has, in pixels.
type screen struct {
	// width is where a row of tasks wraps.
	width          int
	minBox, maxBox int
}

var (
	wide   = screen{width: 960, minBox: 176, maxBox: 280}
	narrow = screen{width: 316, minBox: 136, maxBox: 240}
)

// A box is a task in a drawing.
type box struct {
	X, Y, W, H   int
	Class, Title string
	Lines        []boxLine
	Inside       *graph // nil for a plain task
}

type boxLine struct {
	X, Y        int
	Class, Text string
}

// newBox returns a box with its size and text, but no position yet.
func newBox(t process.Task, s screen) *box {
	b := &box{Class: stateClass(t.State), Title: fmt.Sprintf("%s: %s", t.Name, t.State)}
	if t.Awaiting != "" {
		b.Title += ", waiting for " + t.Awaiting
	} else if t.Reason != "" {
		b.Title += ": " + t.Reason
	}
	state := strings.TrimSuffix(fmt.Sprintf("%s, %s", t.State, t.Kind), ", ")
	b.W = min(max(s.minBox, 2*padding+max(namePitch*len(t.Name), notePitch*len(state))), s.maxBox)
	if len(t.Tasks) > 0 {
		s.width -= 2 * padding
		inside := drawTasks(t.Tasks, s)
		b.Inside, b.W = &inside, max(b.W, inside.W+2*padding)
	}

	room := b.W - 2*padding
	b.H = padding / 2
	b.write("name", text.Clip(t.Name, room/namePitch))
	b.write("state", text.Clip(state, room/notePitch))
	for _, note := range notes(t) {
		for _, line := range wrap(note, room/notePitch) {
			b.write("note", line)
		}
	}
	b.H += padding + 1
	if b.Inside != nil {
		b.Inside.X, b.Inside.Y = (b.W-b.Inside.W)/2, b.H
		b.H += b.Inside.H + padding
	}
	return b
}

func (b *box) write(class, line string) {
	b.H += lineHeight
	b.Lines = append(b.Lines, boxLine{padding, b.H, class, line})
}

func notes(t process.Task) (all []string) {
	if t.Round > 1 {
		all = append(all, fmt.Sprint("round ", t.Round))
	}
	if t.Site != "" {
		all = append(all, "at "+string(t.Site))
	}
	if t.Chosen != "" {
		all = append(all, t.Chosen)
	}
	// For a compound task, the boxes inside it show what is awaited.
	if t.Awaiting != "" && len(t.Tasks) == 0 {
		all = append(all, "waits for "+t.Awaiting)
	}
	if n := len(t.Late); n > 0 {
		all = append(all, fmt.Sprint("late events: ", n))
	}
	return all
}

// wrap breaks a text into lines. It counts bytes, which leaves room for letters of double width.
func wrap(s string, width int) (lines []string) {
	for word := range strings.FieldsSeq(s) {
		last := len(lines) - 1
		if last >= 0 && (len(lines) == maxNoteLines || len(lines[last])+1+len(word) <= width) {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	for i, line := range lines {
		lines[i] = text.Clip(line, width)
	}
	return lines
}

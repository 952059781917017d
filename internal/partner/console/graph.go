package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/process"
)

// Distances in a drawing, in pixels. Between two rows, edges first bend, and then run straight down through their labels.
const (
	spacing  = 12
	bend     = 24
	straight = 28
)

// A graph is tasks in rows, each below those that its gate names. X and Y are its place in a compound task's box.
type graph struct {
	X, Y, W, H int
	Boxes      []*box
	Edges      []edge
	Ports      []*port
}

// A slot is a place in a row: that of a box, or one kept free for edges that pass the row.
type slot struct {
	box       *box // nil for passing edges
	row, x, w int
	above     []*slot
}

func (s *slot) middle() int { return s.x + s.w/2 }

type row struct {
	slots              []*slot
	width, top, bottom int
}

func (r *row) add(s *slot) {
	if len(r.slots) > 0 {
		r.width += spacing
	}
	r.slots, r.width = append(r.slots, s), r.width+s.w
}

// A layout is a graph while its positions are computed. slots and tasks have the same indexes.
type layout struct {
	screen screen
	tasks  []process.Task
	slots  []*slot
	rows   []row
	routes []*route
}

func drawTasks(tasks []process.Task, s screen) (g graph) {
	l := layout{screen: s, tasks: tasks, slots: make([]*slot, len(tasks))}
	for i := range tasks {
		l.assignRow(i)
	}
	l.reservePassages()
	for _, r := range l.rows {
		g.W = max(g.W, r.width)
	}
	for i := range l.rows {
		l.rows[i].arrange(g.W)
	}
	g.H = l.stack()
	for _, s := range l.slots {
		s.box.X, s.box.Y = s.x, l.rows[s.row].top
		g.Boxes = append(g.Boxes, s.box)
	}
	l.connect(&g)
	return g
}

// unplaced is a task's row while the rows of its predecessors are being assigned.
const unplaced = -1

// assignRow puts a task into the first row below its predecessors that has room.
func (l *layout) assignRow(task int) {
	if l.slots[task] != nil {
		return
	}
	b := newBox(l.tasks[task], l.screen)
	s, first := &slot{box: b, w: b.W, row: unplaced}, 0
	l.slots[task] = s
	for _, e := range l.tasks[task].After {
		from := slices.IndexFunc(l.tasks, func(t process.Task) bool { return t.Name == e.From })
		if from < 0 {
			continue
		}
		if !e.Back {
			l.assignRow(from)
			// Gates that refer to each other form a cycle too, so one of their edges is drawn as a back edge.
			e.Back = l.slots[from].row == unplaced
		}
		if !e.Back {
			first = max(first, l.slots[from].row+1)
		}
		l.routes = append(l.routes, &route{Edge: e, from: from, to: task})
	}
	for first < len(l.rows) && l.rows[first].width+spacing+s.w > l.screen.width {
		first++
	}
	if first == len(l.rows) {
		l.rows = append(l.rows, row{})
	}
	s.row = first
	l.rows[first].add(s)
}

// reservePassages gives an edge a slot in each row that it passes, which keeps it out of the boxes.
// The edges of a fork or a join share their slots, or many would not fit.
func (l *layout) reservePassages() {
	type passage struct {
		row, task int
		join      bool
		label     string
	}
	leaving, entering := map[int]int{}, map[int]int{}
	for _, r := range l.routes {
		leaving[r.from]++
		entering[r.to]++
	}
	passages := map[passage]*slot{}
	for _, r := range l.routes {
		if r.Back {
			continue
		}
		key := passage{task: r.from}
		if entering[r.to] > leaving[r.from] {
			key = passage{task: r.to, join: true, label: r.label()}
		}
		previous, target := l.slots[r.from], l.slots[r.to]
		for key.row = previous.row + 1; key.row < target.row; key.row++ {
			s := passages[key]
			if s == nil {
				s = &slot{row: key.row, w: 2}
				passages[key] = s
				l.rows[key.row].add(s)
			}
			s.above, r.through = append(s.above, previous), append(r.through, s)
			previous = s
		}
		target.above = append(target.above, previous)
	}
}

// arrange puts each slot as near below its predecessors as its neighbours allow.
func (r *row) arrange(width int) {
	idealX := func(s *slot) (x int) {
		if len(s.above) == 0 {
			return width / 2
		}
		for _, a := range s.above {
			x += a.middle()
		}
		return x / len(s.above)
	}
	slices.SortStableFunc(r.slots, func(a, b *slot) int { return cmp.Compare(idealX(a), idealX(b)) })

	// The row starts packed to the left. Slots that would collide form a run, which moves by their mean shift.
	type run struct{ slots, shift int }
	var runs []run
	x := 0
	for _, s := range r.slots {
		s.x, x = x, x+s.w+spacing
		next := run{1, idealX(s) - s.middle()}
		for n := len(runs) - 1; n >= 0 && runs[n].shift/runs[n].slots > next.shift/next.slots; n-- {
			next, runs = run{runs[n].slots + next.slots, runs[n].shift + next.shift}, runs[:n]
		}
		runs = append(runs, next)
	}
	rest := r.slots
	for _, run := range runs {
		for _, s := range rest[:run.slots] {
			s.x += min(max(run.shift/run.slots, 0), width-r.width)
		}
		rest = rest[run.slots:]
	}
}

// stack sets the rows one below the other, and returns their height.
func (l *layout) stack() (y int) {
	for i := range l.rows {
		entered := slices.ContainsFunc(l.routes, func(r *route) bool { return l.slots[r.to].row == i })
		switch {
		case entered && i == 0:
			y += straight + spacing/2
		case entered || i > 0 && len(l.routes) > 0:
			y += bend + straight
		case i > 0:
			y += spacing
		}
		r := &l.rows[i]
		r.top, r.bottom = y, y
		for _, s := range r.slots {
			if s.box != nil {
				r.bottom = max(r.bottom, y+s.box.H)
			}
		}
		y = r.bottom
	}
	return y
}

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

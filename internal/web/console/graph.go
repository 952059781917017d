package console

import (
	"cmp"
	"slices"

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

// A sheet is a graph while it is laid out. slots and tasks have the same indexes.
type sheet struct {
	screen screen
	tasks  []process.Task
	slots  []*slot
	rows   []row
	routes []*route
}

func drawTasks(tasks []process.Task, s screen) (g graph) {
	sh := sheet{screen: s, tasks: tasks, slots: make([]*slot, len(tasks))}
	for i := range tasks {
		sh.assignRow(i)
	}
	sh.reservePassages()
	for _, r := range sh.rows {
		g.W = max(g.W, r.width)
	}
	for i := range sh.rows {
		sh.rows[i].arrange(g.W)
	}
	g.H = sh.stack()
	for _, s := range sh.slots {
		s.box.X, s.box.Y = s.x, sh.rows[s.row].top
		g.Boxes = append(g.Boxes, s.box)
	}
	sh.connect(&g)
	return g
}

// unplaced is the row of a task while those before it get theirs.
const unplaced = -1

// assignRow puts a task into the first row below its predecessors that has room.
func (sh *sheet) assignRow(task int) {
	if sh.slots[task] != nil {
		return
	}
	b := newBox(sh.tasks[task], sh.screen)
	s, first := &slot{box: b, w: b.W, row: unplaced}, 0
	sh.slots[task] = s
	for _, e := range sh.tasks[task].After {
		from := slices.IndexFunc(sh.tasks, func(t process.Task) bool { return t.Name == e.From })
		if from < 0 {
			continue
		}
		if !e.Back {
			sh.assignRow(from)
			// Conditions that read each other form a circle too.
			e.Back = sh.slots[from].row == unplaced
		}
		if !e.Back {
			first = max(first, sh.slots[from].row+1)
		}
		sh.routes = append(sh.routes, &route{Edge: e, from: from, to: task})
	}
	for first < len(sh.rows) && sh.rows[first].width+spacing+s.w > sh.screen.width {
		first++
	}
	if first == len(sh.rows) {
		sh.rows = append(sh.rows, row{})
	}
	s.row = first
	sh.rows[first].add(s)
}

// reservePassages keeps long edges out of the boxes. Those of a fork or a join share a passage, or many would not fit.
func (sh *sheet) reservePassages() {
	type passage struct {
		row, task int
		join      bool
		label     string
	}
	leaving, entering := map[int]int{}, map[int]int{}
	for _, r := range sh.routes {
		leaving[r.from]++
		entering[r.to]++
	}
	passages := map[passage]*slot{}
	for _, r := range sh.routes {
		if r.Back {
			continue
		}
		key := passage{task: r.from}
		if entering[r.to] > leaving[r.from] {
			key = passage{task: r.to, join: true, label: r.label()}
		}
		previous, target := sh.slots[r.from], sh.slots[r.to]
		for key.row = previous.row + 1; key.row < target.row; key.row++ {
			s := passages[key]
			if s == nil {
				s = &slot{row: key.row, w: 2}
				passages[key] = s
				sh.rows[key.row].add(s)
			}
			s.above, r.through = append(s.above, previous), append(r.through, s)
			previous = s
		}
		target.above = append(target.above, previous)
	}
}

// arrange puts each slot as near below those that lead to it as its neighbours allow.
func (r *row) arrange(width int) {
	wish := func(s *slot) (x int) {
		if len(s.above) == 0 {
			return width / 2
		}
		for _, a := range s.above {
			x += a.middle()
		}
		return x / len(s.above)
	}
	slices.SortStableFunc(r.slots, func(a, b *slot) int { return cmp.Compare(wish(a), wish(b)) })

	// The row starts packed to the left. Slots that would collide form a run, which moves by the mean of their wishes.
	type run struct{ slots, shift int }
	var runs []run
	x := 0
	for _, s := range r.slots {
		s.x, x = x, x+s.w+spacing
		next := run{1, wish(s) - s.middle()}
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
func (sh *sheet) stack() (y int) {
	for i := range sh.rows {
		entered := slices.ContainsFunc(sh.routes, func(r *route) bool { return sh.slots[r.to].row == i })
		switch {
		case entered && i == 0:
			y += straight + spacing/2
		case entered || i > 0 && len(sh.routes) > 0:
			y += bend + straight
		case i > 0:
			y += spacing
		}
		r := &sh.rows[i]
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

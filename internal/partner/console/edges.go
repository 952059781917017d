package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/process"
)

// A route is an edge while it is laid out: the indexes of its tasks, and the slots that it passes through.
type route struct {
	process.Edge
	from, to int
	through  []*slot
}

// label leaves out what the arrow already shows: the name of the task that it comes from, and the state done.
func (r *route) label() string {
	var words []string
	if r.State != process.Done && r.State != "" {
		words = append(words, string(r.State))
	}
	if r.Condition != "" {
		words = append(words, "if", strings.ReplaceAll(r.Condition, r.From+".output.", ""))
	}
	return strings.Join(words, " ")
}

func (r *route) title(to string) string {
	title := fmt.Sprintf("%s %s", r.From, r.State)
	if r.Condition != "" {
		title = strings.TrimSpace(title) + ", if " + r.Condition
	}
	if r.Back {
		return fmt.Sprintf("%s: %s again", title, to)
	}
	return title + ": " + to
}

type edge struct {
	Path, Title string
	// Idle means that one of its tasks has not begun, or that its loop has not been taken.
	Idle, Back bool
}

// A port is where the edges with one label enter a box. Each has its share of the box's width, so labels never overlap.
type port struct {
	X, Y         int
	Label, Title string
	Idle         bool

	routes []*route
	// side orders a box's ports, so that their edges do not cross.
	side int
}

// Width is that of the label's background.
func (p *port) Width() int { return labelPitch*len([]rune(p.Label)) + padding }

// Left is the offset of the label's background from X.
func (p *port) Left() int { return -p.Width() / 2 }

func (l *layout) ports(task int) (ports []*port) {
	for _, r := range l.routes {
		if r.to != task {
			continue
		}
		i := slices.IndexFunc(ports, func(p *port) bool { return p.Label == r.label() && p.routes[0].Back == r.Back })
		if i < 0 {
			p := &port{Label: r.label(), Title: r.title(l.tasks[task].Name), Idle: true, side: l.slots[r.from].middle()}
			if r.Back {
				p.side = math.MaxInt
			} else if n := len(r.through); n > 0 {
				p.side = r.through[n-1].middle()
			}
			i, ports = len(ports), append(ports, p)
		}
		ports[i].routes = append(ports[i].routes, r)
	}
	slices.SortStableFunc(ports, func(a, b *port) int { return cmp.Compare(a.side, b.side) })
	b := l.slots[task].box
	// Longer labels get more of the width.
	need := func(p *port) int { return min(max(p.Width(), 3*padding), b.W) }
	x, total := b.X, 0
	for _, p := range ports {
		total += need(p)
	}
	for _, p := range ports {
		share := b.W * need(p) / total
		p.X, p.Y, x = x+share/2, b.Y, x+share
		if letters := (share - padding - 1) / labelPitch; letters > len("…") {
			p.Label = text.Clip(p.Label, letters)
		} else {
			p.Label = ""
		}
	}
	return ports
}

// connect draws the edges. Back edges run upwards at the right of all boxes, which widens the graph.
func (l *layout) connect(g *graph) {
	for task := range l.tasks {
		for _, p := range l.ports(task) {
			if p.routes[0].Back {
				g.W += spacing
			}
			for _, r := range p.routes {
				e := edge{Title: r.title(l.tasks[task].Name), Back: r.Back}
				notLooped := r.Back && l.tasks[task].Round < 2
				e.Idle = l.tasks[r.from].State == process.Initial || l.tasks[task].State == process.Initial || notLooped
				if r.Back {
					from := l.slots[r.from]
					below := l.rows[from.row].bottom + padding
					x, y := from.x+from.w-2*padding, from.box.Y+from.box.H
					e.Path = fmt.Sprintf("M%d %dV%dH%dV%dH%dV%d", x, y, below, g.W, p.Y-straight-2, p.X, p.Y-2)
					g.H = max(g.H, below)
				} else {
					e.Path = l.forward(r, p)
				}
				g.Edges, p.Idle = append(g.Edges, e), p.Idle && e.Idle
			}
			g.Ports = append(g.Ports, p)
		}
	}
}

// forward returns the SVG path of a forward edge. It moves sideways only between rows, so it crosses no box.
func (l *layout) forward(r *route, p *port) string {
	var path strings.Builder
	from := l.slots[r.from]
	x, row := from.middle(), from.row
	fmt.Fprintf(&path, "M%d %d", x, from.box.Y+from.box.H)
	turn := func(to int) {
		y := l.rows[row].bottom
		fmt.Fprintf(&path, "V%dC%d %d %d %d %d %d", y, x, y+bend*3/4, to, y+bend/4, to, y+bend)
		x, row = to, row+1
	}
	for _, s := range r.through {
		turn(s.middle())
	}
	turn(p.X)
	fmt.Fprintf(&path, "V%d", p.Y-2)
	return path.String()
}

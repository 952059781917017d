//go:build unix

package faults

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"regexp"
	"sync"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

// A network carries the routes between the nodes. Each node is known to the others only by its front, a proxy.
//
// NATS gossips the address that a node states in its handshake, and the others would connect there, round the proxy.
// So the proxy puts the front's port in that place.
type network struct {
	routes, fronts [nodeCount]string

	mu      sync.Mutex
	changed *sync.Cond
	down    [nodeCount][nodeCount]bool
	ids     map[string]int // the nodes by their server ids, which change at each start
}

func newNetwork(r *run) *network {
	n := &network{ids: map[string]int{}}
	n.changed = sync.NewCond(&n.mu)
	r.Cleanup(n.heal)
	for i := range nodeCount {
		n.routes[i], n.fronts[i] = hubtest.FreeAddress(r), hubtest.FreeAddress(r)
	}
	for i := range nodeCount {
		listener, err := net.Listen("tcp", n.fronts[i])
		r.must(err)
		r.Cleanup(func() { _ = listener.Close() })
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go n.carry(conn, i)
			}
		}()
	}
	return n
}

// cut silences the link between two nodes, as a pulled cable does: nothing is closed, and what was sent arrives late.
func (n *network) cut(a, b int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.down[a][b], n.down[b][a] = true, true
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.down = [nodeCount][nodeCount]bool{}
	n.changed.Broadcast()
}

// A route is one connection. from equals to until the caller's handshake has named it.
type route struct {
	*network
	from, to int
}

var serverID = regexp.MustCompile(`"N[A-Z2-7]{55}"`)

func (n *network) carry(caller net.Conn, to int) {
	// Identify the caller before forwarding anything to it. Otherwise half a handshake could cross a cut link, and
	// count as a route.
	r, calling := &route{n, to, to}, bufio.NewReader(caller)
	connect, _ := calling.ReadBytes('\n')
	n.mu.Lock()
	if from, known := n.ids[string(serverID.Find(connect))]; known {
		r.from = from
	}
	n.mu.Unlock()
	r.awaitLink()
	callee, err := net.Dial("tcp", n.routes[to])
	if err != nil {
		_ = caller.Close()
		return
	}
	go r.pump(caller, callee)
	r.pump(callee, io.MultiReader(bytes.NewReader(connect), calling))
}

func (r *route) pump(to net.Conn, from io.Reader) {
	defer func() {
		r.awaitLink()
		_ = to.Close()
	}()
	in, out := bufio.NewReader(from), gate{r, to}
	for handshake := true; handshake; {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return
		}
		// Only a message has a body, which is not made of lines.
		handshake = !bytes.HasPrefix(line, []byte("RMSG")) && !bytes.HasPrefix(line, []byte("HMSG"))
		if handshake {
			line = r.rewritePort(line)
		}
		if _, err := out.Write(line); err != nil {
			return
		}
	}
	_, _ = io.Copy(out, in) // either end may be killed
}

func (r *route) rewritePort(line []byte) []byte {
	field := func(address string) []byte {
		_, port, _ := net.SplitHostPort(address)
		return []byte(`"port":` + port + ",")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range nodeCount {
		if bytes.Contains(line, field(r.routes[i])) {
			r.ids[string(serverID.Find(line))] = i
			if r.from == r.to {
				r.from = i
			}
			return bytes.Replace(line, field(r.routes[i]), field(r.fronts[i]), 1)
		}
	}
	return line
}

func (r *route) awaitLink() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.down[r.from][r.to] {
		r.changed.Wait()
	}
}

type gate struct {
	route *route
	conn  net.Conn
}

func (g gate) Write(p []byte) (int, error) {
	g.route.awaitLink()
	return g.conn.Write(p)
}

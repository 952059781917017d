package hubtest

import (
	"bufio"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
)

// A Link is a proxy in front of a hub's first node, which fails at a chosen message.
type Link struct {
	t        testing.TB
	listener net.Listener
	target   string

	mu      sync.Mutex
	changed *sync.Cond
	state   Fault
	rule    func(Message) Fault
	conns   []net.Conn
}

// A Message is a publish on its way through a Link.
type Message struct {
	Subject, Reply string
	Data           []byte
	Inbound        bool // from the broker to the client
}

// A Fault is what a Link does at a message.
type Fault int

// The faults.
const (
	Pass   Fault = iota
	Drop         // lose this message
	Freeze       // hold this message and all that follows, both ways, until the link is healed
	Cut          // lose this message, close the connections and refuse new ones until the link is healed
)

// Link returns a new link, which passes everything for now.
func (h *Hub) Link() *Link {
	h.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		h.t.Fatal(err)
	}
	l := &Link{t: h.t, listener: listener, target: h.nodes[0].config.Listen}
	l.changed = sync.NewCond(&l.mu)
	h.t.Cleanup(func() {
		_ = listener.Close()
		l.Cut()
	})
	go l.accept()
	return l
}

// URL is where clients connect.
func (l *Link) URL() string { return "nats://" + l.listener.Addr().String() }

// Connect returns a connection that ignores advertised servers, and so cannot bypass the link.
func (l *Link) Connect() *nats.Conn {
	l.t.Helper()
	return connect(l.t, l.URL(), nats.IgnoreDiscoveredServers())
}

// Filter lets rule decide on each message from now on, one at a time. It replaces any earlier rule.
func (l *Link) Filter(rule func(Message) Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rule = rule
}

// At is a Filter for one fault, at the next message that matches. The channel is closed then.
func (l *Link) At(fault Fault, match func(Message) bool) <-chan struct{} {
	matched := make(chan struct{})
	l.Filter(func(m Message) Fault {
		if !match(m) {
			return Pass
		}
		l.rule = nil
		close(matched)
		return fault
	})
	return matched
}

// Publishing matches what the client publishes on subjects with this suffix.
func Publishing(suffix string) func(Message) bool {
	return func(m Message) bool { return !m.Inbound && strings.HasSuffix(m.Subject, suffix) }
}

// ReplyTo matches the reply to a request that matches.
func ReplyTo(request func(Message) bool) func(Message) bool {
	inboxes := map[string]bool{}
	return func(m Message) bool {
		if request(m) {
			inboxes[m.Reply] = true
		}
		return m.Inbound && inboxes[m.Subject]
	}
}

// Cut closes the connections now, and refuses new ones until the link is healed.
func (l *Link) Cut() { l.set(Cut) }

// Heal ends a Freeze or a Cut.
func (l *Link) Heal() { l.set(Pass) }

func (l *Link) set(state Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.enter(state)
}

func (l *Link) enter(state Fault) {
	l.state = state
	if state == Cut {
		for _, c := range l.conns {
			_ = c.Close()
		}
		l.conns = nil
	}
	l.changed.Broadcast()
}

func (l *Link) accept() {
	for {
		client, err := l.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", l.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		l.mu.Lock()
		l.conns = append(l.conns, client, server)
		l.enter(l.state)
		l.mu.Unlock()
		go l.pump(server, client)
		go l.pump(client, server)
	}
}

func (l *Link) pump(to, from net.Conn) {
	defer func() { _ = to.Close() }()
	for r := bufio.NewReader(from); ; {
		frame, m, err := readFrame(r)
		if err != nil {
			return
		}
		switch l.faultFor(m) {
		case Cut:
			return
		case Pass:
			if _, err := to.Write(frame); err != nil {
				return
			}
		}
	}
}

// faultFor applies the rule to a frame, and blocks during a freeze. m is nil for a frame that is no message.
func (l *Link) faultFor(m *Message) Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m != nil && l.rule != nil && l.state == Pass {
		fault := l.rule(*m)
		if fault == Pass || fault == Drop {
			return fault
		}
		l.enter(fault)
	}
	for l.state == Freeze {
		l.changed.Wait()
	}
	return l.state
}

// readFrame reads one operation of the NATS protocol.
func readFrame(r *bufio.Reader) ([]byte, *Message, error) {
	line, err := r.ReadBytes('\n')
	if err != nil {
		return nil, nil, err
	}
	op, rest, _ := strings.Cut(string(line), " ")
	kind, hasHeaders := strings.CutPrefix(op, "H")
	if kind != "PUB" && kind != "MSG" {
		return line, nil, nil
	}
	args := strings.Fields(rest)
	pop := func() int {
		n, _ := strconv.Atoi(args[len(args)-1])
		args = args[:len(args)-1]
		return n
	}
	size, headers := pop(), 0
	if hasHeaders {
		headers = pop()
	}
	body := make([]byte, size+len("\r\n"))
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, nil, err
	}
	m := &Message{Subject: args[0], Data: body[headers:size], Inbound: kind == "MSG"}
	if m.Inbound && len(args) == 3 || !m.Inbound && len(args) == 2 {
		m.Reply = args[len(args)-1]
	}
	return append(line, body...), m, nil
}

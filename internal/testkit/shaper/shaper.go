// Package shaper is a TCP proxy that behaves like a slow link. All of its connections share that link, as a firm's do.
package shaper

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// packetBytes is how much crosses the link at a time.
	packetBytes = 8 << 10
	// windowPackets bounds what one connection has under way. It is enough for 10 Mbit/s at 300 ms.
	windowPackets = 64
	// readAhead is how early the link takes a packet, so that it does not idle when a busy machine wakes the proxy late.
	readAhead = 500 * time.Millisecond
)

// A Shape describes a link. The zero value is as fast as loopback.
type Shape struct {
	Rate      int // bytes a second in each direction; 0 means no limit
	RoundTrip time.Duration
}

// A Proxy forwards connections to one address.
type Proxy struct {
	// Up leads to the target, and Down back from it.
	Up, Down Direction

	listener net.Listener
	target   string
	shape    atomic.Pointer[Shape]

	mu    sync.Mutex
	conns []net.Conn
}

// A Direction is one half of the link.
type Direction struct {
	bytes atomic.Int64

	mu   sync.Mutex
	free time.Time // when all that it has taken is sent
}

// Bytes is how many have arrived at the far end.
func (d *Direction) Bytes() int { return int(d.bytes.Load()) }

// reserve returns when a packet will have been sent.
func (d *Direction) reserve(size, rate int) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); rate == 0 || d.free.Before(now) {
		d.free = now
	}
	if rate > 0 {
		d.free = d.free.Add(time.Duration(size) * time.Second / time.Duration(rate))
	}
	return d.free
}

// Start listens on loopback, and forwards to target, which is HOST:PORT.
func Start(target string, shape Shape) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target}
	p.Reshape(shape)
	go p.accept()
	return p, nil
}

// URL is where NATS clients connect.
func (p *Proxy) URL() string { return "nats://" + p.listener.Addr().String() }

// Reshape changes the link for what is sent from now on.
func (p *Proxy) Reshape(shape Shape) { p.shape.Store(&shape) }

// Cut closes the present connections, and loses what they have under way. New ones are taken.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

// Close stops the proxy.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Cut()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = client.Close()
			continue
		}
		p.mu.Lock()
		p.conns = append(p.conns, client, server)
		p.mu.Unlock()
		go p.carry(&p.Up, server, client)
		go p.carry(&p.Down, client, server)
	}
}

type packet struct {
	data    []byte
	arrives time.Time
}

func (p *Proxy) carry(d *Direction, to, from net.Conn) {
	packets := make(chan packet, windowPackets)
	defer close(packets)
	go func() {
		defer func() { _ = to.Close() }()
		for packet := range packets {
			time.Sleep(time.Until(packet.arrives))
			n, err := to.Write(packet.data)
			d.bytes.Add(int64(n))
			if err != nil {
				_ = from.Close() // which ends the reading, and so this loop
			}
		}
	}()
	for {
		data := make([]byte, packetBytes)
		n, err := from.Read(data)
		if err != nil {
			return
		}
		shape := p.shape.Load()
		sent := d.reserve(n, shape.Rate)
		packets <- packet{data[:n], sent.Add(shape.RoundTrip / 2)}
		time.Sleep(time.Until(sent) - readAhead)
	}
}

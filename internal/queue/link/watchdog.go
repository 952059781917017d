package link

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	pingEvery = time.Second
	// frozenAfter is the silence after which a server is left, unless data is still on its way there.
	frozenAfter  = 3 * time.Second
	silenceCheck = 250 * time.Millisecond
)

// A Watchdog makes a connection leave a frozen server, which keeps its socket open. nats.go's own pings cannot do that
// within seconds, since they would also end a connection that is busy with a large message.
//
// Connect with it as the [nats.CustomDialer], and then call Watch.
type Watchdog struct {
	socket        atomic.Pointer[socket]
	read, written atomic.Int64
}

type socket struct {
	net.Conn
	watchdog *Watchdog
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.watchdog.read.Add(int64(n))
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.watchdog.written.Add(int64(len(p))) // before the write, which may block
	return s.Conn.Write(p)
}

// Dial opens a socket whose bytes are counted.
func (w *Watchdog) Dial(network, address string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, nats.DefaultTimeout)
	if err != nil {
		return nil, err
	}
	s := &socket{conn, w}
	w.socket.Store(s)
	return s, nil
}

// Watch pings the server until nc is closed.
func (w *Watchdog) Watch(nc *nats.Conn) {
	var arrived int64 // of the written bytes
	rate, since := float64(minRate), time.Now()
	for pong := make(chan error); ; time.Sleep(pingEvery) {
		sent := w.written.Load()
		go func() { pong <- Ping(context.Background(), nc) }()
		switch err := w.await(pong, arrived, rate); {
		case err == nil:
			// The link can carry what it has just carried, or half of that at least.
			rate = max(minRate, float64(sent-arrived)/time.Since(since).Seconds()/2)
		case nc.IsClosed():
			return
		default:
			sent, rate = w.written.Load(), minRate
		}
		arrived, since = sent, time.Now()
	}
}

// await waits for a ping's answer. It closes the socket if nothing is read for longer than the written bytes can explain.
// Those may wait in buffers on the way, long after their write has returned.
func (w *Watchdog) await(pong <-chan error, arrived int64, rate float64) error {
	// Silence is counted in checks, so that a pause of this process is not held against the server.
	for read, silence := w.read.Load(), time.Duration(0); ; {
		select {
		case err := <-pong:
			return err
		case <-time.After(silenceCheck):
		}
		silence += silenceCheck
		if now := w.read.Load(); now != read {
			read, silence = now, 0
		}
		sending := float64(w.written.Load()-arrived) / rate
		if s := w.socket.Load(); s != nil && (silence-frozenAfter).Seconds() > sending {
			_ = s.Close() // nats.go then reconnects, and the ping fails
			silence = 0
		}
	}
}

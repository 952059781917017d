package web

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// LimitConnections bounds a listener's open connections. At the limit, a new one replaces the one that has sent nothing for
// longest. A plain limit would let idle connections keep everyone else out.
func LimitConnections(l net.Listener, limit int) net.Listener {
	return &limitedListener{Listener: l, limit: limit, open: map[*watchedConn]bool{}}
}

type limitedListener struct {
	net.Listener
	limit int

	mu   sync.Mutex
	open map[*watchedConn]bool
}

type watchedConn struct {
	net.Conn
	owner *limitedListener
	heard atomic.Int64
}

func (l *limitedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &watchedConn{Conn: conn, owner: l}
	c.heard.Store(time.Now().UnixNano())
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.open) >= l.limit {
		byHeard := func(a, b *watchedConn) int { return cmp.Compare(a.heard.Load(), b.heard.Load()) }
		quietest := slices.MinFunc(slices.Collect(maps.Keys(l.open)), byHeard)
		delete(l.open, quietest)
		_ = quietest.Conn.Close()
	}
	l.open[c] = true
	return c, nil
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.heard.Store(time.Now().UnixNano())
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	delete(c.owner.open, c)
	return c.Conn.Close()
}

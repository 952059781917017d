package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/synservice/synservice/internal/base/memory"
)

const (
	// A client has Silence for each further progressBytes of a body, in either direction. So a slow link has any time, and a
	// client that has stopped has little.
	Silence       = 15 * time.Second
	progressBytes = 8 << 10
)

// The reasons why a [Spooler] takes no body, besides a broken connection.
var (
	ErrTooLarge = errors.New("the body is too large")
	ErrNoRoom   = errors.New("too many large bodies are under way")
)

// A Spooler reads bodies, of which the large ones wait on disk.
type Spooler struct {
	// Max bounds one body, and Room all that are open.
	Max, Room int64
	used      atomic.Int64
}

// A Body is that of a request or a response, counted against its spooler's room until Close.
type Body struct {
	*memory.Spool
	owner *Spooler
}

// Close frees the body.
func (b Body) Close() {
	b.owner.used.Add(-b.Size())
	b.Spool.Close()
}

// Read returns a request's whole body. After an error, the response closes the connection.
func (s *Spooler) Read(w http.ResponseWriter, r *http.Request) (Body, error) {
	b, control, buffer := Body{new(memory.Spool), s}, http.NewResponseController(w), make([]byte, progressBytes)
	var err error
	for n := int64(progressBytes); err == nil && n == progressBytes && r.ContentLength <= s.Max && b.Size() <= s.Max; {
		_ = control.SetReadDeadline(time.Now().Add(Silence)) // fails only if the connection is closed
		n, err = io.CopyBuffer(b.Spool, io.LimitReader(r.Body, progressBytes), buffer)
		if s.used.Add(n) > s.Room && b.OnDisk() {
			err = ErrNoRoom
		}
	}
	if max(r.ContentLength, b.Size()) > s.Max {
		err = ErrTooLarge
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("nothing more of the body has come for %v", Silence)
	}
	if err != nil {
		b.Close()
		w.Header().Set("Connection", "close")
		return b, err
	}
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Now().Add(writeTimeout))
	return b, nil
}

// Reserve counts a body that its caller keeps on disk, until release is called.
func (s *Spooler) Reserve(size int64) (release func(), err error) {
	if s.used.Add(size) > s.Room && size > memory.SmallBytes {
		err = ErrNoRoom
	}
	return func() { s.used.Add(-size) }, err
}

// Hold takes a response's body out of memory, if it is large.
func (s *Spooler) Hold(data []byte) (Body, error) {
	b := Body{memory.Offload(data), s}
	if s.used.Add(b.Size()) > s.Room && b.OnDisk() {
		b.Close()
		return b, ErrNoRoom
	}
	return b, nil
}

// ServeHTTP sends the body, or the range of it that is asked for, as an attachment of no type. So no browser runs it.
func (b Body) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(patientWriter{w}, r, "", time.Time{}, b.Reader())
}

// A patientWriter moves the deadline on with each write.
type patientWriter struct{ http.ResponseWriter }

func (w patientWriter) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout)) // or else the first holds
	return w.ResponseWriter.Write(p)
}

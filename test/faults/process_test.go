//go:build unix

package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func (r *run) build() {
	if out, err := exec.Command("go", "build", "-o", r.bin+"/", "../../cmd/...").CombinedOutput(); err != nil {
		r.Fatalf("%v\n%s", err, out)
	}
}

func (r *run) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(r.bin, args[0]), args[1:]...)
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// A server is a command that is started again and again. It fails the run if it ever ends by itself.
type server struct {
	*run
	name string
	args []string
	file *os.File

	cmd    *exec.Cmd
	ending atomic.Bool
	done   chan struct{}

	mu  sync.Mutex
	log []byte // since the last start
}

func (r *run) newServer(name string, args ...string) *server {
	file, err := os.Create(filepath.Join(r.dir, name+".log"))
	r.must(err)
	s := &server{run: r, name: name, args: args, file: file}
	r.Cleanup(func() {
		if s.cmd != nil {
			s.kill()
		}
		if r.Failed() {
			r.Logf("the log of %s ends:\n%s", name, s.log[max(0, len(s.log)-1000):])
		}
		_ = file.Close()
	})
	return s
}

func (s *server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.log = append(s.log, p...)
	return s.file.Write(p)
}

// note writes an action of the test into the server's log.
func (s *server) note(what string) {
	_, _ = fmt.Fprintf(s.file, "time=%s TEST %s\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), what)
}

// lastIndex returns the last offset of text in the log since the start, or -1.
func (s *server) lastIndex(text string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.LastIndex(s.log, []byte(text))
}

func (s *server) start() { s.startWith() }

// startWith adds flags for this one start.
func (s *server) startWith(flags ...string) {
	s.note("start")
	cmd, done := s.command(slices.Concat(s.args, flags)...), make(chan struct{})
	cmd.Stderr, s.log = s, nil
	s.ending.Store(false)
	s.must(cmd.Start())
	s.cmd, s.done = cmd, done
	go func() {
		defer close(done)
		if err := cmd.Wait(); !s.ending.Load() {
			s.fail("%s ended by itself: %v", s.name, err)
		}
		for _, alarm := range []string{"damaged", "panic:", "disk is full or broken"} {
			if at := s.lastIndex(alarm); at >= 0 {
				line, _, _ := strings.Cut(string(s.log[bytes.LastIndexByte(s.log[:at], '\n')+1:]), "\n")
				s.Errorf("%s raised an alarm: %s", s.name, line)
			}
		}
	}()
}

func (s *server) awaitReady() {
	s.await(s.name+" is ready", func() error {
		if s.lastIndex("msg=ready") < 0 {
			return errors.New("it has not said so")
		}
		return nil
	})
}

func (s *server) signal(sig syscall.Signal) {
	s.note(sig.String())
	if sig == syscall.SIGKILL || sig == syscall.SIGTERM {
		s.ending.Store(true)
	}
	if err := s.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		s.fail("%s: %v", s.name, err)
	}
}

func (s *server) kill() {
	s.signal(syscall.SIGKILL)
	<-s.done
}

// stop shuts the server down, which must be clean.
func (s *server) stop() {
	s.signal(syscall.SIGTERM)
	select {
	case <-s.done:
	case <-time.After(timeLimit):
		s.signal(syscall.SIGQUIT) // leaves the stacks in the log
		<-s.done
	}
	if !s.cmd.ProcessState.Success() {
		s.Fatalf("%s did not stop cleanly: %v", s.name, s.cmd.ProcessState)
	}
}

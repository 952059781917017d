// Package integration drives the built programs as separate processes.
package integration

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/internal/testkit/hubtest"
)

var bin string

func TestMain(m *testing.M) {
	must(0, flag.Set("test.parallel", "6"))
	flag.Parse()
	if testing.Short() { // newSite skips every test
		m.Run()
		return
	}
	bin = must(os.MkdirTemp("", "synservice-bin-"))
	build := exec.Command("go", "build", "-o", bin+string(filepath.Separator), "../../cmd/...")
	if raceDetector {
		build.Args = append([]string{"go", "build", "-race"}, build.Args[2:]...)
	}
	if out, err := build.CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, out)
	}
	m.Run()
	must(0, os.RemoveAll(bin))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A site is a folder in which programs run, with the address of its hub.
type site struct {
	t            *testing.T
	dir          string
	listen, http string
	env          []string
	hub          *process
}

// newSite returns a site that has no hub yet.
func newSite(t *testing.T) *site {
	if testing.Short() {
		t.Skip("skipped: building and running the programs is too slow for -short")
	}
	t.Parallel()
	return anotherSite(t)
}

// anotherSite is newSite for a test that has one already.
func anotherSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), listen: hubtest.FreeAddress(t), http: hubtest.FreeAddress(t)}
	s.env = []string{"PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"), "NATS_URL=nats://" + s.listen, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	return s
}

func startSite(t *testing.T) *site {
	s := newSite(t)
	s.startHub()
	return s
}

func (s *site) startHub() {
	s.t.Helper()
	s.hub = s.serve("synservice serve --data hub --listen " + s.listen + " --http " + s.http)
}

// A process is one command line, run through sh.
type process struct {
	t              *testing.T
	line           string
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

// start runs one simple command in place of the shell, so that signals reach it.
func (s *site) start(line string) *process { return s.shell("exec " + line) }

func (s *site) shell(script string) *process {
	s.t.Helper()
	p := &process{t: s.t, line: script, cmd: exec.Command("sh", "-c", script), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = s.dir, s.env, &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // the code is in ProcessState
		close(p.done)
	}()
	s.t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.stderr.String(), "DATA RACE") || strings.Contains(p.stderr.String(), "panic:") {
			s.t.Fail()
		}
		if s.t.Failed() {
			s.t.Logf("$ %s\n%.500s%.3000s", p.line, p.stdout.String(), p.stderr.String())
		}
	})
	return p
}

// serve starts a server, and waits until it is ready.
func (s *site) serve(line string) *process {
	s.t.Helper()
	return s.start(line).printsErr("msg=ready")
}

// run runs a command to its end, which must have the given exit code.
func (s *site) run(code int, line string) *process {
	s.t.Helper()
	return s.start(line).exits(code)
}

func (p *process) wait() int {
	p.t.Helper()
	hubtest.Receive(p.t, "the end of "+p.line, p.done)
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) exits(code int) *process {
	p.t.Helper()
	if got := p.wait(); got != code {
		p.t.Fatalf("%s: exit code %d, want %d", p.line, got, code)
	}
	return p
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// printsErr waits for each text on stderr.
func (p *process) printsErr(texts ...string) *process { return p.awaitText(&p.stderr, texts) }

// prints waits for each text on stdout.
func (p *process) prints(texts ...string) *process { return p.awaitText(&p.stdout, texts) }

func (p *process) awaitText(b *buffer, texts []string) *process {
	p.t.Helper()
	for _, text := range texts {
		hubtest.Eventually(p.t, fmt.Sprintf("%s gives %q", p.line, text), func() bool { return p.ended() || strings.Contains(b.String(), text) })
		if !strings.Contains(b.String(), text) {
			p.t.Fatalf("%s: ended without %q", p.line, text)
		}
	}
	return p
}

func (p *process) signal(sig os.Signal) {
	if err := p.cmd.Process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Error(err)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.done
}

// stop shuts a server down, which must be clean.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.exits(0)
}

// A line is the fields of --json output that tests look at.
type line struct {
	Key      string `json:"key"`
	ID       string `json:"id"`
	Scope    string `json:"scope"`
	State    string `json:"state"`
	Result   string `json:"result"`
	Reason   string `json:"reason"`
	Deadline string `json:"deadline"`
	Position int    `json:"position"`
}

func (p *process) lines() (lines []line) {
	p.t.Helper()
	for text := range strings.Lines(p.stdout.String()) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			p.t.Fatalf("%s printed %q: %v", p.line, text, err)
		}
		lines = append(lines, l)
	}
	return lines
}

func (s *site) path(name string) string { return filepath.Join(s.dir, filepath.FromSlash(name)) }

// write makes a file appear whole.
func (s *site) write(name, content string) {
	must(0, os.MkdirAll(filepath.Dir(s.path(name)), 0o777))
	must(0, os.WriteFile(s.path(name)+".tmp", []byte(content), 0o777))
	must(0, os.Rename(s.path(name)+".tmp", s.path(name)))
}

// read waits for a file.
func (s *site) read(name string) string {
	s.t.Helper()
	var data []byte
	hubtest.Eventually(s.t, name+" is there", func() bool {
		var err error
		data, err = os.ReadFile(s.path(name))
		return err == nil
	})
	return string(data)
}

func (s *site) holds(name, want string) {
	s.t.Helper()
	if got := s.read(name); got != want {
		s.t.Errorf("%s holds %.200q, want %.200q", name, got, want)
	}
}

// files lists what is under a folder.
func (s *site) files(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(s.path(dir)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return nil
	})
	return names
}

func (s *site) holdsOnly(dir string, want ...string) {
	s.t.Helper()
	if got := s.files(dir); strings.Join(got, " ") != strings.Join(want, " ") {
		s.t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

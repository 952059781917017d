// Package schematron applies a Schematron that has been compiled to XSLT, with Saxon-HE in a Java process that stays.
package schematron

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/text"
)

//go:embed Rules.java
var program []byte

const (
	// idleTime ends a Java process that has had no work. Starting the next takes seconds.
	idleTime = 30 * time.Minute
	// runTime bounds one document, and so the wait of those behind it.
	runTime = 2 * time.Minute
	// leaveTime is how long a document goes on after its caller has left. Ending it ends the process, which others need.
	leaveTime = time.Second
	// maxReport bounds an answer.
	maxReport = 256 << 20

	install = "install Java and Saxon-HE (Debian and Ubuntu: default-jre-headless and libsaxonhe-java), " +
		"or name Saxon's jar in SYN_SAXON"
)

// A saxon is a running Java process.
type saxon struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr firstBytes
	dir    string // has the program until that has started
}

func start(stylesheet string) (_ *saxon, err error) {
	jar := cmp.Or(os.Getenv("SYN_SAXON"), "/usr/share/java/Saxon-HE.jar")
	java, err := exec.LookPath("java")
	if err == nil {
		_, err = os.Stat(filepath.SplitList(jar)[0])
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, install)
	}
	s := new(saxon)
	if s.dir, err = os.MkdirTemp("", "synservice-rules-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(s.dir)
		}
	}()
	source := filepath.Join(s.dir, "Rules.java")
	if err := os.WriteFile(source, program, 0o600); err != nil {
		return nil, err
	}
	// The process ends with its stdin, and so with this one. Java's own messages must stay out of the answers.
	s.cmd = exec.CommandContext(context.Background(), java, "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
		"-XX:+ExitOnOutOfMemoryError", "-XX:+DisplayVMOutputToStderr", "-Xlog:disable", "-cp", jar, source, stylesheet)
	s.cmd.Stderr, s.cmd.WaitDelay = &s.stderr, time.Second
	out, outErr := s.cmd.StdoutPipe()
	s.in, err = s.cmd.StdinPipe()
	if err := errors.Join(err, outErr); err != nil {
		return nil, err
	}
	s.out = bufio.NewReader(out)
	return s, s.cmd.Start()
}

// stop returns the first that the process has said on stderr since its last answer.
func (s *saxon) stop() string {
	_ = s.cmd.Process.Kill()
	err := s.cmd.Wait()
	_ = os.RemoveAll(s.dir)
	return cmp.Or(text.SingleLine(s.stderr.take()), fmt.Sprint(err))
}

// apply returns the report on a document, or else why the stylesheet has given none. After an error s must be stopped.
func (s *saxon) apply(ctx context.Context, document []byte) (answer string, isReport bool, _ error) {
	defer context.AfterFunc(ctx, func() { _ = s.cmd.Process.Kill() })()
	if _, err := s.in.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(document))), document...)); err != nil {
		return "", false, err
	}
	var head struct {
		Kind byte
		Size uint32
	}
	if err := binary.Read(s.out, binary.BigEndian, &head); err != nil {
		return "", false, err
	}
	if head.Size > maxReport || head.Kind != 'R' && head.Kind != 'E' {
		return "", false, errors.New("its answer is unreadable, or too long")
	}
	var b strings.Builder
	if _, err := io.CopyN(&b, s.out, int64(head.Size)); err != nil {
		return "", false, err
	}
	s.stderr.take()
	_ = os.RemoveAll(s.dir)
	return b.String(), head.Kind == 'R', nil
}

// firstBytes keeps the start of a stream.
type firstBytes struct {
	mu   sync.Mutex
	data []byte
}

func (f *firstBytes) Write(p []byte) (int, error) {
	const enough = 500
	f.mu.Lock()
	defer f.mu.Unlock()
	f.data = append(f.data, p[:min(len(p), enough-len(f.data))]...)
	return len(p), nil
}

func (f *firstBytes) take() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	defer func() { f.data = nil }()
	return string(f.data)
}

// Package hub stands in for the internal package that the examples of 0.1.0 start their hub with.
// It runs the synservice program on PATH, so that an old library meets today's hub.
package hub

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"regexp"
)

type Temporary struct {
	url, dir string
	cmd      *exec.Cmd
}

var ready = regexp.MustCompile(`msg=ready .*(nats://[0-9.:]+)`)

func StartTemporary(ctx context.Context) (*Temporary, error) {
	dir, err := os.MkdirTemp("", "hub-")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "synservice", "serve", "--data", dir, "--listen", "127.0.0.1:0", "--http", "")
	log, err := cmd.StderrPipe()
	err = errors.Join(err, cmd.Start())
	if err != nil {
		return nil, err
	}
	var last string
	for lines := bufio.NewScanner(log); lines.Scan(); last = lines.Text() {
		if match := ready.FindStringSubmatch(lines.Text()); match != nil {
			go io.Copy(io.Discard, log)
			return &Temporary{match[1], dir, cmd}, nil
		}
	}
	return nil, errors.New("the hub did not start: " + last)
}

func (h *Temporary) URL() string { return h.url }

func (h *Temporary) Close() error {
	return errors.Join(h.cmd.Process.Signal(os.Interrupt), h.cmd.Wait(), os.RemoveAll(h.dir))
}

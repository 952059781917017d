// Package handler gives received documents, and the calls of processes, to programs that are not written in Go.
package handler

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/pip"
)

const (
	exitReject = 3
	// pipeWait bounds the wait for a background process that inherited the command's output.
	pipeWait = time.Second
)

// A request is what a program is given, whether it is about a document or a task.
type request struct {
	body        []byte
	facts       []fact
	contentType string // empty to go by the body
	wantsOutput bool
	// verdict makes the error for a program's no, and later is the one for HTTP's 202, if that is allowed.
	verdict func(reason string) error
	later   error
}

func (r request) reject(reason string) error { return r.verdict(cmp.Or(reason, "no reason was given")) }

func documentRequest(doc *conversation.Received) request {
	r := request{body: doc.Body, facts: facts(doc), wantsOutput: doc.NeedsResponse, verdict: conversation.Reject}
	if doc.NeedsResponse {
		r.later = conversation.ErrLater
	}
	return r
}

// Command runs line through sh -c, with the document on stdin. Nothing from the other party is part of the line.
func Command(ctx context.Context, line string, doc *conversation.Received) ([]byte, error) {
	return documentRequest(doc).run(ctx, line)
}

func (r request) run(ctx context.Context, line string) ([]byte, error) {
	stdout, stderr := &capped{limit: pip.MaxDocumentBytes}, &capped{limit: 4 * agreement.MaxReasonBytes}
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(r.body), stderr, pipeWait
	if r.wantsOutput {
		cmd.Stdout = stdout
	}
	cmd.Env = os.Environ()
	for _, f := range r.facts {
		cmd.Env = append(cmd.Env, "SYN_"+f.name+"="+f.value)
	}
	killTogether(cmd)

	err := cmd.Run()
	said := text.Plain(stderr.data.String())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitReject {
		return nil, r.reject(said)
	}
	switch {
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("the command failed (%w): %s", err, text.Clip(said, agreement.MaxReasonBytes))
	case stdout.overflowed:
		return nil, fmt.Errorf("the command's output is too long: %w", documents.ErrTooLarge)
	}
	return stdout.data.Bytes(), nil
}

type fact struct{ name, value string }

// facts are what a handler is told about a document.
func facts(doc *conversation.Received) []fact {
	party := doc.Responder
	if doc.From == party {
		party = doc.Initiator
	}
	return []fact{
		{"SENDER", string(doc.From)}, {"PARTY", string(party)}, {"PIP", string(doc.PIP)}, {"ID", doc.ID},
		{"ACTION", doc.Direction.String()}, {"SYNC", string(doc.Sync)}, {"RETRY_OF", doc.RetryOf},
		{"DEADLINE", doc.Deadline.UTC().Format(time.RFC3339)},
	}
}

// capped keeps the start of a stream, and lets the writer finish.
type capped struct {
	data       bytes.Buffer
	limit      int
	overflowed bool
}

func (c *capped) Write(p []byte) (int, error) {
	room := c.limit - c.data.Len()
	c.overflowed = c.overflowed || len(p) > room
	c.data.Write(p[:min(len(p), room)])
	return len(p), nil
}

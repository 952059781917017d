// Package handler passes received documents, and the calls of processes, to users' shell commands and HTTP servers.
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

// A call is one invocation of a command or a URL, for a document or for a task.
type call struct {
	body        []byte
	metadata    []field
	contentType string // empty to derive it from the body
	wantsOutput bool
	rejection   func(reason string) error // makes the error for exit code 3 or status 422
	later       error                     // the error for status 202, or nil if the answer cannot come later
}

func (c call) reject(reason string) error { return c.rejection(cmp.Or(reason, "no reason was given")) }

func documentCall(doc *conversation.Received) call {
	c := call{body: doc.Body, metadata: documentMetadata(doc), wantsOutput: doc.NeedsResponse, rejection: conversation.Reject}
	if doc.NeedsResponse {
		c.later = conversation.ErrLater
	}
	return c
}

// Command runs line through sh -c, with the document on stdin. The other party's data never becomes part of the line.
func Command(ctx context.Context, line string, doc *conversation.Received) ([]byte, error) {
	return documentCall(doc).run(ctx, line)
}

func (c call) run(ctx context.Context, line string) ([]byte, error) {
	stdout, stderr := &limitedBuffer{limit: pip.MaxDocumentBytes}, &limitedBuffer{limit: 4 * agreement.MaxReasonBytes}
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(c.body), stderr, pipeWait
	if c.wantsOutput {
		cmd.Stdout = stdout
	}
	cmd.Env = os.Environ()
	for _, f := range c.metadata {
		cmd.Env = append(cmd.Env, "SYN_"+f.name+"="+f.value)
	}
	killGroupOnCancel(cmd)

	err := cmd.Run()
	message := text.Sanitize(stderr.data.String())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitReject {
		return nil, c.reject(message)
	}
	switch {
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("the command failed (%w): %s", err, text.Clip(message, agreement.MaxReasonBytes))
	case stdout.overflowed:
		return nil, fmt.Errorf("the command's output is too long: %w", documents.ErrTooLarge)
	}
	return stdout.data.Bytes(), nil
}

// A field is one item of metadata. A command gets it as the variable SYN_<name>, and a server as the header Syn-<name>.
type field struct{ name, value string }

// documentMetadata describes a document to its handler.
func documentMetadata(doc *conversation.Received) []field {
	party := doc.Responder
	if doc.From == party {
		party = doc.Initiator
	}
	return []field{
		{"SENDER", string(doc.From)}, {"PARTY", string(party)}, {"PIP", string(doc.PIP)}, {"ID", doc.ID},
		{"ACTION", doc.Direction.String()}, {"SYNC", string(doc.Sync)}, {"RETRY_OF", doc.RetryOf},
		{"DEADLINE", doc.Deadline.UTC().Format(time.RFC3339)},
	}
}

// A limitedBuffer keeps the start of a stream and discards the rest, so that the writer never blocks or fails.
type limitedBuffer struct {
	data       bytes.Buffer
	limit      int
	overflowed bool
}

func (c *limitedBuffer) Write(p []byte) (int, error) {
	room := c.limit - c.data.Len()
	c.overflowed = c.overflowed || len(p) > room
	c.data.Write(p[:min(len(p), room)])
	return len(p), nil
}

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
	"strconv"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/pip"
)

const (
	exitReject = 3
	// exitLater is HTTP's status for the same, and no code that a shell or a signal brings about.
	exitLater = 202
	// pipeWait bounds the wait for a background process that inherited the command's output.
	pipeWait = time.Second
)

// A call is one invocation of a command or a URL, for a document or for a task.
type call struct {
	input       *memory.Spool
	metadata    []field
	contentType string
	wantsOutput bool
	rejection   func(reason string) error // makes the error for exit code 3 or status 422, unless those are faults
	later       error                     // the error for exit code or status 202, or nil if the answer cannot come later
}

func (c call) reject(reason string) error { return c.rejection(cmp.Or(reason, "no reason was given")) }

// documentCall moves a large document to disk, and gives up its memory, since the handler may take any time.
func documentCall(ctx context.Context, doc *conversation.Received) call {
	c := call{
		input: memory.Offload(doc.Body), contentType: contentType(doc.Body), metadata: documentMetadata(doc),
		wantsOutput: doc.NeedsResponse, rejection: conversation.Reject, later: conversation.ErrLater,
	}
	if c.input.OnDisk() {
		doc.Body = nil
		memory.LeaseOf(ctx).Release()
	}
	return c
}

// Command runs line through sh -c, or cmd.exe on Windows, with the document on stdin. It puts none of the other party's
// data into the line, but cmd.exe does where the line has a variable such as %SYN_ID%. It takes a large Body out of doc.
func Command(ctx context.Context, line string, doc *conversation.Received) ([]byte, error) {
	c := documentCall(ctx, doc)
	defer c.input.Close()
	return c.run(ctx, line)
}

func (c call) run(ctx context.Context, line string) ([]byte, error) {
	running, kill := context.WithCancel(ctx)
	defer kill()
	stdout, stderr := &output{abort: kill}, &limitedBuffer{limit: 4 * agreement.MaxReasonBytes}
	defer stdout.spool.Close()
	cmd, err := shellCommand(running, line)
	if err != nil {
		return nil, err
	}
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = c.input.Reader(), stderr, pipeWait
	if c.wantsOutput {
		cmd.Stdout = stdout
	}
	cmd.Env = os.Environ()
	for _, f := range c.metadata {
		cmd.Env = append(cmd.Env, "SYN_"+f.name+"="+f.value)
	}

	err = runAsGroup(cmd)
	if stdout.err != nil {
		return nil, stdout.err
	}
	message := text.Sanitize(stderr.data.String())
	switch code := cmd.ProcessState.ExitCode(); {
	case code == exitReject && c.rejection != nil:
		return nil, c.reject(message)
	case code == exitLater && c.later != nil:
		return nil, c.later
	}
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, fmt.Errorf("the command failed (%w): %s", err, text.Clip(message, agreement.MaxReasonBytes))
	}
	return stdout.spool.Load(ctx)
}

// An output collects what a handler answers. A large one comes into memory only once it is complete, and within the limit.
type output struct {
	spool memory.Spool
	abort func() // ends the call
	err   error
}

func (o *output) Write(p []byte) (n int, err error) {
	if o.spool.Size()+int64(len(p)) > pip.MaxDocumentBytes {
		o.err = fmt.Errorf("the handler's output is too long: %w", documents.ErrTooLarge)
	} else if n, err = o.spool.Write(p); err != nil {
		o.err = fmt.Errorf("the handler's output cannot be kept (%w): make room there, or set TMPDIR", err)
	}
	if o.err != nil {
		o.abort()
	}
	return n, o.err
}

// A field is one item of metadata. A command gets it as the variable SYN_<name>, and a server as the header Syn-<name>.
type field struct{ name, value string }

// documentMetadata describes a document to its handler.
func documentMetadata(doc *conversation.Received) []field {
	party := doc.Responder
	if doc.From == party {
		party = doc.Initiator
	}
	return append(headerMetadata(doc.Header, doc.Ref, doc.FirstID, doc.Attempt),
		field{"SENDER", string(doc.From)}, field{"PARTY", string(party)}, field{"ACTION", doc.Direction.String()},
		field{"SYNC", string(doc.Sync)}, field{"RETRY_OF", doc.RetryOf}, field{"DUPLICATE_OF", doc.DuplicateOf},
		field{"DEADLINE", doc.Deadline.UTC().Format(time.RFC3339)})
}

// headerMetadata gives all attempts at a document the id of the first.
func headerMetadata(h pip.Header, ref conversation.Ref, firstID string, attempt int) []field {
	return []field{
		{"PIP", string(ref.PIP)}, {"ID", cmp.Or(firstID, ref.ID)}, {"CONVERSATION", ref.ID}, {"ATTEMPT", strconv.Itoa(attempt)},
		{"KIND", string(h.Kind)}, {"NUMBER", h.Number}, {"DATE", h.Date}, {"REFERS_TO", h.RefersTo},
	}
}

// A limitedBuffer keeps the start of a stream and discards the rest, so that the writer never blocks or fails.
type limitedBuffer struct {
	data  bytes.Buffer
	limit int
}

func (c *limitedBuffer) Write(p []byte) (int, error) {
	room := c.limit - c.data.Len()
	c.data.Write(p[:min(len(p), room)])
	return len(p), nil
}

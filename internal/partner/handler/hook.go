package handler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// A Hook is a shell command or an HTTP URL that is told of a conversation's end.
type Hook string

func (h Hook) isURL() bool {
	scheme, _, _ := strings.Cut(strings.ToLower(string(h)), "://")
	return scheme == "http" || scheme == "https"
}

// Check returns an error for a URL that cannot work.
func (h Hook) Check() error {
	if u, err := url.Parse(string(h)); h.isURL() && (err != nil || u.Host == "") {
		return errors.New("this is not an HTTP URL: write it as https://erp.example/agreed")
	}
	return nil
}

var errAccepted = errors.New("accepted")

// Call hands over one of a conversation's documents. Anything but exit code 0, or status 200, 201, 202 or 204, is an error.
func (h Hook) Call(ctx context.Context, ended *conversation.Conversation, direction pip.Direction) error {
	body, err := ended.Document(ctx, direction)
	if err != nil {
		return err
	}
	c := call{input: memory.Offload(body), contentType: contentType(body), metadata: endMetadata(ended, direction)}
	defer c.input.Close()
	if c.input.OnDisk() {
		memory.LeaseOf(ctx).Release()
	}
	if !h.isURL() {
		_, err = c.run(ctx, string(h))
		return err
	}
	c.later = errAccepted
	_, err = c.post(ctx, string(h), map[string]string{"Idempotency-Key": `"` + keyOf(ended, direction) + `"`})
	if errors.Is(err, errAccepted) {
		return nil
	}
	return err
}

// keyOf is the same for every repeat, also after a restore of the hub.
func keyOf(c *conversation.Conversation, d pip.Direction) string {
	return string(protocol.Sum(fmt.Appendf(nil, "%s\n%s\n%s\n%s\n%s\n%s\n%s",
		c.ID, c.PIP, c.Initiator, c.Responder, c.Request.Digest, d, c.State))[:32])
}

func endMetadata(c *conversation.Conversation, d pip.Direction) []field {
	party, sender := c.Initiator, c.Initiator
	if c.With == party {
		party = c.Responder
	}
	if d == pip.Response {
		sender = c.Responder
	}
	return append(headerMetadata(c.Header, c.Ref, c.FirstID, c.Attempt),
		field{"SENDER", string(sender)}, field{"PARTY", string(party)}, field{"WITH", string(c.With)},
		field{"ACTION", d.String()}, field{"SYNC", string(c.Sync)}, field{"RETRY_OF", c.RetryOf},
		field{"DUPLICATE_OF", c.DuplicateOf}, field{"KEY", keyOf(c, d)}, field{"REASON", cmp.Or(c.Reason, c.Reported)})
}

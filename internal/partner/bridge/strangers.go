package bridge

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
)

// Anyone can send a message in a partner's name. These bound what such messages can cost, for each partner.
const (
	// keptSamples of them are in failed/, each up to sampleBytes. A further one replaces the oldest.
	keptSamples, sampleBytes = 16, 1 << 20
	// noticeEvery is how often they are written to the list that needs a person, which the hub stores.
	noticeEvery = 10 * time.Minute
	// maxRefusals is how many of their asynchronous MDNs may be on their way. Each is tried once.
	maxRefusals = 4
)

// strangers are the messages in one partner's name that are not known to be its own.
type strangers struct {
	mu       sync.Mutex
	count    int
	noticed  time.Time
	refusals atomic.Int32
}

// sample returns the start of a request as it has come.
func sample(header http.Header, body *memory.Spool) []byte {
	var b bytes.Buffer
	_ = header.WriteSubset(&b, map[string]bool{"Authorization": true, "Cookie": true}) // a buffer does not fail
	b.WriteString("\r\n")
	_, _ = io.CopyN(&b, body.Reader(), sampleBytes) // a shorter body ends it early
	return b.Bytes()
}

func (s *strangers) keep(ctx context.Context, r *run, from agreement.Party, raw []byte, why error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	reason := fmt.Sprintf("a message in the name of %s was not taken: %v", from, why)
	path, err := r.Keep(from, fmt.Sprint("unverified-", (s.count-1)%keptSamples+1), raw[:min(len(raw), sampleBytes)], reason)
	if err != nil || s.count > keptSamples && time.Since(s.noticed) < noticeEvery {
		return err
	}
	s.noticed = time.Now()
	r.log.Warn("a message is refused", "reason", reason, "file", path)
	return r.party.Flag(ctx, conversation.Notice{
		Cause: conversation.CauseBridge, Ref: conversation.Ref{Initiator: from, Responder: r.own.Party}, Subject: "unverified",
		Detail: fmt.Sprintf("%s; the latest %d of such are beside %s", reason, keptSamples, path),
	})
}

// post sends an MDN in the background, and reports false if too many are on their way.
func (s *strangers) post(ctx context.Context, t *as2Transport, asked string, mdn smime.Entity) bool {
	if s.refusals.Add(1) > maxRefusals {
		s.refusals.Add(-1)
		return false
	}
	go func() {
		defer s.refusals.Add(-1)
		_, _ = t.post(context.WithoutCancel(ctx), t.replyURL(asked), mdn) // a partner that misses it sends the message again
	}()
	return true
}

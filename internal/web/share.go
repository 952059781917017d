package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/pip"
)

// These bound what one party's requests take, so that it cannot slow another.
const (
	// maxActing is how many of them validate and store at once.
	maxActing = 32
	// spoolBytes of large documents may be on their way in or out. They wait on disk.
	spoolBytes = 4 * pip.MaxDocumentBytes
	// One party has room in memory for the largest document, and all of them together for three.
	partyBytes, totalBytes = pip.MaxDocumentBytes, 3 * pip.MaxDocumentBytes
	// actWait bounds the wait for the hub, besides the time for a large document at slowestRate bytes a second.
	actWait, slowestRate = time.Minute, 32 << 10
)

// The memory and the disk are the whole process's, and so are these.
var (
	largeDocuments = memory.NewBudget(partyBytes)
	shares         sync.Map // a *share for each party
)

type share struct {
	acting  *semaphore.Weighted
	spooler Spooler
}

func shareOf(party agreement.Party) *share {
	stored, ok := shares.Load(party)
	if !ok {
		stored, _ = shares.LoadOrStore(party,
			&share{semaphore.NewWeighted(maxActing), Spooler{Max: pip.MaxDocumentBytes, Room: spoolBytes}})
	}
	return stored.(*share)
}

// SpoolerOf returns the spooler for a party's documents.
func SpoolerOf(party agreement.Party) *Spooler { return &shareOf(party).spooler }

// Within calls use with the party's share of slots and of memory, for documents of some size.
func (k *Clerk) Within(ctx context.Context, size int64, use func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, actWait+time.Duration(size/slowestRate)*time.Second)
	defer cancel()
	lease, acting := largeDocuments.Lease(string(k.Party), totalBytes), shareOf(k.Party).acting
	defer lease.Release()
	if size > memory.SmallBytes {
		if err := lease.Resize(ctx, size); err != nil {
			return err
		}
		defer memory.Tighten(int(size))()
	}
	if err := acting.Acquire(ctx, 1); err != nil {
		return err
	}
	defer acting.Release(1)
	return use(ctx)
}

// Fetch returns a conversation's document for a download, and the extension for its file.
func (k *Clerk) Fetch(
	ctx context.Context, c *conversation.Conversation, action pip.Direction,
) (body Body, extension string, _ error) {
	err := k.Within(ctx, int64(max(c.Request.Size, c.Response.Size)), func(ctx context.Context) error {
		data, err := c.Document(ctx, action)
		if err != nil || data == nil {
			return cmp.Or[error](err, NewProblem(http.StatusNotFound, "unknown", fmt.Sprintf("%s has no %s", c.Ref, action)))
		}
		extension = pip.Extension(data)
		body, err = SpoolerOf(k.Party).Hold(data)
		return err
	})
	return body, extension, err
}

package folders

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

// A delivery records that a file has been staged, and makes it appear exactly once. If the record exists and the
// staged file does not, the file was renamed into its folder, even if the ERP has since removed it from there.
type delivery struct {
	Ref     conversation.Ref `json:"ref"`
	Purpose string           `json:"purpose"` // which of the conversation's files it is
	Target  string           `json:"target"`
}

const (
	recordExt = ".json"
	stagedExt = ".staged"
)

func digestOf(body []byte) string { return string(protocol.Sum(body)) }

// versionOf distinguishes a conversation from an earlier one with the same id, on a hub that has since been reset.
func versionOf(began time.Time) string { return strconv.FormatInt(began.UnixNano(), 10) }

// pendingVersion also distinguishes a corrected request from the rejected one before it.
func pendingVersion(began time.Time, digest string) string { return versionOf(began) + "-" + digest }

func (f *Folders) recordPath(d delivery, version string) string {
	return f.path(string(placed), tag(d.Ref)+"-"+d.Purpose+"-"+version+recordExt)
}

func stagedPath(record string) string { return strings.TrimSuffix(record, recordExt) + stagedExt }

// deliver makes body appear under the first free variant of target, once for each delivery and version.
func (f *Folders) deliver(d delivery, version string, target name, body []byte) error {
	record := f.recordPath(d, version)
	if due, err := stage(record, body); err != nil || !due {
		return err
	}
	if err := f.makeDir(target.dir); err != nil {
		return err
	}
	f.naming.Lock()
	defer f.naming.Unlock()
	for i, taken := 0, true; taken; i++ {
		var err error
		d.Target = target.variant(i)
		taken, err = exists(f.path(d.Target))
		if err != nil {
			return err
		}
	}
	if err := writeJSON(record, d); err != nil {
		return err
	}
	return files.Rename(stagedPath(record), f.path(d.Target))
}

// stage writes the staged file, unless its record exists already. It reports whether the file has yet to be delivered.
func stage(record string, body []byte) (due bool, err error) {
	recorded, err := exists(record)
	switch {
	case err != nil:
		return false, err
	case recorded:
		return exists(stagedPath(record))
	}
	return true, files.WriteInPlace(stagedPath(record), body)
}

// AddPending puts a document into pending/, where it waits for a file in respond/ or reject/.
func (f *Folders) AddPending(doc *conversation.Received) error {
	d := delivery{Ref: doc.Ref, Purpose: string(pending)}
	target := f.firstName(pending, doc.Ref, doc.FirstID, pip.Extension(doc.Body))
	if err := f.deliver(d, pendingVersion(doc.Began, digestOf(doc.Body)), target, doc.Body); err != nil {
		return err
	}
	// The person who answers should not have to create the folders.
	for _, folder := range []folder{respond, reject} {
		if err := f.makeDir(f.nameFor(folder, doc.Ref, "").dir); err != nil {
			return err
		}
	}
	return conversation.ErrLater
}

// IsPending reports whether a request has been put into pending/, even if the ERP has removed it since.
func (f *Folders) IsPending(doc *conversation.Received) (bool, error) {
	return exists(f.recordPath(delivery{Ref: doc.Ref, Purpose: string(pending)}, pendingVersion(doc.Began, doc.Digest)))
}

// Ended delivers the documents of an ended conversation, each exactly once, however often it is called.
func (f *Folders) Ended(ctx context.Context, c *conversation.Conversation) error {
	if err := errors.Join(f.RemovePending(c), f.removePendingRecords(c), f.markClaims(c)); err != nil {
		return err
	}
	inDoubt, err := f.History.InDoubt(c.Ref)
	if err != nil {
		return err
	}
	if inDoubt || c.Conflict != "" {
		return f.fileConflict(ctx, c)
	}
	succeeded, version := c.Succeeded() && !c.OtherBytes, versionOf(c.Began)
	reason := c.Reason
	if succeeded {
		reason = "the result is success, but the content was reported as invalid with PIP 0A1: " + c.Reported
	}
	// The reason comes first, so that it is there when the ERP sees the document.
	if !succeeded || c.Reported != "" {
		target := f.nameFor(failed, c.Ref, reasonExt)
		if err := f.deliver(delivery{Ref: c.Ref, Purpose: "reason"}, version, target, []byte(reason+"\n")); err != nil {
			return err
		}
	}
	if c.Retryable() { // the person who corrects it should not have to create the folder
		if err := f.makeDir(f.nameFor(retry, c.Ref, "").dir); err != nil {
			return err
		}
	}
	put := func(folder folder, purpose, prefix string, body []byte, err error) error {
		if err != nil || body == nil {
			return err
		}
		target := f.firstName(folder, c.Ref, c.FirstID, prefix+pip.Extension(body))
		if folder == failed {
			target = f.nameFor(folder, c.Ref, prefix+pip.Extension(body))
		}
		return f.deliver(delivery{Ref: c.Ref, Purpose: purpose}, version, target, body)
	}
	if !succeeded {
		body, err := c.Document(ctx, pip.Request)
		if err := put(failed, "request", "", body, err); err != nil {
			return err
		}
		body, err = c.Document(ctx, pip.Response)
		return put(failed, "response", "response.", body, err)
	}
	body, err := c.Agreed(ctx)
	if err := put(agreed, "agreed", "", body, err); err != nil {
		return err
	}
	own := pip.Response
	if c.Initiator == f.party {
		own = pip.Request
	}
	body, err = c.Document(ctx, own)
	return put(sent, "sent", "", body, err)
}

func (f *Folders) pendingRecord(c *conversation.Conversation, digest string) string {
	return f.recordPath(delivery{Ref: c.Ref, Purpose: string(pending)}, pendingVersion(c.Began, digest))
}

// RemovePending takes a conversation's received document out of pending/, once it has been answered.
func (f *Folders) RemovePending(c *conversation.Conversation) error {
	return f.withdraw(c, c.Received().Digest)
}

// withdraw removes the request with a digest from pending/. Its record stays, or AddPending could deliver it again.
func (f *Folders) withdraw(c *conversation.Conversation, digest string) error {
	d, err := readJSON[delivery](f.pendingRecord(c, digest))
	if err != nil {
		return ignoreMissing(err)
	}
	f.naming.Lock()
	defer f.naming.Unlock()
	// The ERP may have removed the request, and another one may have the same name by now.
	body, err := documents.ReadFile(f.path(d.Target), nil)
	if errors.Is(err, documents.ErrTooLarge) {
		return nil
	} else if err != nil || digestOf(body) != digest {
		return ignoreMissing(err)
	}
	if err := os.Remove(f.path(d.Target)); err != nil {
		return ignoreMissing(err)
	}
	// Without a sync, a power cut could bring the request back after its record has been removed.
	return ignoreMissing(files.SyncDir(filepath.Dir(f.path(d.Target))))
}

// removePendingRecords removes the records of an ended conversation's requests. There are several only after a NAck.
func (f *Folders) removePendingRecords(c *conversation.Conversation) error {
	record := f.pendingRecord(c, c.Received().Digest)
	err := errors.Join(ignoreMissing(os.Remove(stagedPath(record))), ignoreMissing(os.Remove(record)))
	if !slices.ContainsFunc(c.Timeline, func(e conversation.Event) bool { return e.Type == conversation.EventNAck }) {
		return err
	}
	entries, listErr := os.ReadDir(f.path(string(placed)))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tag(c.Ref)+"-"+string(pending)+"-") {
			err = errors.Join(err, os.Remove(f.path(string(placed), entry.Name())))
		}
	}
	return errors.Join(err, listErr)
}

// removeEndedRecords removes the records of conversations for which Ended will not be called again. The history
// learns of them first, since a restore of the hub can make it forget that.
func (f *Folders) removeEndedRecords(ledger *conversation.Ledger) error {
	var records []string
	refs := map[conversation.Ref]bool{}
	entries, err := os.ReadDir(f.path(string(placed)))
	for _, entry := range entries {
		// Pending requests can wait for days, so their records are not read each time. Ended removes them.
		if filepath.Ext(entry.Name()) != recordExt || strings.Contains(entry.Name(), "-"+string(pending)+"-") {
			continue
		}
		record := f.path(string(placed), entry.Name())
		d, readErr := readJSON[delivery](record)
		if readErr != nil {
			err = errors.Join(err, readErr)
			continue
		}
		if c, getErr := ledger.Get(d.Ref); getErr == nil && c.State != agreement.StateOpen && c.EndTaken {
			records, refs[d.Ref] = append(records, record), true
		}
	}
	if noteErr := f.History.NoteDelivered(slices.Collect(maps.Keys(refs))); noteErr != nil {
		return errors.Join(err, noteErr)
	}
	for _, record := range records {
		err = errors.Join(err, os.Remove(record))
	}
	return err
}

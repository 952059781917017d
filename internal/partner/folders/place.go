package folders

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// A receipt says that a file has been staged. If the staged file is gone, it was renamed into its folder,
// even if the ERP has taken it from there since. That makes a delivery exactly once.
type receipt struct {
	Ref     conversation.Ref `json:"ref"`
	Purpose string           `json:"purpose"`
	Target  string           `json:"target"`
}

const (
	receiptExt = ".json"
	stagedExt  = ".staged"
)

func digestOf(body []byte) string { return string(protocol.Sum(body)) }

// versionOf tells a conversation from one with the same id on a hub that has since been set up anew.
func versionOf(began time.Time) string { return strconv.FormatInt(began.UnixNano(), 10) }

// pendingVersion also tells a corrected request from the rejected one.
func pendingVersion(began time.Time, digest string) string { return versionOf(began) + "-" + digest }

func (f *Folders) receiptPath(r receipt, version string) string {
	return f.path(string(placed), tag(r.Ref)+"-"+r.Purpose+"-"+version+receiptExt)
}

// place makes body appear under a free name, once for each receipt and version.
func (f *Folders) place(r receipt, version string, target name, body []byte) error {
	file := f.receiptPath(r, version)
	staged := strings.TrimSuffix(file, receiptExt) + stagedExt
	if issued, err := exists(file); err != nil {
		return err
	} else if !issued {
		if err := files.WriteInPlace(staged, body); err != nil {
			return err
		}
	} else if waiting, err := exists(staged); err != nil || !waiting {
		return err
	}
	return f.move(staged, target, func(path string) error {
		r.Target = path
		data, err := json.Marshal(&r)
		if err != nil {
			return err
		}
		return writeRecord(file, data)
	})
}

// move renames a file to the first free variant of target. It calls before with that path first.
func (f *Folders) move(from string, target name, before func(path string) error) error {
	if err := f.makeDir(target.dir); err != nil {
		return err
	}
	f.naming.Lock()
	defer f.naming.Unlock()
	for i := 0; ; i++ {
		path := target.variant(i)
		taken, err := exists(f.path(path))
		if err != nil {
			return err
		}
		if taken {
			continue
		}
		if err := before(path); err != nil {
			return err
		}
		return files.Rename(from, f.path(path))
	}
}

// makeDir creates a folder so that it outlasts a power cut.
func (f *Folders) makeDir(dir string) error { return files.MkdirAll(f.path(dir), 0o777) }

// withdraw removes the request with a digest from pending/. Its receipt stays, since Park may still be called.
func (f *Folders) withdraw(c *conversation.Conversation, digest string) error {
	r, err := readReceipt(f.receiptPath(receipt{Ref: c.Ref, Purpose: string(pending)}, pendingVersion(c.Began, digest)))
	if err != nil {
		return ignoreMissing(err)
	}
	f.naming.Lock()
	defer f.naming.Unlock()
	// The ERP may have taken the request, and another with a like name may be there now.
	if body, err := os.ReadFile(f.path(r.Target)); err != nil || digestOf(body) != digest {
		return ignoreMissing(err)
	}
	if err := os.Remove(f.path(r.Target)); err != nil {
		return ignoreMissing(err)
	}
	// Otherwise a power cut could bring the request back, after its receipt has gone.
	return ignoreMissing(files.SyncDir(filepath.Dir(f.path(r.Target))))
}

// forgetPending removes the receipts of an ended conversation's requests.
func (f *Folders) forgetPending(c *conversation.Conversation) error {
	file := f.receiptPath(receipt{Ref: c.Ref, Purpose: string(pending)}, pendingVersion(c.Began, c.Request.Digest))
	err := errors.Join(ignoreMissing(os.Remove(strings.TrimSuffix(file, receiptExt)+stagedExt)), ignoreMissing(os.Remove(file)))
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

func ignoreMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

// sweep removes the receipts of conversations that will not be handed over again.
func (f *Folders) sweep(ledger *conversation.Ledger) error {
	entries, err := os.ReadDir(f.path(string(placed)))
	for _, entry := range entries {
		// Requests can wait for days, and forgetPending removes their receipts.
		if filepath.Ext(entry.Name()) != receiptExt || strings.Contains(entry.Name(), "-"+string(pending)+"-") {
			continue
		}
		file := f.path(string(placed), entry.Name())
		r, readErr := readReceipt(file)
		if readErr != nil {
			err = errors.Join(err, readErr)
			continue
		}
		if c, getErr := ledger.Get(r.Ref); getErr == nil && c.State != agreement.StateOpen && c.EndTaken {
			err = errors.Join(err, os.Remove(file))
		}
	}
	return err
}

func readReceipt(file string) (r receipt, err error) {
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	return r, err
}

func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// writeRecord writes one of our own small files, whole and durably. What a crash leaves is overwritten by the next try.

func writeRecord(path string, data []byte) error { return files.ReplaceVia(path, path+stagedExt, data) }

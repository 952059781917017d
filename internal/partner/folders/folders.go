// Package folders connects a party's manager to an ERP, or a clerk, through files.
package folders

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/pip"
)

type folder string

const (
	outbox  folder = "outbox"
	pending folder = "pending"
	respond folder = "respond"
	reject  folder = "reject"
	agreed  folder = "agreed"
	sent    folder = "sent"
	failed  folder = "failed"

	// Files on their way in and out are on the same file system as the rest, so that a rename moves them.
	placed  folder = ".state/placed"
	claimed folder = ".state/claimed"
)

const reasonExt = "reason.txt"

// Folders is one party's DIR, held by one process.
type Folders struct {
	dir     string
	party   agreement.Party
	log     *slog.Logger
	lock    *flock.Flock
	writers *writers

	naming sync.Mutex // between finding a name free and taking it
}

// Open creates the folders where they are missing, and takes them for this process.
func Open(dir string, party agreement.Party, log *slog.Logger) (*Folders, error) {
	const remedy = "choose another folder with --dir"
	f := &Folders{dir: dir, party: party, log: log, lock: flock.New(filepath.Join(dir, ".state", "lock"))}
	for _, folder := range []folder{outbox, pending, respond, reject, agreed, sent, failed, placed, claimed} {
		if err := f.makeDir(string(folder)); err != nil {
			return nil, hint.Wrap(fmt.Errorf("cannot create the folders: %w", err), remedy)
		}
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, hint.Wrap(fmt.Errorf("cannot lock %s: %w", dir, err), remedy)
	} else if !locked {
		return nil, hint.Wrap(fmt.Errorf("the folder %s is in use by another partner serve", dir), "stop that one, or "+remedy)
	}
	var roots []string
	for _, folder := range dropFolders {
		roots = append(roots, f.path(string(folder)))
	}
	f.writers = watchWriters(roots)
	if err := f.checkOwner(); err != nil {
		return nil, errors.Join(hint.Wrap(err, remedy), f.Close())
	}
	return f, nil
}

// checkOwner keeps one party from sending what waits in another's outbox.
func (f *Folders) checkOwner() error {
	file := f.path(".state", "party")
	owner, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(owner) == 0 {
		return writeRecord(file, []byte(f.party))
	}
	if err == nil && string(owner) != string(f.party) {
		return fmt.Errorf("the folder %s belongs to the party %.70s, not to %s", f.dir, owner, f.party)
	}
	return err
}

// Prepare creates the folders of outbox/ that will be needed, so that an ERP need not.
func (f *Folders) Prepare(wanted map[agreement.Party][]pip.Code) (err error) {
	for party, codes := range wanted {
		for _, code := range codes {
			err = errors.Join(err, f.makeDir(filepath.Join(string(outbox), string(party), string(code))))
		}
	}
	return err
}

// Close frees the folders.
func (f *Folders) Close() error { return errors.Join(f.writers.close(), f.lock.Close()) }

func (f *Folders) path(parts ...string) string {
	return filepath.Join(append([]string{f.dir}, parts...)...)
}

// Park shows a request in pending/, where it waits for a file in respond/ or reject/.
func (f *Folders) Park(doc *conversation.Received) error {
	receipt := receipt{Ref: doc.Ref, Purpose: string(pending)}
	target := f.nameFor(pending, doc.Ref, pip.Extension(doc.Body))
	if err := f.place(receipt, pendingVersion(doc.Began, digestOf(doc.Body)), target, doc.Body); err != nil {
		return err
	}
	// So that the clerk need not make them.
	for _, folder := range []folder{respond, reject} {
		if err := f.makeDir(f.nameFor(folder, doc.Ref, "").dir); err != nil {
			return err
		}
	}
	return conversation.ErrLater
}

// Ended files a conversation's documents, each exactly once, however often it is called.
func (f *Folders) Ended(ctx context.Context, c *conversation.Conversation) error {
	if err := errors.Join(f.withdraw(c, c.Request.Digest), f.forgetPending(c)); err != nil {
		return err
	}
	version := versionOf(c.Began)
	put := func(folder folder, purpose, prefix string, body []byte, err error) error {
		if err != nil || body == nil {
			return err
		}
		return f.place(receipt{Ref: c.Ref, Purpose: purpose}, version, f.nameFor(folder, c.Ref, prefix+pip.Extension(body)), body)
	}
	if c.Succeeded() && !c.OtherBytes {
		// Before the document, so that the ERP does not book what it is about to be warned of.
		if c.Reported != "" {
			warning := fmt.Appendf(nil, "the result is success, but the content was reported as invalid with PIP 0A1: %s\n", c.Reported)
			if err := f.place(receipt{Ref: c.Ref, Purpose: "reason"}, version, f.nameFor(failed, c.Ref, reasonExt), warning); err != nil {
				return err
			}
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

	// The reason comes first, so that whoever sees the document finds it there.
	if err := f.place(receipt{Ref: c.Ref, Purpose: "reason"}, version, f.nameFor(failed, c.Ref, reasonExt), []byte(c.Reason+"\n")); err != nil {
		return err
	}
	body, err := c.Document(ctx, pip.Request)
	if err := put(failed, "request", "", body, err); err != nil {
		return err
	}
	body, err = c.Document(ctx, pip.Response)
	return put(failed, "response", "response.", body, err)
}

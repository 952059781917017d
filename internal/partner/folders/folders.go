// Package folders connects a party's conversation manager to an ERP, or to a person, through files. It sends what is
// dropped into outbox/, retry/, respond/ and reject/, and delivers documents to pending/, agreed/, sent/ and failed/.
package folders

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/partner/history"
	"github.com/synservice/synservice/pip"
)

type folder string

const (
	outbox  folder = "outbox"
	retry   folder = "retry"
	pending folder = "pending"
	respond folder = "respond"
	reject  folder = "reject"
	agreed  folder = "agreed"
	sent    folder = "sent"
	failed  folder = "failed"

	attach      folder = "attach"
	attachments folder = "attachments"

	// These hold files on their way out and in. They are inside the directory, so that a rename can move the files.
	placed  folder = ".state/placed"
	claimed folder = ".state/claimed"
)

// sends reports whether a file that is dropped there starts a conversation. Otherwise it answers one.
func (f folder) sends() bool { return f == outbox || f == retry }

const reasonExt = "reason.txt"

// Folders is the directory of one party, which one process at a time may use.
type Folders struct {
	// History is what outlasts a restore of the hub.
	History *history.History

	dir     string
	party   agreement.Party
	log     *slog.Logger
	lock    *flock.Flock
	writers *writers

	naming sync.Mutex // held from finding a free file name until the file has it
}

// Open creates any missing folders, and locks the directory for this process.
func Open(dir string, party agreement.Party, log *slog.Logger) (*Folders, error) {
	const remedy = "choose another folder with --dir"
	f := &Folders{dir: dir, party: party, log: log, lock: flock.New(filepath.Join(dir, ".state", "lock"))}
	f.History = history.New(f.path(".state", "history"), log)
	for _, folder := range []folder{outbox, retry, pending, respond, reject, agreed, sent, failed, placed, claimed} {
		if err := f.makeDir(string(folder)); err != nil {
			return nil, hint.Wrap(fmt.Errorf("cannot create the folders: %w", err), remedy)
		}
	}
	locked, err := f.lock.TryLock()
	if err != nil {
		return nil, hint.Wrap(fmt.Errorf("cannot lock %s: %w", dir, err), remedy)
	}
	if !locked {
		return nil, hint.Wrap(fmt.Errorf("the folder %s is in use by another partner serve", dir), "stop that one, or "+remedy)
	}
	f.writers = watchWriters(dir)
	if err := f.checkOwner(); err != nil {
		return nil, errors.Join(hint.Wrap(err, remedy), f.Close())
	}
	return f, nil
}

// checkOwner keeps one party from sending what waits in another's outbox.
func (f *Folders) checkOwner() error {
	file := f.path(".state", "party")
	owner, err := files.Read(file, files.MaxSettingsBytes)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(owner) == 0 {
		return writeRecord(file, []byte(f.party))
	}
	if err == nil && string(owner) != string(f.party) {
		return fmt.Errorf("the folder %s belongs to the party %.70s, not to %s", f.dir, owner, f.party)
	}
	return err
}

// PrepareOutbox creates the given parties' and PIPs' folders in outbox/, so that an ERP need not create them.
func (f *Folders) PrepareOutbox(wanted map[agreement.Party][]pip.Code) (err error) {
	for party, codes := range wanted {
		for _, code := range codes {
			err = errors.Join(err, f.makeDir(filepath.Join(string(outbox), string(party), string(code))))
		}
	}
	return err
}

// Close releases the directory.
func (f *Folders) Close() error { return errors.Join(f.writers.close(), f.lock.Close()) }

func (f *Folders) path(parts ...string) string {
	return filepath.Join(append([]string{f.dir}, parts...)...)
}

// makeDir creates a folder so that it survives a power cut.
func (f *Folders) makeDir(dir string) error { return files.MkdirAll(f.path(dir), 0o777) }

func ignoreMissing(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// writeRecord writes a small file in .state/ atomically and durably. The next try overwrites what a crash leaves.
func writeRecord(path string, data []byte) error { return files.ReplaceVia(path, path+stagedExt, data) }

func writeJSON[T any](path string, record T) error {
	data, err := json.Marshal(&record)
	if err != nil {
		return err
	}
	return writeRecord(path, data)
}

func readJSON[T any](path string) (record T, err error) {
	data, err := files.Read(path, files.MaxSettingsBytes)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	return record, err
}

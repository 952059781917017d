package folders

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/pip"
)

// A party's name and an escaped id never contain "~", so these cannot collide with the names of a conversation's files.
const (
	misplaced = "~misplaced"
	notTaken  = "~not-taken"
)

// refusedMark matches what failed/ has added to the name of a file that a person may correct and drop again.
var refusedMark = regexp.MustCompile(notTaken + `(-[0-9]+)?(\.[^./]*)?$`)

// refuse moves a claimed file to failed/, with the reason beside it, and puts it on the list that needs a person.
func (s *scanner) refuse(ctx context.Context, c claim, why error) error {
	if err := s.flagNotTaken(ctx, c, why); err != nil {
		return err
	}
	return s.moveToFailed(c, why)
}

func (f *Folders) moveToFailed(c claim, why error) error {
	f.log.Warn("a dropped file goes to failed/", "file", c.path, "reason", why)
	reason := fmt.Sprintf("%s was not taken: %s\n", c.path, strings.ReplaceAll(why.Error(), c.file(), "it"))
	dir := filepath.Join(string(failed), misplaced)
	if parts := strings.Split(c.path, "/"); len(parts) == pipDepth+2 && parts[1] != misplaced {
		dir = filepath.Join(string(failed), parts[1], parts[2])
	}
	if err := f.makeDir(dir); err != nil {
		return err
	}
	stem, ext := splitExt(filepath.Base(c.path))
	f.naming.Lock()
	defer f.naming.Unlock()
	for n := 1; ; n++ {
		target := f.path(dir, text.Clip(stem, maxStem)+notTaken)
		if n > 1 {
			target += fmt.Sprint("-", n)
		}
		taken, err := exists(target + ext)
		// A reason file with the same text and no document was left by a crash, so its name is used again.
		earlier, readErr := files.Read(target+"."+reasonExt, files.MaxSettingsBytes)
		if err := errors.Join(err, ignoreMissing(readErr)); err != nil {
			return err
		}
		otherReason := readErr == nil && string(earlier) != reason
		if taken || otherReason {
			continue
		}
		if err := files.Replace(target+"."+reasonExt, []byte(reason)); err != nil {
			return err
		}
		return files.Rename(c.file(), target+ext)
	}
}

// bridged is the folder, beside those of a counterpart's PIPs, for what a bridge could not take.
const bridged = "~bridge"

// KeepBridged puts what a bridge could not take into failed/, in the place of an earlier file with that name. It returns
// the path there.
func (f *Folders) KeepBridged(from agreement.Party, name string, body []byte, reason string) (string, error) {
	dir := filepath.Join(string(failed), string(from), bridged)
	path := filepath.Join(dir, name+"."+pip.Extension(body))
	if err := f.makeDir(dir); err != nil {
		return "", err
	}
	if err := files.Replace(f.path(dir, name+"."+reasonExt), []byte(text.Sanitize(reason)+"\n")); err != nil {
		return "", err
	}
	return filepath.ToSlash(path), files.Replace(f.path(path), body)
}

// notTakenNotices has the keys of the notices about files, by where those were dropped. It is read again after a new one.
type notTakenNotices struct {
	mu   sync.Mutex
	keys map[string][]string
}

func (s *scanner) flagNotTaken(ctx context.Context, c claim, why error) error {
	n := conversation.Notice{
		Cause: conversation.CauseNotTaken, File: c.path, Subject: filepath.Base(c.batch),
		Detail: strings.ReplaceAll(why.Error(), c.file(), "it") + "; the file is in failed/",
	}
	d, err := s.parse(c.path)
	if err == nil {
		n.Ref = conversation.Ref{Initiator: s.party, Responder: d.party, PIP: d.pip.Code}
	}
	if s.mayBeSealed(d) { // the hub stores the notice, and a reason can quote the document
		n.Detail = "the file is in failed/, with the reason beside it"
	}
	if refusal, ok := errors.AsType[*agreement.Refusal](why); ok && refusal.Code == agreement.CodeDuplicate {
		n.Cause, n.Detail = conversation.CauseDuplicate, "not sent, since "+refusal.Message+"; the file is in failed/"
	}
	err = s.manager.Flag(ctx, n)
	s.notices.mu.Lock()
	defer s.notices.mu.Unlock()
	s.notices.keys = nil
	return err
}

// mayBeSealed errs towards yes, since a file that is not taken may be in the wrong counterpart's folder.
func (s *scanner) mayBeSealed(d drop) bool {
	related, _ := s.manager.Search(d.id) // a name that is no id has none
	return s.policy.SealsAny() || slices.ContainsFunc(related, func(c *conversation.Conversation) bool { return c.Sealed })
}

// dismissNotTaken ends the notices about earlier files with a path, now that a corrected one has been taken.
func (s *scanner) dismissNotTaken(ctx context.Context, path string) error {
	keys, err := s.notices.take(s.manager.Ledger, withoutFolder(path))
	for _, key := range keys {
		err = errors.Join(err, s.manager.Dismiss(ctx, key))
	}
	return err
}

// withoutFolder makes a file in retry/ the correction of one in outbox/.
func withoutFolder(path string) string {
	return strings.TrimPrefix(strings.TrimPrefix(path, string(outbox)), string(retry))
}

func (n *notTakenNotices) take(ledger *conversation.Ledger, path string) ([]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.keys == nil {
		all, err := ledger.Attention()
		if err != nil {
			return nil, err
		}
		n.keys = map[string][]string{}
		for _, notice := range all {
			if notice.Cause == conversation.CauseNotTaken {
				n.keys[withoutFolder(notice.File)] = append(n.keys[withoutFolder(notice.File)], notice.Key)
			}
		}
	}
	defer delete(n.keys, path)
	return n.keys[path], nil
}

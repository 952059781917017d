package folders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/pip"
)

// A drop is what the path of a dropped file says about it.
type drop struct {
	folder  folder
	party   agreement.Party
	pip     *pip.PIP
	id, tag string
}

// An inputError is a reason why a dropped file can never be accepted, so that it is not tried again.
type inputError struct{ error }

func (s *scanner) parse(relative string) (d drop, err error) {
	parts := strings.Split(relative, "/")
	d.folder = folder(parts[0])
	if len(parts) != pipDepth+2 {
		return d, inputError{fmt.Errorf("it must be dropped as %s/<party>/<pip>/<id>.<ext>", d.folder)}
	}
	var partyErr, pipErr, idErr error
	d.party, partyErr = agreement.ParseParty(parts[1])
	if d.party == s.party {
		partyErr = fmt.Errorf("the folder must be named after the other party, not after %s", s.party)
	}
	d.pip, pipErr = s.policy.Catalogue.Lookup(pip.Code(parts[2]))
	d.id, d.tag = parseName(parts[3])
	d.id, idErr = agreement.ParseID(d.id)
	if err := cmp.Or(partyErr, pipErr, idErr); err != nil {
		return d, inputError{err}
	}
	return d, nil
}

// mayBeTruncated reports whether a file that has stopped growing could still be incomplete.
func (s *scanner) mayBeTruncated(ctx context.Context, relative string) bool {
	d, err := s.parse(relative)
	if err != nil {
		return false
	}
	body, err := documents.ReadFile(s.path(relative), nil)
	if err != nil || d.folder == reject {
		return err == nil && len(body) == 0
	}
	direction := pip.Request
	if d.folder == respond {
		direction = pip.Response
	}
	_, err = d.pip.Check(ctx, direction, body)
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		// Truncation can also show as an encoding error, in UTF-16, or as any finding if it is inside the first tag.
		return len(body) < 64 || slices.Contains([]string{"well-formed", "encoding"}, invalid.Findings[0].Rule)
	}
	return !slices.Contains([]string{"xml", "json"}, pip.Extension(body))
}

// take submits a claimed file and removes it. A refused file goes to failed/, and after a fault it stays for the next scan.
func (s *scanner) take(ctx context.Context, c claim) error {
	err := s.submit(ctx, c)
	refused := errors.As(err, new(*pip.InvalidError)) || errors.As(err, new(*agreement.Refusal))
	unusable := errors.As(err, new(inputError)) || errors.Is(err, documents.ErrTooLarge) || errors.Is(err, fs.ErrPermission)
	switch {
	case err == nil:
		return os.Remove(c.file())
	case refused || unusable:
		return s.refuse(c, err)
	case errors.Is(err, conversation.ErrAtLimit):
		s.atLimit.Store(&err)
		return err
	}
	return fmt.Errorf("%s: %w", c.path, err)
}

func (s *scanner) submit(ctx context.Context, c claim) error {
	info, err := os.Lstat(c.file())
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return inputError{errors.New("it is not a regular file: copy the document itself, not a link to it")}
	}
	d, err := s.parse(c.path)
	if err != nil {
		return err
	}
	if limit := s.atLimit.Load(); d.folder == outbox && limit != nil {
		if _, err := s.manager.Get(s.refOf(d)); errors.Is(err, conversation.ErrUnknown) {
			return *limit
		}
	}
	body, err := documents.ReadFile(c.file(), nil)
	if err != nil {
		return err
	}
	if d.folder == outbox {
		return s.send(ctx, d, body)
	}
	return s.answer(ctx, c, d, body)
}

// refOf names the conversation of a file from outbox/.
func (s *scanner) refOf(d drop) conversation.Ref {
	return conversation.Ref{ID: d.id, PIP: d.pip.Code, Initiator: s.party, Responder: d.party}
}

func (s *scanner) send(ctx context.Context, d drop, body []byte) error {
	request, err := s.policy.Request(d.party, d.pip.Code)
	if err != nil {
		return inputError{err}
	}
	request.ID, request.To, request.PIP, request.Document = d.id, d.party, d.pip.Code, body
	request.FailAtLimit = true // a wait here would hold up the answers in respond/ and reject/
	earlier, err := s.manager.Get(s.refOf(d))
	if err == nil && earlier.State == agreement.StateFailure && earlier.EndTaken {
		return inputError{fmt.Errorf("the conversation with this id has failed, and a result never changes: "+
			"drop the document under a new id (it failed because: %s)", earlier.Reason)}
	}
	repeated := err == nil && earlier.Succeeded()
	ref, err := s.manager.Start(ctx, request)
	if err == nil && repeated {
		s.log.Info("already agreed, so it is not sent again", "to", ref.Responder, "pip", ref.PIP, "id", ref.ID)
	} else if err == nil {
		s.log.Info("sending", "to", ref.Responder, "pip", ref.PIP, "id", ref.ID)
	}
	return err
}

// A party's name and an escaped id never contain "~", so these cannot collide with the names of a conversation's files.
const (
	misplaced = "~misplaced"
	notTaken  = "~not-taken"
)

// refuse moves a claimed file to failed/, with the reason beside it.
func (f *Folders) refuse(c claim, why error) error {
	f.log.Warn("a dropped file goes to failed/", "file", c.path, "reason", why)
	reason := fmt.Sprintf("%s was not taken: %s\n", c.path, strings.ReplaceAll(why.Error(), c.file(), "it"))
	dir := filepath.Join(string(failed), misplaced)
	if parts := strings.Split(c.path, "/"); len(parts) == pipDepth+2 && parts[1] != misplaced {
		dir = filepath.Join(string(failed), parts[1], parts[2])
	}
	if err := f.makeDir(dir); err != nil {
		return err
	}
	stem, ext := splitExt(path.Base(c.path))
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

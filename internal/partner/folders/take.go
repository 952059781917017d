package folders

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/pip"
)

// A drop is what the path of a dropped file says about it.
type drop struct {
	folder  folder
	party   agreement.Party
	pip     *pip.PIP
	id, tag string
	// unnamed means that the name is one that a part of a file has had in failed/, so that the document's number is its id.
	unnamed bool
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
	name := refusedMark.ReplaceAllString(parts[3], "$2")
	d.id, d.tag = parseName(name)
	d.unnamed = name != parts[3] && partName.MatchString(name)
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
		if c, err := s.request(d); !d.pip.TwoAction() || err == nil && !c.NeedsResponse() {
			return false
		}
		direction = pip.Response
	}
	document, err := d.pip.Check(ctx, direction, body)
	if err == nil && d.folder.sends() {
		s.misnamed[relative] = document.ID() != d.id
	}
	if invalid, ok := errors.AsType[*pip.InvalidError](err); ok {
		// Truncation can also show as an encoding error, in UTF-16, or as any finding if it is inside the first tag.
		return len(body) < 64 || slices.ContainsFunc(invalid.Findings, func(f pip.Finding) bool {
			return f.Rule == "well-formed" || f.Rule == "encoding"
		})
	}
	unread := err == nil && document.Header().Type == ""
	return pip.Extension(body) == "edi" && unread || !slices.Contains([]string{"xml", "json", "edi"}, pip.Extension(body))
}

// take submits a claimed file and removes it. A refused file goes to failed/, and after a fault it stays for the next scan.
func (s *scanner) take(ctx context.Context, c claim) error {
	err := s.submit(ctx, c)
	refused := errors.As(err, new(*pip.InvalidError)) || errors.As(err, new(*agreement.Refusal))
	unusable := errors.As(err, new(inputError)) || errors.Is(err, documents.ErrTooLarge) || errors.Is(err, fs.ErrPermission)
	switch {
	case err == nil:
		return ignoreMissing(os.Remove(c.file())) // a file that was split is gone
	case refused || unusable:
		return s.refuse(ctx, c, err)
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
	if d.folder.sends() && !c.isPart() {
		if split, err := s.split(c, d, body); split || err != nil {
			return err
		}
	}
	if d.folder.sends() {
		return s.send(ctx, c, d, body)
	}
	if err := s.answer(ctx, c, d, body); err != nil {
		return err
	}
	return s.dismissNotTaken(ctx, c.path)
}

package folders

import (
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

// A drop is what a dropped file's path says.
type drop struct {
	folder  folder
	party   agreement.Party
	pip     *pip.PIP
	id, tag string
}

// A mistake is a reason why a file will never be taken. Any other error passes.
type mistake struct{ error }

func (s *scanner) parse(relative string) (d drop, err error) {
	parts := strings.Split(relative, "/")
	d.folder = folder(parts[0])
	if len(parts) != pipDepth+2 {
		return d, mistake{fmt.Errorf("it must be dropped as %s/<party>/<pip>/<id>.<ext>", d.folder)}
	}
	if d.party, err = agreement.ParseParty(parts[1]); err != nil {
		return d, mistake{err}
	}
	if d.party == s.party {
		return d, mistake{fmt.Errorf("the folder must be named after the other party, not after %s", s.party)}
	}
	if d.pip, err = s.policy.Catalogue.Lookup(pip.Code(parts[2])); err != nil {
		return d, mistake{err}
	}
	d.id, d.tag = parseName(parts[3])
	if d.id, err = agreement.ParseID(d.id); err != nil {
		return d, mistake{err}
	}
	return d, nil
}

// mayBeCutShort reports whether a file that has stopped growing could still be waiting for its end.
func (s *scanner) mayBeCutShort(ctx context.Context, relative string) bool {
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
		// A UTF-16 file can end inside a character, and any file inside its first tag.
		return len(body) < 64 || slices.Contains([]string{"well-formed", "encoding"}, invalid.Findings[0].Rule)
	}
	return !slices.Contains([]string{"xml", "json"}, pip.Extension(body))
}

// take obeys a claimed file. One that cannot be obeyed goes to failed/, with the reason.
func (s *scanner) take(ctx context.Context, c claim) error {
	err := s.obey(ctx, c)
	_, invalid := errors.AsType[*pip.InvalidError](err)
	_, refused := errors.AsType[*agreement.Refusal](err)
	_, mistaken := errors.AsType[mistake](err)
	switch {
	case err == nil:
		return os.Remove(c.file())
	case !invalid && !refused && !mistaken && !errors.Is(err, documents.ErrTooLarge) && !errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w", c.path, err)
	}
	return s.refuse(c, err)
}

func (s *scanner) obey(ctx context.Context, c claim) error {
	if info, err := os.Lstat(c.file()); err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return mistake{errors.New("it is not a regular file: copy the document itself, not a link to it")}
	}
	d, err := s.parse(c.path)
	if err != nil {
		return err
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

func (s *scanner) send(ctx context.Context, d drop, body []byte) error {
	request, err := s.policy.Request(d.party, d.pip.Code)
	if err != nil {
		return mistake{err}
	}
	request.ID, request.To, request.PIP, request.Document = d.id, d.party, d.pip.Code, body
	earlier, err := s.manager.Get(conversation.Ref{ID: d.id, PIP: d.pip.Code, Initiator: s.party, Responder: d.party})
	if err == nil && earlier.State == agreement.StateFailure && earlier.EndTaken {
		return mistake{fmt.Errorf("the conversation with this id has failed, and a result never changes: drop the document under a new id (it failed because: %s)", earlier.Reason)}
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

package folders

import (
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
	"github.com/synservice/synservice/internal/files"
	"github.com/synservice/synservice/internal/text"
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
	if len(parts) != 4 {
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
	body, err := files.ReadDocument(s.path(relative), nil)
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
func (s *scanner) take(ctx context.Context, file, relative string) error {
	err := s.obey(ctx, file, relative)
	_, invalid := errors.AsType[*pip.InvalidError](err)
	_, refused := errors.AsType[*agreement.Refusal](err)
	_, mistaken := errors.AsType[mistake](err)
	switch {
	case err == nil:
		return os.Remove(file)
	case !invalid && !refused && !mistaken && !errors.Is(err, files.ErrTooLarge) && !errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s: %w", relative, err)
	}
	s.log.Warn("a dropped file goes to failed/", "file", relative, "reason", err)
	reason := fmt.Sprintf("%s was not taken: %s\n", relative, strings.ReplaceAll(err.Error(), file, "it"))
	_, inner, _ := strings.Cut(path.Dir(relative), "/")
	base := path.Base(relative)
	ext := text.Clip(path.Ext(base), 16)
	stem := text.Clip(strings.TrimSuffix(base, path.Ext(base)), maxStem)
	target := name{dir: filepath.Join(string(failed), inner), stem: stem, tag: digestOf([]byte(file))[:16], ext: ext}
	// The stem must be free for the reason too, or that would replace the reason of another file.
	if taken, err := exists(s.path(target.dir, stem+"."+reasonExt)); err != nil {
		return err
	} else if taken {
		target.tagged = true
	}
	return s.move(file, target, func(path string) error {
		return files.Replace(s.path(strings.TrimSuffix(path, ext)+"."+reasonExt), []byte(reason))
	})
}

func (s *scanner) obey(ctx context.Context, file, relative string) error {
	if info, err := os.Lstat(file); err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return mistake{errors.New("it is not a regular file: copy the document itself, not a link to it")}
	}
	d, err := s.parse(relative)
	if err != nil {
		return err
	}
	body, err := files.ReadDocument(file, nil)
	if err != nil {
		return err
	}
	if d.folder == outbox {
		return s.send(ctx, d, body)
	}
	c, err := s.request(d)
	if err != nil {
		return err
	}
	if c.State == agreement.StateFailure {
		return mistake{fmt.Errorf("the conversation has failed: %s", c.Reason)}
	}
	if d.folder == respond {
		if err := s.manager.Respond(ctx, c.Ref, body); err != nil {
			return err
		}
		return s.withdraw(c)
	}
	reason, err := text.Decode(body)
	if err != nil {
		return mistake{err}
	}
	// First, because a corrected request may need the name at once.
	if err := s.withdraw(c); err != nil {
		return err
	}
	if reason = text.Plain(reason); reason == "" {
		reason = "no reason was given"
	}
	return s.manager.Reject(ctx, c.Ref, reason)
}

func (s *scanner) send(ctx context.Context, d drop, body []byte) error {
	request, err := s.policy.Request(d.party, d.pip.Code)
	if err != nil {
		return mistake{err}
	}
	request.ID, request.To, request.PIP, request.Document = d.id, d.party, d.pip.Code, body
	earlier, err := s.manager.Get(conversation.Ref{ID: d.id, PIP: d.pip.Code, Initiator: s.party, Responder: d.party})
	if err == nil && earlier.State == agreement.StateFailure && earlier.Handed {
		return mistake{fmt.Errorf("the conversation with this id has failed, and a result never changes: drop the document under a new id (it failed because: %s)", earlier.Reason)}
	}
	ref, err := s.manager.Start(ctx, request)
	if err == nil {
		s.log.Info("sending", "to", ref.Responder, "pip", ref.PIP, "id", ref.ID)
	}
	return err
}

// request finds the conversation that an answer belongs to.
func (s *scanner) request(d drop) (*conversation.Conversation, error) {
	if !d.pip.TwoAction() {
		return nil, mistake{fmt.Errorf("PIP %s takes no answer", d.pip.Code)}
	}
	if d.tag != "" {
		for c, err := range s.manager.Open() {
			if err != nil || tag(c.Ref) == d.tag {
				return c, err
			}
		}
	}
	c, err := s.manager.Get(conversation.Ref{ID: d.id, PIP: d.pip.Code, Initiator: d.party, Responder: s.party})
	if errors.Is(err, conversation.ErrUnknown) {
		return nil, mistake{fmt.Errorf("no %s request from %s with the id %q awaits an answer: use the name that the request has in pending/", d.pip.Code, d.party, d.id)}
	}
	return c, err
}

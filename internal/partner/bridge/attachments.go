package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

// A conversation has room for its documents only, so attachments pass through folders beside it.

var errAttachments = errors.New("its attachments cannot be sent")

// listAttachments returns the files that go with a document of a size, and the size of all together. A retry has those of
// the first attempt.
func (r *run) listAttachments(ref conversation.Ref, firstID string, size int) (paths []string, total int64, _ error) {
	ref.ID, total = firstID, int64(size)
	dir := r.Attachments(ref, true)
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, err
	}
	for _, entry := range entries {
		if temporary.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return nil, 0, fmt.Errorf("%w: %q is no file", errAttachments, entry.Name())
		}
		paths, total = append(paths, path), total+info.Size()
	}
	if len(paths) > rnif.MaxAttachments || total > pip.MaxDocumentBytes {
		return nil, 0, fmt.Errorf("%w: a document may have %d, and %d MiB together with them", errAttachments,
			rnif.MaxAttachments, pip.MaxDocumentBytes>>20)
	}
	return paths, total, nil
}

func (r *run) readAttachments(
	ctx context.Context, to agreement.Party, ref protocol.Ref, size int,
) (all []smime.Document, _ error) {
	c, err := r.standIns[to].Get(conversation.Ref(ref))
	if err != nil {
		return nil, err
	}
	paths, total, err := r.listAttachments(c.Ref, c.FirstID, size)
	if err == nil && total > memory.SmallBytes {
		err = memory.LeaseOf(ctx).Resize(ctx, total)
	}
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		body, err := files.Read(path, pip.MaxDocumentBytes)
		if err != nil {
			return nil, err
		}
		mediaType, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(path)), ";")
		mediaType = cmp.Or(mediaType, "application/octet-stream")
		all = append(all, smime.Document{Name: filepath.Base(path), MediaType: mediaType, Body: body})
	}
	return all, nil
}

type attachmentsKey struct{}

// withAttachments carries them to the stand-in's Keep function. Only there is the conversation's id known while the party
// cannot have the document yet.
func withAttachments(ctx context.Context, all []rnif.Attachment) context.Context {
	return context.WithValue(ctx, attachmentsKey{}, all)
}

// saveAttachments numbers the files, since their names are the sender's and may repeat.
func (r *run) saveAttachments(ctx context.Context, from agreement.Party, s conversation.Snapshot) error {
	all, received := ctx.Value(attachmentsKey{}).([]rnif.Attachment)
	if !received {
		return nil
	}
	dir, err := r.folderFor(from, s)
	if len(all) == 0 || err != nil {
		return err
	} else if err := files.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var index []byte
	for i, a := range all {
		extension := filepath.Ext(a.Name)
		stem := strings.Trim(notInName.ReplaceAllString(strings.TrimSuffix(a.Name, extension), "_"), "_")
		name := fmt.Sprintf("%d-%.50s.%.10s", i+1, cmp.Or(stem, "attachment"), cmp.Or(fileStem(extension), pip.Extension(a.Body)))
		index = fmt.Appendf(index, "%s\t%s\n", name, text.SingleLine(a.ID))
		if err := files.Replace(filepath.Join(dir, name), a.Body); err != nil {
			return err
		}
	}
	return files.Replace(filepath.Join(dir, ".content-ids"), index)
}

var notInName = regexp.MustCompile(`[^\pL\pN_-]+`)

// folderFor returns the folder of the first attempt, under whose id the document is handed over. It moves the files of a
// failed attempt out of the way.
func (r *run) folderFor(from agreement.Party, s conversation.Snapshot) (string, error) {
	if s.RetryOf == "" {
		return r.Attachments(s.Ref, false), nil
	}
	ref := s.Ref
	ref.ID = s.RetryOf
	failed, err := r.standIns[from].Get(ref)
	if err != nil || s.ID != protocol.AttemptID(failed.FirstID, failed.Attempt+1) {
		return r.Attachments(s.Ref, false), err
	}
	ref.ID = failed.FirstID
	dir := r.Attachments(ref, false)
	err = files.Rename(dir, fmt.Sprint(dir, "~failed-", failed.Attempt))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) { // it had none, or they have been moved
		err = nil
	}
	return dir, err
}

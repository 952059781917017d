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
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/memory"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

// A conversation has room for its documents only, so attachments pass through folders beside it.

var errAttachments = fmt.Errorf("a document may have %d attachments, and at most %d MiB together with them",
	rnif.MaxAttachments, pip.MaxDocumentBytes>>20)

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
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && !temporary.MatchString(entry.Name()) {
			paths, total = append(paths, filepath.Join(dir, entry.Name())), total+info.Size()
		}
	}
	if len(paths) > rnif.MaxAttachments || total > pip.MaxDocumentBytes {
		return nil, 0, errAttachments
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
func withAttachments(ctx context.Context, all []smime.Document) context.Context {
	return context.WithValue(ctx, attachmentsKey{}, all)
}

// saveAttachments numbers the files, since their names are the sender's and may repeat. A further attempt's files replace
// those of the failed one, since the document is handed over under the first id too.
func (r *run) saveAttachments(ctx context.Context, from agreement.Party, s conversation.Snapshot) error {
	all, received := ctx.Value(attachmentsKey{}).([]smime.Document)
	if !received {
		return nil
	}
	ref, earlier := s.Ref, s.Ref
	if s.RetryOf != "" {
		earlier.ID = s.RetryOf
		failed, err := r.standIns[from].Get(earlier)
		if err == nil && ref.ID == protocol.AttemptID(failed.FirstID, failed.Attempt+1) {
			ref.ID = failed.FirstID
			err = os.RemoveAll(r.Attachments(ref, false))
		}
		if err != nil {
			return err
		}
	}
	for i, d := range all {
		dir, extension := r.Attachments(ref, false), filepath.Ext(d.Name)
		name := fmt.Sprintf("%d-%s.%.10s", i+1, cmp.Or(fileStem(strings.TrimSuffix(d.Name, extension)), "attachment"),
			cmp.Or(fileStem(extension), pip.Extension(d.Body)))
		if err := cmp.Or(files.MkdirAll(dir, 0o777), files.Replace(filepath.Join(dir, name), d.Body)); err != nil {
			return err
		}
	}
	return nil
}

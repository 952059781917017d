package folders

import (
	"context"
	"fmt"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/pip"
)

// conflictMark follows the id in the names of a conflict's files. An escaped id never contains "~".
const conflictMark = "~conflict"

func (f *Folders) putConflict(ref conversation.Ref, version, ext string, body []byte) error {
	target := f.nameFor(failed, ref, ext)
	target.stem += conflictMark
	return f.deliver(delivery{Ref: ref, Purpose: "conflict." + ext}, version, target, body)
}

// FileLost reports in failed/ that a conversation cannot be brought back after a restore.
func (f *Folders) FileLost(ref conversation.Ref) error {
	f.log.Error("conflict: a conversation cannot be restored; see failed/", "conversation", ref)
	const reason = "conflict: the hub was restored, and this conversation's history is damaged, so it cannot be brought back.\n" +
		"Check it with the other party.\n"
	return f.putConflict(ref, "lost", reasonExt, []byte(reason))
}

// fileConflict puts the known versions of a conversation into failed/, for a person. What was delivered earlier stays.
func (f *Folders) fileConflict(ctx context.Context, c *conversation.Conversation) error {
	put := func(ext string, body []byte) error { return f.putConflict(c.Ref, versionOf(c.Began), ext, body) }
	versions := map[string]*conversation.Conversation{"now": c}
	reason := fmt.Sprintf("conflict: the history is damaged, so its end may have been delivered before the hub was restored.\n"+
		"It has now ended in %s, and nothing was delivered for that. Compare the files named \"now\" with your books.\n", c.State)
	if c.Earlier == nil {
		f.log.Error("conflict: the history is damaged, so the end is in failed/", "conversation", c.Ref)
	} else {
		versions["before"] = c.Earlier
		reason = fmt.Sprintf("conflict: %s\nNothing was delivered or withdrawn for it. The files named \"before\" and \"now\" "+
			"are both versions: settle with %s which one holds.\n", c.Conflict, c.With)
	}
	if err := put(reasonExt, []byte(reason)); err != nil {
		return err
	}
	for when, version := range versions {
		if version.Result != nil {
			if err := put(when+".result.json", version.Result.Bytes()); err != nil {
				return err
			}
		}
		if version.OtherBytes { // this party does not have the documents of that result
			continue
		}
		for _, direction := range []pip.Direction{pip.Request, pip.Response} {
			body, err := version.Document(ctx, direction)
			if err == nil && body != nil {
				err = put(fmt.Sprintf("%s.%s.%s", when, direction, pip.Extension(body)), body)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

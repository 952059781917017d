package folders

import (
	"context"
	"fmt"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/pip"
)

// conflictMark follows the id in the names of a conflict's files. An escaped id never contains "~".
const conflictMark = "~conflict"

// fileConflict puts both versions of a conversation into failed/, for a person. What was delivered earlier stays.
func (f *Folders) fileConflict(ctx context.Context, c *conversation.Conversation) error {
	put := func(ext string, body []byte) error {
		target := f.nameFor(failed, c.Ref, ext)
		target.stem += conflictMark
		return f.deliver(delivery{Ref: c.Ref, Purpose: "conflict." + ext}, versionOf(c.Began), target, body)
	}
	reason := fmt.Sprintf("conflict: %s\nNothing was delivered or withdrawn for it. The files named \"before\" and \"now\" "+
		"are both versions: settle with %s which one holds.\n", c.Conflict, c.With)
	if err := put(reasonExt, []byte(reason)); err != nil {
		return err
	}
	for when, version := range map[string]*conversation.Conversation{"before": c.Earlier, "now": c} {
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

package filestore

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/synservice/synservice/internal/base/hint"
)

// Prepare makes a folder safe for the server to open, or returns the damage that needs a person.
// It removes damaged checkpoints and documents itself, since their readers notice what is missing.
//
// After a kill it brings the indexes of inputs and journals up to date, from the summaries that [Folder.Watch] has stored.
// It reads all that the server would still rebuild, and of the other streams the newest blocks, about budget bytes in all.
// Watch reads the rest.
func (f Folder) Prepare(log *slog.Logger, budget int64) error { return f.prepare(log, budget, nil) }

// Repair is Prepare after reading everything. It also puts a placeholder where a journal has lost a record, and if acceptLoss
// is set, where an input has lost a message. It returns a sentence for each stream that it has changed.
func (f Folder) Repair(log *slog.Logger, acceptLoss bool) (changes []string, err error) {
	err = f.prepare(log, -1, func(s *stream, damage error) error {
		if s.kind == input && (!acceptLoss || s.gone && s.vital()) {
			return fmt.Errorf("%w; this stream was not changed", damage)
		}
		lost, err := s.mend()
		switch {
		case s.gone && err == nil:
			changes = append(changes, fmt.Sprintf("stream %s: all messages are lost; its journal had read %d", s.name, lost))
		case lost > 0:
			changes = append(changes,
				fmt.Sprintf("stream %s: messages lost to damage: %d; copies are in %s", s.name, lost, f.quarantine(s.name)))
		}
		return err
	})
	return changes, err
}

// prepare reads everything if budget is negative. repair, unless nil, deals with damaged inputs and journals.
func (f Folder) prepare(log *slog.Logger, budget int64, repair func(*stream, error) error) error {
	dirs, clustered, buffer := f.streams(), f.clustered(), new(bytes.Buffer)
	var gone []string
	if !clustered {
		gone = f.goneInputs(dirs)
	}
	var errs []error
	for _, dir := range slices.Concat(dirs, gone) {
		s, err := f.open(dir, clustered)
		if s == nil {
			errs = append(errs, err)
			continue
		}
		s.reached, s.gone = s.lastRead(buffer), slices.Contains(gone, dir)
		from := 0
		if budget >= 0 {
			if err := s.reindex(buffer); err != nil {
				log.Warn("cannot write a stream's index; reading all of the stream", "stream", s.name, "error", err)
			}
			from = s.firstToCheck(budget / int64(len(dirs)))
		}
		found, err := s.checkStopped(log, from, buffer)
		if found == nil {
			errs = append(errs, err)
			continue
		}
		damage := s.report(found)
		switch {
		case clustered, s.gapless() && repair == nil:
			err = damage
		case s.gapless():
			err = repair(s, damage)
		default:
			log.Error("removing damaged records", "error", damage, "hint", hint.Of(damage))
			_, err = s.mend()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// firstToCheck returns the oldest block that a start reads. The server reads and cuts all blocks unless the index is current,
// and a runner reads its whole checkpoint.
func (s *stream) firstToCheck(budget int64) (first int) {
	if s.kind == checkpoints || !s.indexIsCurrent() || s.suspect() {
		return 0
	}
	for _, block := range slices.Backward(s.blocks) {
		budget -= s.stamps[block].Size
		if budget < 0 && first > 0 {
			break
		}
		first = block
	}
	return first
}

// checkStopped scans a stream that no server has open, and keeps what the server will cut off or replace.
func (s *stream) checkStopped(log *slog.Logger, from int, buffer *bytes.Buffer) (*finding, error) {
	if s.settingsDamaged {
		// The server skips the stream with or without the file. Without it, creating the stream brings it back for good.
		file := filepath.Join(s.dir, settingsFile)
		if err := s.folder.keepFile(s.name, file); err != nil {
			return nil, err
		}
		log.Warn("a stream's settings are unreadable; its owner will create it again, with its messages",
			"stream", s.name, "copy", s.folder.quarantine(s.name))
		if err := remove(file); err != nil {
			return nil, err
		}
	}
	reading := &scan{stream: s, buffer: buffer, pause: func(int) error { return nil }}
	found, err := reading.run(from)
	if found != nil || err != nil {
		return found, err
	}
	for block, end := range reading.tornEnds {
		kept, err := s.folder.keep(s.name, fmt.Sprint(block, ".blk.end"), end)
		if err != nil {
			return nil, err
		}
		log.Warn("dropping an interrupted write", "stream", s.name, "bytes", len(end), "copy", kept)
	}
	return nil, remove(s.folder.marker(s.name))
}

package filestore

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
)

const (
	// watchRate, in bytes a second, leaves the disk to the hub's own work.
	watchRate = 16 << 20
	// streamBytes is what opening a stream is charged with, so that thousands of small ones keep no core busy.
	streamBytes = 64 << 10
	// A round is followed by a rest that is restFactor times as long, and minRest at least.
	restFactor = 9
	minRest    = 2 * time.Second
	// settleTime lets a purge finish, which half done looks like a loss.
	settleTime = time.Second
)

// A watcher reads the files of a running server.
type watcher struct {
	Folder
	log     *slog.Logger
	ends    map[string]uint64 // how far each stream was seen to reach, by its name and time of creation
	damaged map[string]bool   // by folder
	inputs  map[string]bool   // the folders of those seen, which must stay unless a cluster moves them
}

// Watch reads all streams of a running server again and again. It logs damage and keeps a copy, and calls count whenever the
// number of damaged streams changes. It returns the first damage to the outcome log or the hub's journal, or nil when ctx ends.
// Meanwhile it summarizes sealed blocks, for a start after a kill.
func (f Folder) Watch(ctx context.Context, log *slog.Logger, count func(damaged int)) error {
	w := &watcher{f, log, map[string]uint64{}, map[string]bool{}, map[string]bool{}}
	ctx, stop := context.WithCancel(ctx)
	var summarizing sync.WaitGroup
	defer summarizing.Wait()
	summarizing.Go(func() { (&summarizer{Folder: f, log: log}).run(ctx) })
	vanished := make(chan error)
	go func() {
		err := f.watchVital(ctx)
		stop()
		vanished <- err
	}()
	err := w.rounds(ctx, count)
	stop()
	if gone := <-vanished; err == nil && gone != nil {
		count(len(w.damaged) + 1)
		return gone
	}
	return err
}

func (w *watcher) rounds(ctx context.Context, count func(int)) error {
	for rest := time.Duration(0); retry.Sleep(ctx, rest); {
		began := time.Now()
		if err := w.round(ctx, count); err != nil {
			return err
		}
		rest = max(minRest, restFactor*time.Since(began))
	}
	return nil
}

func (w *watcher) round(ctx context.Context, count func(int)) error {
	clustered, buffer := w.clustered(), new(bytes.Buffer)
	dirs := slices.AppendSeq(w.streams(), maps.Keys(w.inputs))
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		s, found, err := w.check(ctx, dir, clustered, buffer)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			w.log.Warn("cannot check a stream for now", "folder", dir, "error", err)
		case found == nil && w.damaged[dir]:
			delete(w.damaged, dir)
			count(len(w.damaged))
		case found != nil && !w.damaged[dir]:
			damage := s.report(found)
			w.damaged[dir] = true
			count(len(w.damaged))
			if s.vital() {
				return damage
			}
			w.log.Error("a stream needs attention; the others work on", "error", damage, "hint", hint.Of(damage))
		}
	}
	return nil
}

// check believes only what two scans in a row have found, since the server changes the files meanwhile.
func (w *watcher) check(ctx context.Context, dir string, clustered bool, buffer *bytes.Buffer) (*stream, *finding, error) {
	s, first, err := w.scan(ctx, dir, clustered, 0, buffer)
	if first == nil || w.damaged[dir] {
		return s, first, err
	}
	retry.Sleep(ctx, settleTime)
	from := 0
	if len(first.blocks) > 0 {
		from = first.blocks[0]
	}
	s, second, err := w.scan(ctx, dir, clustered, from, buffer)
	if second == nil || second.what != first.what {
		return s, nil, err
	}
	return s, second, nil
}

func (w *watcher) scan(ctx context.Context, dir string, clustered bool, from int, buf *bytes.Buffer) (*stream, *finding, error) {
	s, err := w.open(dir, clustered)
	if s == nil {
		return nil, nil, err
	}
	if s.kind == input && !clustered && s.settings.Created != "" {
		w.inputs[dir] = true
	}
	s.gone = w.inputs[dir] && isGone(dir)
	identity := s.name + s.settings.Created
	if _, known := w.ends[identity]; !known { // a stream that was created again must reach as far as the old one was read
		w.ends[identity] = s.lastRead(buf)
	}
	s.reached = w.ends[identity]
	reading := &scan{stream: s, buffer: buf, pause: func(bytesRead int) error {
		retry.Sleep(ctx, time.Duration(bytesRead)*time.Second/watchRate)
		return ctx.Err()
	}}
	found, err := reading.run(from)
	_ = reading.pause(streamBytes) // the caller looks at ctx
	if s.gapless() && s.settings.Created != "" {
		w.ends[identity] = max(w.ends[identity], reading.end())
	}
	return s, found, err
}

package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	chunkBytes = 256 << 10
	// chunkTimeout allows for a server that syncs each message of a chunk.
	chunkTimeout = 2 * time.Minute
	// beginTimeout is short, since in a cluster one node alone answers, and it may be down.
	beginTimeout = 15 * time.Second
	// routeWait is how long a new subscription or consumer may take to become known across a cluster.
	routeWait = 5 * time.Second
	// streamAttempts allows for renames that Windows refuses by chance.
	streamAttempts = 10
)

// errRepeat means that a stream has failed and is deleted, so that it can be sent again.
var errRepeat = errors.New("the stream must be sent again")

// Restore creates the backup's streams, none of which may exist. It appends a hold to each input, and a new epoch
// to the outcome log. In a cluster it returns once every replica holds its copy.
func (p *Plan) Restore(ctx context.Context, nc *nats.Conn, replicas int, progress Progress) error {
	inv := inventory.New(nc, p.namespace)
	switch _, err := inv.Hub().Input(ctx); {
	case err == nil:
		return hint.Wrap(fmt.Errorf("this NATS already has the streams of namespace %s", p.Namespace),
			"restore into a new one, on which no service has run")
	case errors.Is(err, jetstream.ErrStreamNotFound):
	case nc.ConnectedClusterName() != "" && hint.Of(err) == "":
		return hint.Wrap(err, "nothing was restored: see that all nodes run, and restore again")
	default:
		return err
	}
	err := p.secureAndLoad(ctx, nc, replicas, progress)
	if err == nil || hint.Of(err) != "" {
		return err
	}
	return hint.Wrap(err, "a restore needs all nodes, and cannot follow an unfinished one: "+
		"start all with empty folders and --broker-only, and restore again")
}

// secureAndLoad first makes nodes without credentials demand those of the backup, so that they never serve it to strangers.
func (p *Plan) secureAndLoad(ctx context.Context, nc *nats.Conn, replicas int, progress Progress) error {
	needed, err := p.needsCredentials(nc)
	if err != nil {
		return err
	}
	if needed {
		if nc, err = p.connectAsHub(nc); err != nil {
			return err
		}
		defer nc.Close()
		if err := p.installCredentials(ctx, nc, replicas); err != nil {
			return err
		}
	}
	return p.loadAll(ctx, inventory.New(nc, p.namespace), replicas, progress)
}

// RestoreFolder restores into a data folder that holds no hub. The streams appear there all at once, or not at all.
func (p *Plan) RestoreFolder(ctx context.Context, dir string, progress Progress) (err error) {
	lock, err := broker.Lock(dir)
	if err != nil {
		return err
	}
	staging := filepath.Join(dir, "restoring")
	defer func() { err = errors.Join(err, os.RemoveAll(staging), lock.Close()) }()
	if _, err := os.Stat(broker.Store(dir)); !errors.Is(err, os.ErrNotExist) {
		return hint.Wrap(fmt.Errorf("the data folder %s already holds a hub", dir),
			"restore into a new folder, and keep this one until you are sure")
	}
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := p.Inspect(ctx, staging, progress, nil); err != nil {
		return err
	}
	if err := broker.SyncAll(staging); err != nil {
		return err
	}
	if p.registry != nil { // before the streams, so that they are never served without credentials
		if _, err := datadir.Folder(dir).Merge(p.registry); err != nil {
			return err
		}
	}
	if err := os.Rename(broker.Store(staging), broker.Store(dir)); err != nil {
		return err
	}
	return broker.SyncAll(dir)
}

// Inspect restores the streams, and not the keys, into a folder. It then calls use, unless that is nil. Nobody else can connect.
func (p *Plan) Inspect(ctx context.Context, dir string, progress Progress, use func(*inventory.Inventory) error) error {
	b, err := broker.Start(ctx, broker.Config{Dir: dir, Unsynced: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer b.Close()
	inv := inventory.New(b.Conn, p.namespace)
	if err := p.loadAll(ctx, inv, 1, progress); err != nil || use == nil {
		return err
	}
	return use(inv)
}

// loadAll reads the file twice, and creates the hub's log in the second pass. Until that exists the hub's journal is
// ahead of its log, so no service starts on half a restore.
func (p *Plan) loadAll(ctx context.Context, inv *inventory.Inventory, replicas int, progress Progress) error {
	l := &loader{Plan: p, inventory: inv, replicas: replicas, progress: progress, loaded: make([]bool, len(p.extents))}
	for _, hubLog := range []bool{false, true} {
		err := l.pass(ctx, hubLog)
		for errors.Is(err, errRepeat) {
			err = l.pass(ctx, hubLog)
		}
		if err != nil {
			return err
		}
	}
	return awaitReplicas(ctx, l.replicated, replicas)
}

type loader struct {
	*Plan
	inventory  *inventory.Inventory
	replicas   int
	progress   Progress
	done       int64
	loaded     []bool // by the stream's place in the file
	failures   int    // of the stream that is being sent
	replicated []restored
}

// pass creates either the hub's log, or all other streams that are not loaded yet.
func (l *loader) pass(ctx context.Context, hubLog bool) error {
	if _, err := l.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	f, err := newReader(l.file)
	if err != nil {
		return err
	}
	i := -1
	return f.streams(func(s stream) error {
		i++
		if l.loaded[i] || hubLog != (s.Party == "" && s.Kind == input) {
			return f.messages(func(message) error { return nil })
		}
		err := l.load(ctx, f, s, l.extents[i])
		l.loaded[i] = err == nil
		return err
	})
}

type restoreRequest struct {
	Config jetstream.StreamConfig `json:"config"`
	State  jetstream.StreamState  `json:"state"`
}

// load creates one stream of the backup, and beside a journal the stream for its checkpoints.
func (l *loader) load(ctx context.Context, f *reader, s stream, e extent) error {
	owner := l.inventory.Party(s.Party)
	switch {
	case s.Party == "":
		owner = l.inventory.Hub()
	case s.Engine:
		owner = l.inventory.Engine(s.Party)
	case s.Bridge:
		owner = l.inventory.Bridge(s.Party)
	}
	var request restoreRequest
	config := &request.Config
	if err := json.Unmarshal(s.Config, config); err != nil {
		return err
	}
	config.Replicas, config.Metadata = l.replicas, nil
	// Under a limit that is too small the server would remove the oldest messages. A full log also needs room for its hold.
	if size := cmp.Or(l.MaxBytes, config.MaxBytes); size > 0 {
		config.MaxBytes = max(size, e.bytes+chunkBytes)
	}
	var end []message
	if s.Kind == input {
		now := time.Now()
		add := func(subject string, data []byte) {
			e.last, e.messages = e.last+1, e.messages+1
			end = append(end, message{Sequence: e.last, Time: codec.At(now), Subject: []byte(subject), Data: data})
		}
		add(owner.Queue.ControlSubject(), []byte(machine.Hold))
		if s.Party == "" {
			add(owner.Queue.Self(), decide.RestoreRecord(l.Taken, now))
		}
	}
	end = append(end, message{}) // an empty entry ends the archive
	if e.last > 0 {
		request.State = jetstream.StreamState{FirstSeq: s.First, LastSeq: e.last, Msgs: e.messages}
	}
	before := l.done
	if err := l.send(ctx, owner, &request, f, end); err != nil {
		l.done = before
		return l.prepareRepeat(ctx, owner, config.Name, err)
	}
	l.failures = 0
	if l.replicas > 1 && e.messages > 0 {
		l.replicated = append(l.replicated, restored{owner, config.Name, e.messages})
	}
	if s.Kind != journal {
		return nil
	}
	// A party with credentials cannot create the stream for its checkpoints.
	checkpoints := runner.Streams(owner.Queue)[2]
	checkpoints.Replicas, checkpoints.MaxBytes, checkpoints.MaxConsumers = l.replicas, config.MaxBytes, config.MaxConsumers
	return inventory.Retry(ctx, owner.JS.Conn(), func(ctx context.Context) error {
		_, err := owner.JS.CreateStream(ctx, checkpoints)
		return err
	})
}

// prepareRepeat returns errRepeat if a stream's failure may pass, and otherwise its cause. Before the server stores any
// message it renames the new stream's folder, which Windows refuses while anybody has that open.
func (l *loader) prepareRepeat(ctx context.Context, owner inventory.Owner, name string, cause error) error {
	l.failures++
	if l.failures == streamAttempts || !strings.Contains(cause.Error(), "error purging stream: rename") {
		return cause
	}
	err := inventory.Retry(ctx, owner.JS.Conn(), func(ctx context.Context) error { return owner.JS.DeleteStream(ctx, name) })
	if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) { // a cluster deletes it by itself
		return errors.Join(cause, err)
	}
	return errRepeat
}

// send uploads a stream to JetStream's restore API. No other way keeps sequences and timestamps, and results depend on both.
func (l *loader) send(ctx context.Context, owner inventory.Owner, request *restoreRequest, f *reader, end []message) error {
	u := &upload{ctx: ctx, nc: owner.JS.Conn(), stream: request.Config.Name}
	if err := u.begin(request); err != nil {
		return err
	}
	z := s2.NewWriter(u, s2.WriterBlockSize(chunkBytes), s2.WriterConcurrency(1))
	w := archive.NewWriter(z)
	write := func(m message) error {
		err := w.WriteHeader(&archive.Header{
			Name: string(m.Subject), Sequence: m.Sequence, Timestamp: int64(m.Time),
			HeaderSize: int64(len(m.Header)), PayloadSize: int64(len(m.Data)),
		})
		if body := slices.Concat(m.Header, m.Data); err == nil && len(body) > 0 {
			_, err = w.Write(body)
		}
		return err
	}
	state, err := json.Marshal(&request.State)
	err = errors.Join(err, write(message{Subject: []byte("state.json"), Data: state}), f.messages(func(m message) error {
		l.done++
		l.progress(l.done, int64(l.Messages))
		return write(m)
	}))
	for ; err == nil && len(end) > 0; end = end[1:] {
		err = write(end[0])
	}
	if err == nil {
		err = errors.Join(w.Close(), z.Close())
	}
	if err == nil {
		_, err = u.request(u.subject, nil, chunkTimeout)
	}
	return err
}

// An upload is one stream's transfer to the restore API, in chunks.
type upload struct {
	ctx             context.Context
	nc              *nats.Conn
	stream, subject string
}

func (u *upload) begin(request *restoreRequest) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	silent := false
	err = inventory.Retry(u.ctx, u.nc, func(context.Context) (err error) {
		u.subject, err = u.request(jetstream.DefaultAPIPrefix+"STREAM.RESTORE."+u.stream, body, beginTimeout)
		silent = silent || errors.Is(err, context.DeadlineExceeded)
		return err
	})
	if err != nil && silent { // the last error would only say that the first try has taken the name
		return fmt.Errorf("restore stream %s: a node did not answer within %s", u.stream, beginTimeout)
	}
	return err
}

func (u *upload) Write(p []byte) (n int, err error) {
	if len(p) > 0 { // an empty chunk would end the upload
		_, err = u.request(u.subject, p, chunkTimeout)
	}
	return len(p), err
}

func (u *upload) request(subject string, body []byte, timeout time.Duration) (deliverTo string, err error) {
	ctx, cancel := context.WithTimeout(u.ctx, timeout)
	defer cancel()
	var reply struct {
		Error     *jetstream.APIError `json:"error"`
		DeliverTo string              `json:"deliver_subject"`
	}
	msg, err := u.nc.RequestWithContext(ctx, subject, body)
	// In a cluster, our server may learn of the subscription to the upload's subject after the answer that names it.
	for start := time.Now(); errors.Is(err, nats.ErrNoResponders) && subject == u.subject && time.Since(start) < routeWait; {
		time.Sleep(10 * time.Millisecond)
		msg, err = u.nc.RequestWithContext(ctx, subject, body)
	}
	if err == nil && len(msg.Data) > 0 {
		err = json.Unmarshal(msg.Data, &reply)
	}
	if err == nil && reply.Error != nil {
		err = reply.Error
	}
	if err != nil {
		return "", fmt.Errorf("restore stream %s: %w", u.stream, err)
	}
	return reply.DeliverTo, nil
}

package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/base/hint"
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
	routeWait    = 5 * time.Second
)

// Restore creates the backup's streams, none of which may exist. Each log ends with a hold.
// In a cluster it returns once every replica holds its copy.
func (p *Plan) Restore(ctx context.Context, nc *nats.Conn, replicas int, progress func(done, total int64)) error {
	e, err := inventory.New(nc, p.namespace)
	if err != nil {
		return err
	}
	switch _, err := e.Hub().Input(ctx); {
	case err == nil:
		return hint.Wrap(fmt.Errorf("this NATS already has the streams of namespace %s", p.Namespace), "restore into a new one, on which no service has run")
	case errors.Is(err, jetstream.ErrStreamNotFound):
	case nc.ConnectedClusterName() != "" && hint.Of(err) == "":
		return hint.Wrap(err, "nothing was restored: see that all nodes run, and restore again")
	default:
		return err
	}
	if err = p.loadAll(ctx, e, replicas, progress); err == nil || hint.Of(err) != "" {
		return err
	}
	return hint.Wrap(err, "a restore needs all nodes, and cannot follow an unfinished one: start all with empty folders and --broker-only, and restore again")
}

func (p *Plan) loadAll(ctx context.Context, e *inventory.Estate, replicas int, progress func(done, total int64)) error {
	// The hub's log comes last. Until it is there, its journal is ahead of it, and no service starts on half a restore.
	var done int64
	var replicated []restored
	for _, hubLog := range []bool{false, true} {
		if _, err := p.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		f, err := newReader(p.file)
		if err != nil {
			return err
		}
		extents := p.extents
		if err := f.streams(func(s stream) error {
			extent, owner := extents[0], e.Party(s.Party)
			extents = extents[1:]
			if s.Party == "" {
				owner = e.Hub()
			} else if s.Engine {
				owner = e.Engine(s.Party)
			}
			if hubLog != (s.Party == "" && s.Kind == input) {
				return f.messages(func(message) error { return nil })
			}
			loaded, err := p.load(ctx, owner, s, extent, replicas, func(write func(message) error) error {
				return f.messages(func(m message) error {
					done++
					progress(done, int64(p.Messages))
					return write(m)
				})
			})
			if replicas > 1 && loaded.messages > 0 {
				replicated = append(replicated, loaded)
			}
			return err
		}); err != nil {
			return err
		}
	}
	return spread(ctx, replicated, replicas)
}

type restoreRequest struct {
	Config jetstream.StreamConfig `json:"config"`
	State  jetstream.StreamState  `json:"state"`
}

// load creates one stream of the backup, and beside a journal the stream for its checkpoints.
func (p *Plan) load(ctx context.Context, owner inventory.Owner, s stream, e extent, replicas int, messages func(write func(message) error) error) (restored, error) {
	var request restoreRequest
	if err := json.Unmarshal(s.Config, &request.Config); err != nil {
		return restored{}, err
	}
	request.Config.Replicas, request.Config.Metadata = replicas, nil
	// Under a limit that is too small the server would remove the oldest messages. A full log also needs room for its hold.
	if size := cmp.Or(p.MaxBytes, request.Config.MaxBytes); size > 0 {
		request.Config.MaxBytes = max(size, e.bytes+chunkBytes)
	}
	var hold []message
	if s.Kind == input {
		e.last, e.messages = e.last+1, e.messages+1
		hold = []message{{Sequence: e.last, Time: codec.At(time.Now()), Subject: []byte(owner.Queue.ControlSubject()), Data: []byte(machine.Hold)}}
	}
	if e.last > 0 {
		request.State = jetstream.StreamState{FirstSeq: s.First, LastSeq: e.last, Msgs: e.messages}
	}
	loaded := restored{owner, request.Config.Name, e.messages}
	if err := request.send(ctx, owner, messages, hold); err != nil || s.Kind != journal {
		return loaded, err
	}
	// A party with credentials cannot create the stream for its checkpoints.
	checkpoints := runner.Streams(owner.Queue)[2]
	checkpoints.Replicas, checkpoints.MaxBytes, checkpoints.MaxConsumers = replicas, request.Config.MaxBytes, request.Config.MaxConsumers
	return loaded, inventory.Insist(ctx, owner.JS.Conn(), func(ctx context.Context) error {
		_, err := owner.JS.CreateStream(ctx, checkpoints)
		return err
	})
}

// send gives a stream to JetStream's restore API, which alone keeps sequences and timestamps. Results depend on both.
func (request *restoreRequest) send(ctx context.Context, owner inventory.Owner, messages func(write func(message) error) error, hold []message) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	u := &upload{ctx: ctx, nc: owner.JS.Conn(), stream: request.Config.Name}
	if err := u.begin(owner, body); err != nil {
		return err
	}
	z := s2.NewWriter(u, s2.WriterBlockSize(chunkBytes), s2.WriterConcurrency(1))
	w := archive.NewWriter(z)
	write := func(m message) error {
		err := w.WriteHeader(&archive.Header{Name: string(m.Subject), Sequence: m.Sequence, Timestamp: int64(m.Time), HeaderSize: int64(len(m.Header)), PayloadSize: int64(len(m.Data))})
		if body := slices.Concat(m.Header, m.Data); err == nil && len(body) > 0 {
			_, err = w.Write(body)
		}
		return err
	}
	state, err := json.Marshal(&request.State)
	if err := errors.Join(err, write(message{Subject: []byte("state.json"), Data: state}), messages(write)); err != nil {
		return err
	}
	for _, m := range append(hold, message{}) { // an empty entry ends the archive
		if err := write(m); err != nil {
			return err
		}
	}
	if err := errors.Join(w.Close(), z.Close()); err != nil {
		return err
	}
	_, err = u.call(u.subject, nil, chunkTimeout)
	return err
}

type upload struct {
	ctx             context.Context
	nc              *nats.Conn
	stream, subject string
}

func (u *upload) begin(owner inventory.Owner, request []byte) error {
	silent := false
	err := inventory.Insist(u.ctx, u.nc, func(context.Context) (err error) {
		u.subject, err = u.call(owner.API("STREAM.RESTORE."+u.stream), request, beginTimeout)
		silent = silent || errors.Is(err, context.DeadlineExceeded)
		return err
	})
	if err != nil && silent { // the repeat only hears that the first try has taken the name
		return fmt.Errorf("restore stream %s: a node did not answer within %s", u.stream, beginTimeout)
	}
	return err
}

func (u *upload) Write(p []byte) (n int, err error) {
	if len(p) > 0 { // an empty chunk would end the upload
		_, err = u.call(u.subject, p, chunkTimeout)
	}
	return len(p), err
}

func (u *upload) call(subject string, body []byte, timeout time.Duration) (deliverTo string, err error) {
	ctx, cancel := context.WithTimeout(u.ctx, timeout)
	defer cancel()
	var reply struct {
		Error     *jetstream.APIError `json:"error"`
		DeliverTo string              `json:"deliver_subject"`
	}
	msg, err := u.nc.RequestWithContext(ctx, subject, body)
	// In a cluster, word of the upload's subject can reach our server after the answer that names it.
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

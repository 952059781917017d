package backup

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/runner"
)

// A part is what a backup takes of one stream: all up to sure, and beyond it what was stored up to the cut's time.
type part struct {
	owner  inventory.Owner
	kind   kind
	stream jetstream.Stream
	sure   uint64
}

// cut picks a state that the hub could have crashed in, without stopping it.
//
// Journals end first, so that all that they have read or delivered is in the logs. Logs end at one instant,
// so that no effect is there without its cause. Documents end last, since they are stored before they are named.
// Each phase goes through all queues before the next begins, so this holds between a party's manager and its engine too.
func cut(ctx context.Context, e *inventory.Estate) (parts []part, at time.Time, err error) {
	sure := map[string]uint64{}
	for _, phase := range []struct {
		kind kind
		keep bool
	}{{journal, true}, {input, false}, {input, true}, {documents, true}} {
		owners, err := e.Owners(ctx) // anew, since a party may have got a queue meanwhile
		if err != nil {
			return nil, at, err
		}
		for _, owner := range owners {
			name := map[kind]string{input: owner.Queue.InputStream(), journal: owner.Queue.JournalStream(), documents: owner.Documents(0).Stream()}[phase.kind]
			if _, taken := sure[name]; taken && phase.kind == documents { // a party's two queues share them
				continue
			}
			stream, err := owner.Stream(ctx, name)
			if errors.Is(err, jetstream.ErrStreamNotFound) && phase.kind != input {
				continue
			} else if err != nil {
				return nil, at, err
			}
			state := stream.CachedInfo().State
			if phase.kind != input || !phase.keep {
				sure[name] = state.LastSeq
			}
			if phase.keep {
				parts = append(parts, part{owner, phase.kind, stream, sure[name]})
			} else if state.LastTime.After(at) {
				at = state.LastTime
			}
		}
	}
	return parts, at, nil
}

// Write backs up a hub, which may be running. progress is told how many of about how many messages are written.
func Write(ctx context.Context, e *inventory.Estate, w io.Writer, progress func(done, total int64)) (Summary, error) {
	summary := Summary{Namespace: e.Namespace.String(), Taken: time.Now().UTC()}
	parts, at, err := cut(ctx, e)
	if err != nil {
		return summary, err
	}
	var total uint64
	parties := map[agreement.Party]bool{}
	for _, p := range parts {
		total += p.stream.CachedInfo().State.Msgs
		if p.owner.Party != "" {
			parties[p.owner.Party] = true
		}
	}
	summary.Parties = len(parties)
	z, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return summary, err
	}
	encoder := cbor.NewEncoder(z)
	err = encoder.Encode(item{Head: &head{magic, version, e.Namespace, codec.At(summary.Taken)}})
	for i := 0; i < len(parts) && err == nil; i++ {
		err = parts[i].write(ctx, encoder, at, func() {
			summary.Messages++
			progress(int64(summary.Messages), int64(total))
		})
	}
	if err == nil {
		err = encoder.Encode(item{End: true})
	}
	return summary, errors.Join(err, z.Close())
}

var errCut = errors.New("the backup's instant is reached")

func (p part) write(ctx context.Context, encoder *cbor.Encoder, at time.Time, written func()) error {
	info := p.stream.CachedInfo()
	config, err := json.Marshal(info.Config)
	if err != nil {
		return err
	}
	first := max(info.State.FirstSeq, 1)
	if p.kind == journal {
		first = 1 // one that has lost its start is damaged, and makes no backup
	}
	if err := encoder.Encode(item{Stream: &stream{p.owner.Party, p.kind, config, first, p.owner.Engine}}); err != nil {
		return err
	}
	scan := runner.Scan
	if p.kind == documents {
		scan = scanWithGaps
	}
	err = scan(ctx, p.stream, first, info.State.LastSeq, func(m *jetstream.RawStreamMsg) error {
		if m.Sequence > p.sure && m.Time.After(at) {
			return errCut
		}
		written()
		return encoder.Encode(item{Message: &message{m.Sequence, codec.At(m.Time), []byte(m.Subject), encodeHeader(m.Header), m.Data}})
	})
	if errors.Is(err, errCut) {
		return nil
	}
	return err
}

// scanWithGaps reads an object store to its present end: an object's description moves there when it is stored again.
func scanWithGaps(ctx context.Context, stream jetstream.Stream, next, _ uint64, take func(*jetstream.RawStreamMsg) error) error {
	for {
		m, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject("$O.>"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		for _, added := range []string{jetstream.StreamHeader, jetstream.SubjectHeader, jetstream.SequenceHeader, jetstream.TimeStampHeaer} {
			m.Header.Del(added)
		}
		if err := take(m); err != nil {
			return err
		}
		next = m.Sequence + 1
	}
}

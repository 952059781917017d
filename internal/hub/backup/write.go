package backup

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/runner"
)

// A part is what a backup takes of one stream: every message up to the sequence sure, and those after it that were
// stored no later than the time of the cut.
type part struct {
	owner  inventory.Owner
	kind   kind
	stream link.Stream
	sure   uint64
	// filter, if set, sees each message before it is written, and may replace its data.
	filter func(*jetstream.RawStreamMsg) error
}

// findParts notes where each stream of one kind ends now.
func findParts(ctx context.Context, inv *inventory.Inventory, k kind) (found []part, err error) {
	owners, err := inv.Owners(ctx) // anew each time, since a party may have got a queue meanwhile
	for _, owner := range owners {
		name := map[kind]string{
			input: owner.Queue.InputStream(), journal: owner.Queue.JournalStream(), documents: owner.Documents(0).Stream(),
		}[k]
		if n := len(found); k == documents && n > 0 && found[n-1].owner.Party == owner.Party {
			continue // a party's queues share one store
		}
		stream, err := owner.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) && k != input {
			continue
		} else if err != nil {
			return nil, err
		}
		found = append(found, part{owner, k, stream, stream.CachedInfo().State.LastSeq, nil})
	}
	return found, err
}

// cut picks a state that the hub could have crashed in, without stopping it.
//
// The journals end first, so that all that they have read or delivered is in the logs. The logs end at one instant, so
// that no effect is there without its cause. The documents end last, since each is stored before anything refers to it.
// Each phase covers all queues before the next begins, so this also holds between a party's manager and its engine.
func cut(ctx context.Context, inv *inventory.Inventory) (_ []part, at time.Time, err error) {
	// The first look at the logs fixes the instant. The second finds what was stored up to then in logs looked at earlier.
	var phases [4][]part
	for i, k := range []kind{journal, input, input, documents} {
		if phases[i], err = findParts(ctx, inv, k); err != nil {
			return nil, at, err
		}
	}
	sure := map[string]uint64{}
	for _, log := range phases[1] {
		sure[log.owner.Queue.Name] = log.sure
		if last := log.stream.CachedInfo().State.LastTime; last.After(at) {
			at = last
		}
	}
	for i, log := range phases[2] {
		phases[2][i].sure = sure[log.owner.Queue.Name]
	}
	return slices.Concat(phases[0], phases[2], phases[3]), at, nil
}

// Write backs up a hub, which may be running. progress is called after each message, with an estimated total.
func Write(ctx context.Context, inv *inventory.Inventory, w io.Writer, progress Progress) (Summary, error) {
	h := head{Magic: magic, Version: version, Namespace: inv.Namespace, Taken: codec.At(time.Now())}
	parts, at, err := cut(ctx, inv)
	if err != nil {
		return Summary{}, err
	}
	// The keys come after the cut, so that they include all that the journal names.
	keyring := fetchKeys(ctx, inv)
	if len(keyring.Chain) > 0 {
		h.Version = keysVersion
		if h.Keys, err = json.Marshal(&keyring); err != nil {
			return Summary{}, err
		}
	}
	for i, p := range parts {
		if p.owner.Party == "" && p.kind == journal {
			parts[i].filter = demandKeys(keyring)
		}
	}
	return write(ctx, h, parts, at, w, progress)
}

func write(ctx context.Context, h head, parts []part, at time.Time, w io.Writer, progress Progress) (Summary, error) {
	summary := Summary{Namespace: h.Namespace.String(), Taken: h.Taken.Time().UTC(), ForAudit: h.ForAudit}
	var total uint64
	parties := map[agreement.Party]bool{}
	for _, p := range parts {
		total += p.stream.CachedInfo().State.Msgs
		parties[p.owner.Party] = true
		if p.owner.Bridge {
			h.Version = max(h.Version, bridgeVersion)
		}
	}
	summary.Parties = len(parties) - 1 // the hub is no party
	z, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err != nil {
		return summary, err
	}
	encoder := cbor.NewEncoder(z)
	err = encoder.Encode(item{Head: &h})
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
		first = 1 // so that the backup fails if the journal has lost its start
	}
	head := stream{p.owner.Party, p.kind, config, first, p.owner.Engine, p.owner.Bridge}
	if err := encoder.Encode(item{Stream: &head}); err != nil {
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
		if p.filter != nil {
			if err := p.filter(m); err != nil {
				return err
			}
		}
		written()
		stored := message{m.Sequence, codec.At(m.Time), []byte(m.Subject), encodeHeader(m.Header), m.Data}
		return encoder.Encode(item{Message: &stored})
	})
	if errors.Is(err, errCut) {
		return nil
	}
	return err
}

// directGetHeaders are added by the server when it returns a message, and are not stored.
var directGetHeaders = []string{
	jetstream.StreamHeader, jetstream.SubjectHeader, jetstream.SequenceHeader, jetstream.TimeStampHeaer,
}

// scanWithGaps reads an object store to its present end, since an object's metadata moves there when it is stored again.
func scanWithGaps(ctx context.Context, stream link.Stream, next, _ uint64, take func(*jetstream.RawStreamMsg) error) error {
	for {
		m, err := stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject("$O.>"))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range directGetHeaders {
			m.Header.Del(name)
		}
		if err := take(m); err != nil {
			return err
		}
		next = m.Sequence + 1
	}
}

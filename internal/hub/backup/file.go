// Package backup copies all streams of a running hub to one file, as they were at one instant, and back.
package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	magic = "synservice backup"
	// A backup gets a later format only if release 0.1.0 would misread it: the second with a bridge, the third with keys in
	// its head or for an audit.
	version, bridgeVersion, keysVersion = 1, 2, 3
)

// A backup file is a sequence of items in CBOR: a head, each stream followed by its messages, and an end. It is
// compressed with zstd, whose checksum covers all of it. Checkpoints are left out, since the journals give the same state.
type item struct {
	Head    *head    `cbor:"1,keyasint,omitempty"`
	Stream  *stream  `cbor:"2,keyasint,omitempty"`
	Message *message `cbor:"3,keyasint,omitempty"`
	End     bool     `cbor:"4,keyasint,omitempty"`
}

type head struct {
	Magic     string            `cbor:"1,keyasint"`
	Version   int               `cbor:"2,keyasint"`
	Namespace subject.Namespace `cbor:"3,keyasint"`
	Taken     codec.Time        `cbor:"4,keyasint"`
	Keys      []byte            `cbor:"5,keyasint,omitempty"` // the hub's keyring, in JSON
	ForAudit  bool              `cbor:"6,keyasint,omitempty"`
}

type kind string

const (
	journal   kind = "journal"
	input     kind = "input"
	documents kind = "documents"
)

type stream struct {
	Party  agreement.Party `cbor:"1,keyasint"` // empty for the hub
	Kind   kind            `cbor:"2,keyasint"`
	Config []byte          `cbor:"3,keyasint"`           // as JetStream has it, in JSON
	First  uint64          `cbor:"4,keyasint"`           // the sequence of its first message
	Engine bool            `cbor:"5,keyasint,omitempty"` // it belongs to the party's engine, not to its manager
	Bridge bool            `cbor:"6,keyasint,omitempty"` // or to its bridge
}

type message struct {
	Sequence uint64     `cbor:"1,keyasint"`
	Time     codec.Time `cbor:"2,keyasint"`
	Subject  []byte     `cbor:"3,keyasint"` // a sender may have chosen one that is not UTF-8
	Header   []byte     `cbor:"4,keyasint,omitempty"`
	Data     []byte     `cbor:"5,keyasint"`
}

func encodeHeader(header nats.Header) []byte {
	if len(header) == 0 {
		return nil
	}
	b := []byte("NATS/1.0\r\n")
	for name, values := range header {
		for _, value := range values {
			b = fmt.Appendf(b, "%s: %s\r\n", name, value)
		}
	}
	return append(b, "\r\n"...)
}

// maxItemBytes has room for the largest message that NATS allows. Without it, a wrong or damaged length would have the
// rest of the file read into memory.
const maxItemBytes = 72 << 20

// A reader goes through a backup's streams, and through the messages of each.
type reader struct {
	head
	decoder *cbor.Decoder
	input   *io.LimitedReader
	zstd    *zstd.Decoder
	next    item
}

func newReader(r io.Reader) (*reader, error) {
	z, err := zstd.NewReader(r)
	if err != nil {
		return nil, err
	}
	input := &io.LimitedReader{R: z}
	f := &reader{decoder: cbor.NewDecoder(input), input: input, zstd: z}
	err = f.advance()
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, zstd.ErrCRCMismatch):
	case err != nil || f.next.Head == nil || f.next.Head.Magic != magic:
		err = errors.New(`this is not a file that "synservice backup" wrote, or its start is damaged`)
	case f.next.Head.Version > keysVersion:
		err = fmt.Errorf("the backup has format %d, and this release knows %d: restore it with a newer one",
			f.next.Head.Version, keysVersion)
	default:
		f.head = *f.next.Head
		return f, f.advance()
	}
	z.Close()
	return nil, err
}

func (f *reader) advance() error {
	f.next, f.input.N = item{}, maxItemBytes
	if err := f.decoder.Decode(&f.next); err != nil {
		return fmt.Errorf("the backup is cut short or damaged: %w", err)
	}
	return nil
}

// streams calls visit with each stream, and verifies the checksum at the end. visit must call messages.
func (f *reader) streams(visit func(stream) error) error {
	defer f.zstd.Close()
	for f.next.Stream != nil {
		s := *f.next.Stream
		if err := f.advance(); err != nil {
			return err
		}
		if err := visit(s); err != nil {
			return err
		}
	}
	if !f.next.End {
		return errors.New("the backup is damaged: an item is out of place")
	}
	err := f.advance()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(err, errors.New("the backup is damaged: it goes on after its end"))
}

func (f *reader) messages(visit func(message) error) (err error) {
	for err == nil && f.next.Message != nil {
		if err = visit(*f.next.Message); err == nil {
			err = f.advance()
		}
	}
	return err
}

// A Progress is called after each message.
type Progress func(done, total int64)

// A Summary describes a backup.
type Summary struct {
	Namespace string    `json:"namespace"`
	Taken     time.Time `json:"taken"`
	Parties   int       `json:"parties"`
	Messages  uint64    `json:"messages"`
	// ForAudit means that it has only the hub's log and journal, without their secrets.
	ForAudit bool `json:"for_audit,omitzero"`
	// Open and Overdue count the agreements that have no result in the backup. Only [Check] sets them.
	Open    int `json:"open,omitzero"`
	Overdue int `json:"overdue,omitzero"`
	// Damaged are the parties whose own journals need repair.
	Damaged []agreement.Party `json:"damaged,omitempty"`
}

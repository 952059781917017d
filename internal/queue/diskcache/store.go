package diskcache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
)

const (
	// releaseEvery is after how many reads the mapped pages are given back, since they count as resident memory.
	releaseEvery = 64
	// deleteBatch bounds the blocks that one transaction deletes, and so the pages that it maps.
	deleteBatch = 1024
	// maxBlockBytes is above any block that is written. It keeps a damaged length from exhausting memory.
	maxBlockBytes = 4 << 20
)

var (
	bucket     = []byte("blocks")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errCrashed = fmt.Errorf("%w: its file is damaged", machine.ErrArchive)
)

// A blockID names a block by its series and its place there. A series is written once, under a random number, so a block
// can never be taken for one from an earlier save or another file.
type blockID struct {
	series uint64
	number int
}

func (id blockID) key() []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, id.series), uint32(id.number))
}

type block struct {
	id   blockID
	data []byte
}

// checksum covers the key too, so that a damaged tree cannot pass one block off as another.
func checksum(key, data []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, data))
}

// A store keeps blocks in a bbolt file. Since bbolt has no checksums and panics on damage, the store adds the first and
// turns the second into errors.
type store struct {
	db   *bbolt.DB
	file *os.File

	// A panic can leave bbolt's locks held. So reads take turns, and nothing calls bbolt once crashed is closed.
	crashed chan struct{}
	crash   func()
	reading sync.Mutex
	reads   int

	written   int // the last transaction that this process has committed
	checkDebt int // the pages of the last check that later saves have not made up for
}

func openStore(path string, maxBytes int, wait time.Duration) (*store, error) {
	s := &store{crashed: make(chan struct{})}
	s.crash = sync.OnceFunc(func() { close(s.crashed) })
	options := &bbolt.Options{
		Timeout: max(wait, 1), FreelistType: bbolt.FreelistMapType, NoStatistics: true, MaxSize: maxBytes,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			s.file, err = os.OpenFile(name, flag, mode)
			return s.file, err
		},
	}
	err := s.guard(func() (err error) {
		s.db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	if err == nil {
		return s, nil
	}
	if errors.Is(err, errCrashed) {
		s.abandon()
	} else if errors.Is(err, berrors.ErrTimeout) {
		return nil, runner.ErrCacheInUse
	}
	return nil, err
}

func (s *store) guard(call func() error) (err error) {
	select {
	case <-s.crashed:
		return errCrashed
	default:
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // reading the map faults if the file was cut or the disk fails
	defer func() {
		if recover() != nil {
			s.crash()
			err = errCrashed
		}
	}()
	return call()
}

func (s *store) view(read func(*bbolt.Tx) error) error {
	s.reading.Lock()
	defer s.reading.Unlock()
	return s.guard(func() error { return s.db.View(read) })
}

func (s *store) update(write func(*bbolt.Bucket) error) error {
	done := make(chan error, 1)
	var id int
	go func() {
		done <- s.guard(func() error {
			return s.db.Update(func(tx *bbolt.Tx) error {
				id = tx.ID()
				b, err := tx.CreateBucketIfNotExists(bucket)
				if err != nil {
					return err
				}
				b.FillPercent = 1 // blocks come in order
				return write(b)
			})
		})
	}()
	select {
	case err := <-done:
		if err == nil {
			s.written = id
		}
		return errors.Join(err, s.view(release))
	case <-s.crashed:
		return errCrashed
	}
}

// get returns a block exactly as it was put, or [machine.ErrArchive].
func (s *store) get(id blockID) ([]byte, error) {
	var value []byte
	key := id.key()
	err := s.view(func(tx *bbolt.Tx) error {
		if b := tx.Bucket(bucket); b != nil {
			if stored := b.Get(key); len(stored) <= maxBlockBytes {
				value = bytes.Clone(stored)
			}
		}
		s.reads++
		if s.reads%releaseEvery == 0 {
			return release(tx)
		}
		return nil
	})
	if errors.Is(err, machine.ErrArchive) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", machine.ErrArchive, err)
	}
	end := len(value) - crc32.Size
	if end < 0 || !bytes.Equal(value[end:], checksum(key, value[:end])) {
		return nil, fmt.Errorf("%w: a block is missing or damaged", machine.ErrArchive)
	}
	return value[:end:end], nil
}

// put stores blocks, all or none.
func (s *store) put(blocks []block) error {
	return s.update(func(b *bbolt.Bucket) error {
		for _, block := range blocks {
			key := block.id.key()
			if err := b.Put(key, slices.Concat(block.data, checksum(key, block.data))); err != nil {
				return err
			}
		}
		return nil
	})
}

// sweep deletes the blocks of each series that is not in use.
func (s *store) sweep(inUse map[uint64]bool) error {
	for {
		var unused [][]byte
		err := s.view(func(tx *bbolt.Tx) error {
			b := tx.Bucket(bucket)
			if b == nil {
				return nil
			}
			c := b.Cursor()
			var previous []byte
			for key, _ := c.First(); key != nil && len(unused) < deleteBatch; {
				if len(key) != len(blockID{}.key()) || bytes.Compare(key, previous) <= 0 {
					return errCrashed
				}
				previous = key
				if series := binary.BigEndian.Uint64(key); inUse[series] {
					key, _ = c.Seek(blockID{series, math.MaxInt32}.key())
				} else {
					unused = append(unused, bytes.Clone(key))
					key, _ = c.Next()
				}
			}
			return nil
		})
		if err != nil || len(unused) == 0 {
			return err
		}
		if err := s.update(func(b *bbolt.Bucket) error {
			for _, key := range unused {
				if b.Get(key) == nil { // a damaged tree hides it, and the sweep would never end
					return errCrashed
				}
				if err := b.Delete(key); err != nil {
					return err
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
}

// close ignores errors, since all that counts has been synced.
func (s *store) close() {
	s.reading.Lock()
	defer s.reading.Unlock()
	if errors.Is(s.guard(s.db.Close), errCrashed) {
		s.abandon()
	}
}

// abandon removes the file of a store that has crashed, since its map would keep it locked until the process ends.
func (s *store) abandon() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

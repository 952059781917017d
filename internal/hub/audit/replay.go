package audit

import (
	"errors"
	"math"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/internal/queue/machine"
)

// cachedRecords is small, since the audit looks records up nearly in order.
const cachedRecords = 64

// A replay runs a machine with a journal of its own in a temporary file, so that a long log needs little memory.
type replay struct {
	state   *machine.State
	machine machine.Machine
	batch   *machine.Batch
	file    *os.File
	ends    []int64 // ends[n] is the offset in the file at which record n ends
	cache   *lru.Cache[uint64, *machine.Record]
}

func newReplay(m machine.Machine) (r *replay, err error) {
	r = &replay{machine: m, ends: []int64{0}}
	r.state = machine.NewState(r.record)
	r.cache, _ = lru.New[uint64, *machine.Record](cachedRecords) // fails only for a size below 1
	r.file, err = os.CreateTemp("", "synservice-audit-")
	return r, err
}

func (r *replay) close() error { return errors.Join(r.file.Close(), os.Remove(r.file.Name())) }

func (r *replay) record(sequence uint64) (*machine.Record, error) {
	if record, ok := r.cache.Get(sequence); ok {
		return record, nil
	}
	data := make([]byte, r.ends[sequence]-r.ends[sequence-1])
	if _, err := r.file.ReadAt(data, r.ends[sequence-1]); err != nil {
		return nil, err
	}
	record, err := machine.DecodeRecord(data)
	if err == nil {
		r.cache.Add(sequence, record)
	}
	return record, err
}

func (r *replay) apply(data []byte) error {
	record, err := machine.DecodeRecord(data)
	if err != nil {
		return err
	}
	if _, err := r.file.Write(data); err != nil {
		return err
	}
	r.ends = append(r.ends, r.ends[len(r.ends)-1]+int64(len(data)))
	return r.state.Apply(record)
}

func (r *replay) read(msg machine.Message) error {
	for {
		if r.batch == nil {
			r.batch = r.state.Begin(r.machine)
			for _, output := range r.state.Undelivered(0, math.MaxInt) { // outputs are not sent, and must not pile up
				r.batch.MarkDelivered([]uint64{output.ID})
			}
		}
		if done, err := r.batch.Read(msg); done || err != nil {
			return err
		}
		if err := r.commit(); err != nil {
			return err
		}
	}
}

func (r *replay) commit() error {
	if r.batch == nil {
		return nil
	}
	record, _ := r.batch.Seal()
	r.batch = nil
	return r.apply(record.Encode())
}

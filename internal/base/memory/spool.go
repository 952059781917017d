package memory

import (
	"bytes"
	"context"
	"io"
	"os"
)

// SmallBytes is the most that a spool keeps in memory. The number of calls that run at once bounds the sum.
const SmallBytes = 256 << 10

// A Spool holds bytes: in memory up to SmallBytes, and beyond that in a temporary file. Where no such file can be
// created, as on a read-only file system, it keeps all in memory. The zero value is empty.
type Spool struct {
	data    []byte
	file    *os.File
	size    int64
	noFiles bool
}

// Offload returns a spool with data. If the spool is [Spool.OnDisk], it does not refer to data.
func Offload(data []byte) *Spool {
	s := &Spool{data: data, size: int64(len(data))}
	if s.size > SmallBytes {
		s.moveToFile()
	}
	return s
}

func (s *Spool) moveToFile() {
	file, err := os.CreateTemp("", "synservice-spool-*")
	if err == nil {
		_ = os.Remove(file.Name()) // so that a kill leaves nothing behind; Windows refuses, and Close tries again
		s.file = file
		_, err = file.Write(s.data)
	}
	if err != nil {
		s.Close()
		s.noFiles = true
		return
	}
	s.data = nil
}

func (s *Spool) Write(p []byte) (n int, err error) {
	if s.file == nil && !s.noFiles && s.size+int64(len(p)) > SmallBytes {
		s.moveToFile()
	}
	if s.file != nil {
		n, err = s.file.Write(p)
	} else {
		n, s.data = len(p), append(s.data, p...)
	}
	s.size += int64(n)
	return n, err
}

// Size is the number of bytes.
func (s *Spool) Size() int64 { return s.size }

// OnDisk reports whether the bytes are in a file.
func (s *Spool) OnDisk() bool { return s.file != nil }

// Reader reads the bytes from their start.
func (s *Spool) Reader() io.ReadSeeker {
	if s.file == nil {
		return bytes.NewReader(s.data)
	}
	return io.NewSectionReader(s.file, 0, s.size)
}

// Load returns the bytes. If they are on disk, it first resizes the lease in ctx for them.
func (s *Spool) Load(ctx context.Context) ([]byte, error) {
	if s.file == nil {
		return s.data, nil
	}
	if err := LeaseOf(ctx).Resize(ctx, s.size); err != nil {
		return nil, err
	}
	data := make([]byte, s.size)
	_, err := io.ReadFull(s.Reader(), data)
	return data, err
}

// Close removes the file, if there is one.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close() // nobody needs its content any more
		_ = os.Remove(s.file.Name())
		s.file = nil
	}
}

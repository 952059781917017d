package documents

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/synservice/synservice/pip"
)

// ErrTooLarge means that a document is past [pip.MaxDocumentBytes].
var ErrTooLarge = fmt.Errorf("a document may have at most %d MiB (%d bytes)", pip.MaxDocumentBytes>>20, pip.MaxDocumentBytes)

// ReadFile reads a file, or stdin for "-". A file that is too large is refused without being read.
func ReadFile(name string, stdin io.Reader) (body []byte, err error) {
	size := int64(0)
	if name != "-" {
		f, openErr := os.Open(name)
		if openErr != nil {
			return nil, openErr
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		stdin, size = f, info.Size()
	}
	if size > pip.MaxDocumentBytes {
		return nil, fmt.Errorf("%s has %d bytes, and %w", name, size, ErrTooLarge)
	}
	buffer := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(stdin, pip.MaxDocumentBytes+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > pip.MaxDocumentBytes {
		return nil, fmt.Errorf("%s is too long: %w", name, ErrTooLarge)
	}
	return buffer.Bytes(), nil
}

package files

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/synservice/synservice/internal/base/hint"
)

// The limits of files that users name. They are far above real use, and keep a wrong name from taking all memory.
const (
	// MaxSettingsBytes bounds a configuration, a credentials file, a file of keys, and a certificate.
	MaxSettingsBytes = 4 << 20
	// MaxSchemaBytes bounds one file of a schema.
	MaxSchemaBytes = 16 << 20
)

// Read is [os.ReadFile] for a file of at most limit bytes. A larger one is refused unread, and a device or a pipe once
// it has given more.
func Read(name string, limit int64) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, tooLarge(name, limit)
	}
	data := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(file, limit+1)); err != nil {
		return nil, err
	}
	if int64(data.Len()) > limit {
		return nil, tooLarge(name, limit)
	}
	return data.Bytes(), nil
}

func tooLarge(name string, limit int64) error {
	err := fmt.Errorf("%s is too large: such a file may have at most %d MiB (%d bytes)", name, limit>>20, limit)
	return hint.Wrap(err, "check that this is the file that you meant")
}

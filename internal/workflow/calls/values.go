package calls

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/pip"
)

const (
	// InlineBytes bounds a value that is stored in the engine's state. It leaves room for what is wrapped around the value.
	InlineBytes = jsondata.MaxBytes - 8<<10
	// MaxBytes bounds a value, whether it is held by reference or not.
	MaxBytes = pip.MaxDocumentBytes
)

// ErrTooLarge means that a value has more than MaxBytes.
var ErrTooLarge = fmt.Errorf("the value has more than %d bytes", MaxBytes)

// Values keeps a party's large values in its document store. A stored value has no references inside.
type Values struct{ endpoint.Endpoint }

// Shrink stores a value of more than limit bytes, and returns a reference to it. It returns a smaller value as it is.
func (v Values) Shrink(ctx context.Context, data engine.Data, limit int) (engine.Data, error) {
	if len(data) <= limit {
		return data, nil
	}
	data, err := v.Resolve(ctx, data)
	if err != nil {
		return nil, err
	}
	digest := string(protocol.Sum(data))
	return jsondata.Refer(digest, v.Party), v.Store.Put(ctx, documents.Value(digest), data)
}

// Resolve replaces each reference in data with its value.
func (v Values) Resolve(ctx context.Context, data engine.Data) (engine.Data, error) {
	var whole []byte
	rest := 0
	if bytes.Contains(data, []byte(`"$ref"`)) { // which is much faster than the regular expression
		for _, at := range jsondata.Reference.FindAllSubmatchIndex(data, -1) {
			value, err := v.get(ctx, string(data[at[2]:at[3]]), agreement.Party(data[at[4]:at[5]]))
			if err != nil {
				return nil, err
			}
			whole, rest = append(append(whole, data[rest:at[0]]...), value...), at[1]
			if len(whole) > MaxBytes {
				break
			}
		}
	}
	if rest > 0 {
		data = append(whole, data[rest:]...)
	}
	if len(data) > MaxBytes {
		return nil, ErrTooLarge
	}
	return data, nil
}

func (v Values) get(ctx context.Context, digest string, holder agreement.Party) (value []byte, err error) {
	if holder == v.Party {
		value, err = v.Store.Get(ctx, documents.Value(digest))
	} else {
		value, err = v.Store.Fetch(ctx, v.Namespace.Query(string(v.Party), string(rpc.Fetch)), holder, digest)
	}
	if err == nil && (string(protocol.Sum(value)) != digest || !engine.Data(value).IsValid()) {
		err = errors.New("it is not what its reference names")
	}
	if err != nil {
		return nil, fmt.Errorf("value %.12s of %s: %w", digest, holder, err)
	}
	return value, nil
}

// Share lets another party fetch the values that data refers to.
func (v Values) Share(ctx context.Context, to agreement.Party, data []byte) error {
	for _, ref := range jsondata.Reference.FindAllSubmatch(data, -1) {
		value, err := v.get(ctx, string(ref[1]), agreement.Party(ref[2]))
		if errors.Is(err, documents.ErrMissing) || errors.Is(err, documents.ErrDamaged) || rpc.IsFinal(err) {
			continue // the task that needs it will report that, and later messages to the party must not be held up
		} else if err == nil {
			err = v.Store.Put(ctx, documents.Outgoing(to, string(ref[1])), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package expr

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/internal/base/duration"
)

// maxJSON bounds what Write produces. A short expression can build a huge value from shared parts.
const maxJSON = 1 << 20

// A Value is what an expression reads and gives. It may be an error, which is reported when the value is used.
type Value = ref.Val

// Text is a string.
func Text(s string) Value { return types.String(s) }

// Bool is true or false.
func Bool(b bool) Value { return types.Bool(b) }

// Integer is a whole number.
func Integer(n int) Value { return types.Int(n) }

// Time is a timestamp.
func Time(t time.Time) Value { return types.Timestamp{Time: t.UTC()} }

// List makes a list. The caller must not change items afterwards.
func List(items []Value) Value { return types.NewRefValList(types.DefaultTypeAdapter, items) }

// Object makes a mapping.
func Object(fields map[string]Value) Value {
	m := make(map[ref.Val]ref.Val, len(fields))
	for name, value := range fields {
		m[types.String(name)] = value
	}
	return ordered{types.NewRefValMap(types.DefaultTypeAdapter, m)}
}

// ordered iterates over a mapping in order of key. CEL's own order is random, and a step must be deterministic.
type ordered struct{ traits.Mapper }

func (o ordered) Iterator() traits.Iterator {
	return List(slices.SortedFunc(items(o.Mapper), func(a, b Value) int {
		return cmp.Or(cmp.Compare(kindOf(a), kindOf(b)), cmp.Compare(fmt.Sprint(a.Value()), fmt.Sprint(b.Value())))
	})).(traits.Lister).Iterator()
}

// orderLiteral makes each mapping literal in an expression ordered.
func orderLiteral(i interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if literal, ok := i.(interpreter.InterpretableConstructor); !ok || literal.Type() != types.MapType {
		return i, nil
	}
	return interpreter.NewCall(i.ID(), "ordered", "ordered", []interpreter.InterpretableV2{i}, func(args ...ref.Val) ref.Val {
		return ordered{args[0].(traits.Mapper)}
	}), nil
}

// Read turns JSON into a value. Empty data is null.
func Read(data []byte) Value {
	if len(data) == 0 {
		return types.NullValue
	}
	value, err := read(jsontext.NewDecoder(bytes.NewBuffer(data)))
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

func read(dec *jsontext.Decoder) (Value, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		return types.String(token.String()), nil
	case 't', 'f':
		return types.Bool(token.Bool()), nil
	case '0':
		if n, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return types.Int(n), nil
		}
		return parseDecimal(token.String()), nil
	case '[':
		list, err := readUntil(dec, ']')
		return List(list), err
	case '{':
		list, err := readUntil(dec, '}')
		fields := make(map[ref.Val]ref.Val, len(list)/2)
		for i := 1; i < len(list); i += 2 {
			fields[list[i-1]] = list[i]
		}
		return ordered{types.NewRefValMap(types.DefaultTypeAdapter, fields)}, err
	}
	return types.NullValue, nil
}

func readUntil(dec *jsontext.Decoder, end jsontext.Kind) (list []Value, err error) {
	for dec.PeekKind() != end {
		item, err := read(dec)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	_, err = dec.ReadToken()
	return list, err
}

// Write turns a value into JSON, with the fields of each object in order of name.
func Write(v Value) ([]byte, error) { return write(nil, v) }

func write(b []byte, v Value) (_ []byte, err error) {
	if len(b) > maxJSON {
		return nil, fmt.Errorf("the value has more than %d bytes", maxJSON)
	}
	switch v := v.(type) {
	case types.Null:
		return append(b, "null"...), nil
	case types.Bool:
		return strconv.AppendBool(b, bool(v)), nil
	case types.Int:
		return strconv.AppendInt(b, int64(v), 10), nil
	case decimal:
		return v.Append(b, 'f'), nil
	case types.String, types.Timestamp, types.Duration:
		s, _ := AsText(v)
		return jsontext.AppendQuote(b, s)
	case traits.Lister:
		b = append(b, '[')
		for item := range items(v) {
			if b, err = write(b, item); err != nil {
				return nil, err
			}
			b = append(b, ',')
		}
		return append(bytes.TrimSuffix(b, []byte{','}), ']'), nil
	case traits.Mapper:
		return writeObject(b, v)
	case *types.Err:
		return nil, v
	}
	return nil, fmt.Errorf("JSON has no %s", kindOf(v))
}

func writeObject(b []byte, object traits.Mapper) (_ []byte, err error) {
	b = append(b, '{')
	for name := range items(object) {
		if _, ok := name.(types.String); !ok {
			return nil, errors.New("the names in an object must be strings")
		}
		if b, err = write(b, name); err == nil {
			b, err = write(append(b, ':'), object.Get(name))
		}
		if err != nil {
			return nil, err
		}
		b = append(b, ',')
	}
	return append(bytes.TrimSuffix(b, []byte{','}), '}'), nil
}

func items(of traits.Iterable) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for it := of.Iterator(); it.HasNext() == types.True && yield(it.Next()); {
		}
	}
}

// AsText returns a string, or what Write gives for a number, a timestamp or a duration.
func AsText(v Value) (string, error) {
	switch v := v.(type) {
	case types.Timestamp:
		return v.UTC().Format(time.RFC3339Nano), nil
	case types.Duration:
		return duration.Duration(v.Duration).String(), nil
	}
	if _, isNumber := asDecimal(v); isNumber || v.Type() == types.StringType {
		return string(v.ConvertToType(types.StringType).(types.String)), nil
	}
	return "", fmt.Errorf("a string is needed, not a %s", kindOf(v))
}

func kindOf(v Value) string {
	switch v.(type) {
	case types.Int:
		return "number"
	case types.Null:
		return "null"
	case traits.Mapper:
		return "mapping"
	}
	return v.Type().TypeName()
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

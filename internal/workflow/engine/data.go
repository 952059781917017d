package engine

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
)

// JSON is neither read nor written beyond a depth of 10,000, and lists, events and links wrap what they are given.
// So each way in allows more than the one before it can deliver.
const (
	maxDocumentDepth = 500
	maxValueDepth    = 1000
	maxLinkDepth     = 2000
)

// Data is compact JSON. Nothing at all stands for null.
type Data = jsontext.Value

// Compact checks data that comes from outside, and returns a copy in the form that the engine keeps.
func Compact(data []byte) (Data, error) { return compact(data, maxDocumentDepth) }

func compact(data []byte, depth int) (Data, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil
	}
	value := Data(data).Clone()
	if err := value.Format(); err != nil {
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	if value.Kind() == 'n' {
		return nil, nil
	}
	if err := checkDepth(value, depth); err != nil {
		return nil, err
	}
	return value, nil
}

func checkDepth(data Data, limit int) error {
	if len(data) <= 2*limit {
		return nil
	}
	for dec := jsontext.NewDecoder(bytes.NewBuffer(data)); dec.StackDepth() <= limit; {
		if _, err := dec.ReadToken(); err != nil || dec.StackDepth() == 0 {
			return err
		}
	}
	return fmt.Errorf("nested more than %d levels deep", limit)
}

// admit is Compact for a value that must fit an entry.
func admit(what string, data *Data) (err error) {
	if *data, err = compact(*data, maxValueDepth); err != nil {
		return fmt.Errorf("%s is %w", what, err)
	}
	if len(*data) > MaxValue {
		return refuse(agreement.CodeLimit, "%s has %d bytes, and the limit is %d", what, len(*data), MaxValue)
	}
	return nil
}

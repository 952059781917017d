package yamlfile_test

import (
	"reflect"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/yamlfile"
)

// FuzzDecode checks that an error says where it is, and that a file which is accepted means what the library alone reads.
func FuzzDecode(f *testing.F) {
	type file struct {
		Name  string
		Count int
		Items []struct{ On bool }
		Table map[string][]string
	}
	for _, seed := range []string{"", "---\n", "name: a\ncount: 3\nitems:\n  - on: true\ntable: {k: [v]}\n", "name: &a x\ntable: {k: [*a]}\n---\n", "nam: 1", "\tname: [", "\xff\xfen\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, root, err := yamlfile.Decode[file](data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") && !strings.Contains(err.Error(), "anchor") {
				t.Fatalf("no line in: %v", err)
			}
			return
		}
		var want file
		if yaml.Unmarshal(data, &want) == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		if at := root.Key("items").Index(1).Key("on").Errorf("x"); strings.HasPrefix(at.Error(), "line 0") {
			t.Fatal(at)
		}
	})
}

package plan

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

// A Form is a hash of what a part of a definition says, whatever its layout, its comments and the order of its keys.
type Form [sha256.Size]byte

// bodyKeys describe the block inside a task. A migration judges those apart from the task.
var bodyKeys = []string{"tasks", "done", "fail", "output", "refusal", "accept", "response"}

func formOf(m mapping, keep func(key string) bool) Form {
	var written []byte
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if keep(key) {
			written = appendNode(fmt.Appendf(written, "%q", key), m[key], key == string(Answer))
		}
	}
	return sha256.Sum256(written)
}

func taskForm(m mapping, kind Kind) Form {
	if kind == Each {
		return formOf(m, func(key string) bool { return slices.Contains(outerKeys, key) })
	}
	return formOf(m, func(key string) bool { return !slices.Contains(bodyKeys, key) })
}

func appendNode(written []byte, n *yaml.Node, withoutBody bool) []byte {
	n = resolve(n)
	var parts [][]byte
	for i := 0; i < len(n.Content); i++ {
		part := appendNode(nil, n.Content[i], false)
		if n.Kind == yaml.MappingNode {
			i++
			if withoutBody && slices.Contains(bodyKeys, n.Content[i-1].Value) {
				continue
			}
			part = appendNode(part, n.Content[i], false)
		}
		parts = append(parts, part)
	}
	if n.Kind == yaml.MappingNode {
		slices.SortFunc(parts, bytes.Compare)
	}
	return fmt.Appendf(written, "%s%q(%s)", n.ShortTag(), n.Value, bytes.Join(parts, nil))
}

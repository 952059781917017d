package jsondata

import (
	"strings"
	"testing"
)

func TestADocumentMayBeNestedExactlyToTheLimit(t *testing.T) {
	for depth, valid := range map[int]bool{maxDocumentDepth: true, maxDocumentDepth + 1: false} {
		_, err := Compact([]byte(strings.Repeat("[", depth) + "1" + strings.Repeat("]", depth)))
		if (err == nil) != valid {
			t.Errorf("depth %d: %v", depth, err)
		}
	}
}

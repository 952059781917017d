package machine

import "github.com/tidwall/btree"

// A Tree is a sorted set that is not safe for concurrent use.
//
// It is an interface only to save compile time. Go compiles a generic type again in every package that can reach it
// through a field, and for the B-tree that took more than a second in each of forty packages.
type Tree[T any] interface {
	Get(key T) (T, bool)
	Min() (T, bool)
	Len() int
	Ascend(from T, yield func(T) bool)
	Scan(yield func(T) bool)

	Set(item T) (replaced T, ok bool)
	// Load is a faster Set for items that come in order.
	Load(item T) (replaced T, ok bool)
	Delete(key T) (T, bool)
	PopMin() (T, bool)
	// Copy takes constant time, since the two trees share their nodes until one changes.
	Copy() Tree[T]
}

// NewTree returns an empty tree.
func NewTree[T any](less func(a, b T) bool) Tree[T] {
	return tree[T]{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

type tree[T any] struct{ *btree.BTreeG[T] }

func (t tree[T]) Copy() Tree[T] { return tree[T]{t.BTreeG.Copy()} }

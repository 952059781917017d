package diskcache

import (
	"encoding/binary"

	"go.etcd.io/bbolt"
)

// bbolt trusts the links and lengths in its pages. A wrong one can make it loop or allocate without end, which no recover
// stops, and its own Check has the same weakness. So the store checks them itself. These are the facts of bbolt's format 2.
const (
	headerBytes, elementBytes          = 16, 16
	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	metaFreelist, metaTransaction      = 48, 64 // offsets in each of the first two pages
)

// checksPerSave is about how many pages are checked for each save. A larger file is checked less often.
const checksPerSave = 2048

// checkIfDue is called between transactions that write. After it has found damage, the store refuses every call.
func (s *store) checkIfDue() error {
	s.checkDebt -= checksPerSave
	if s.checkDebt > 0 {
		return nil
	}
	s.checkDebt = 0
	c := checker{store: s, seen: map[uint64]bool{}}
	err := s.view(func(tx *bbolt.Tx) error {
		c.pageSize = uint64(s.db.Info().PageSize)
		c.pages = uint64(tx.Size()) / c.pageSize
		// An earlier transaction means that the last meta page is lost, and that the free pages in memory are another tree's.
		if tx.ID() < s.written || !c.freelist(uint64(tx.ID())) || !c.tree(uint64(tx.Cursor().Bucket().Root())) {
			return errCrashed
		}
		return nil
	})
	if err != nil {
		s.crash()
		return errCrashed
	}
	return nil
}

// A checker reads the file without the map, so that the pages do not become resident.
type checker struct {
	*store
	pageSize, pages uint64
	seen            map[uint64]bool
}

var native = binary.NativeEndian

// read returns bytes of a page, or nil.
func (c *checker) read(page, offset, size uint64) []byte {
	data := make([]byte, size)
	if _, err := c.file.ReadAt(data, int64(page*c.pageSize+offset)); err != nil {
		return nil
	}
	return data
}

// claim reports false for a page that is outside the file, or has another use already.
func (c *checker) claim(page uint64) bool {
	fresh := page >= 2 && page < c.pages && !c.seen[page]
	c.seen[page] = true
	return fresh
}

// header claims a page with its overflow. It returns the kind, the number of elements and the size, or zeros.
func (c *checker) header(page uint64) (kind uint16, count, size uint64) {
	c.checkDebt++
	h := c.read(page, 0, headerBytes)
	if h == nil || native.Uint64(h) != page {
		return 0, 0, 0
	}
	pages := 1 + uint64(native.Uint32(h[12:]))
	for i := range pages {
		if !c.claim(page + i) {
			return 0, 0, 0
		}
	}
	return native.Uint16(h[8:]), uint64(native.Uint16(h[10:])), pages * c.pageSize
}

// freelist claims the free pages, so that the tree cannot have one.
func (c *checker) freelist(transaction uint64) bool {
	meta := c.read(transaction%2, 0, metaTransaction+8)
	if meta == nil || native.Uint64(meta[metaTransaction:]) != transaction {
		return false
	}
	page := native.Uint64(meta[metaFreelist:])
	kind, count, size := c.header(page)
	if kind != freelistPage {
		return false
	}
	ids := c.read(page, headerBytes, size-headerBytes)
	if count == 0xffff && ids != nil { // the true count comes first
		count, ids = native.Uint64(ids), ids[8:]
	}
	for i := range count {
		if i >= uint64(len(ids)/8) || !c.claim(native.Uint64(ids[8*i:])) {
			return false
		}
	}
	return true
}

func (c *checker) tree(page uint64) bool {
	kind, count, size := c.header(page)
	return c.elements(page, 0, size, kind, count)
}

// elements checks a node that lies between two offsets of a page, and all below it.
func (c *checker) elements(page, start, end uint64, kind uint16, count uint64) bool {
	elements := c.read(page, start+headerBytes, count*elementBytes)
	if elements == nil || kind != leafPage && (kind != branchPage || count == 0) {
		return false
	}
	for i := range count {
		e, at := elements[i*elementBytes:], start+headerBytes+i*elementBytes
		field := func(n int) uint64 { return uint64(native.Uint32(e[4*n:])) }
		if kind == branchPage {
			if at+field(0)+field(1) > end || !c.tree(native.Uint64(e[8:])) {
				return false
			}
			continue
		}
		isBucket, value := field(0) != 0, at+field(1)+field(2)
		if value+field(3) > end || isBucket && !c.bucket(page, value, value+field(3)) {
			return false
		}
	}
	return true
}

// bucket checks a value that names a bucket's root page. If that is 0, the bucket's only leaf follows.
func (c *checker) bucket(page, start, end uint64) bool {
	value := c.read(page, start, 2*headerBytes)
	if value == nil {
		return false
	} else if root := native.Uint64(value); root != 0 {
		return c.tree(root)
	}
	leaf := value[headerBytes:]
	kind, count := native.Uint16(leaf[8:]), uint64(native.Uint16(leaf[10:]))
	return kind == leafPage && c.elements(page, start+headerBytes, end, kind, count)
}

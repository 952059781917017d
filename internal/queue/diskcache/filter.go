package diskcache

const (
	// filterBits is a filter's size for each key. With filterProbes, about one in 400 absent keys passes.
	filterBits, filterProbes = 14, 6
	// lineBytes is the part of a filter that has all of one key's bits, so that a test costs one miss of the processor's cache.
	lineBytes = 64
)

// A filter is a blocked Bloom filter of hashes.
type filter []byte

func newFilter(keys int) filter { return make(filter, (keys*filterBits/8/lineBytes+1)*lineBytes) }

// line returns the part of the filter for a hash, and a number from which each nine bits choose one bit there.
func (f filter) line(hash uint64) ([]byte, uint64) {
	start := (hash >> 32) * uint64(len(f)/lineBytes) >> 32 * lineBytes
	return f[start : start+lineBytes], hash * 0x9e3779b97f4a7c15 >> 10
}

func (f filter) add(hash uint64) {
	line, bits := f.line(hash)
	for range filterProbes {
		line[bits>>3%lineBytes] |= 1 << (bits % 8)
		bits >>= 9
	}
}

func (f filter) mayHave(hash uint64) bool {
	line, bits := f.line(hash)
	for range filterProbes {
		if line[bits>>3%lineBytes]&(1<<(bits%8)) == 0 {
			return false
		}
		bits >>= 9
	}
	return true
}

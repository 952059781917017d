package smime

import (
	"bytes"
	"crypto/x509"
	"errors"
	"math/big"
)

// Peers send BER, with indefinite lengths and content in chunks. The library would read that without any limit, so it is
// read here first, and the library gets DER.
const (
	maxDepth = 32
	// A structure may have baseNodes values, and one more for each bytesPerNode of its size. Real chunks have 1,000 bytes.
	baseNodes, bytesPerNode = 4096, 256
)

const (
	tagInteger  = 0x02
	tagOctets   = 0x04
	tagOID      = 0x06
	tagSequence = 0x30
	tagSet      = 0x31
	tagContext  = 0x80
	constructed = 0x20
)

var errBER = errors.New("it is not CMS in BER or DER, or it is cut off")

// A node is one ASN.1 value. It has content or children.
type node struct {
	tag      byte
	content  []byte
	children []node
}

type berReader struct{ nodes int }

func parseBER(data []byte) (node, error) {
	r := berReader{baseNodes + len(data)/bytesPerNode}
	n, _, err := r.read(data, 0) // some peers add a line end
	return n, err
}

func (r *berReader) read(data []byte, depth int) (n node, rest []byte, err error) {
	r.nodes--
	if depth > maxDepth || r.nodes < 0 {
		return n, nil, errors.New("its ASN.1 is nested too deeply, or has too many values")
	}
	const longTag, indefinite = 0x1F, 0x80
	if len(data) < 2 || data[0]&longTag == longTag {
		return n, nil, errBER
	}
	n.tag = data[0]
	if data[1] == indefinite && n.tag&constructed != 0 {
		for rest = data[2:]; !bytes.HasPrefix(rest, []byte{0, 0}); {
			if rest, err = r.readChild(&n, rest, depth); err != nil {
				return n, nil, err
			}
		}
		return n, rest[2:], nil
	}
	content, rest, err := cutContent(data[1:])
	if n.tag&constructed == 0 {
		n.content = content
	}
	for n.content == nil && len(content) > 0 && err == nil {
		content, err = r.readChild(&n, content, depth)
	}
	return n, rest, err
}

func (r *berReader) readChild(parent *node, data []byte, depth int) ([]byte, error) {
	child, rest, err := r.read(data, depth+1)
	parent.children = append(parent.children, child)
	return rest, err
}

// cutContent reads a definite length.
func cutContent(data []byte) (content, rest []byte, _ error) {
	length, data := uint64(data[0]), data[1:]
	if digits := length - 0x80; length >= 0x80 {
		if digits == 0 || digits > 4 || digits > uint64(len(data)) {
			return nil, nil, errBER
		}
		length = 0
		for _, b := range data[:digits] {
			length = length<<8 | uint64(b)
		}
		data = data[digits:]
	}
	if length > uint64(len(data)) {
		return nil, nil, errBER
	}
	return data[:length], data[length:], nil
}

// at returns a descendant by the index at each level, where -1 is the last. If there is none, it is a zero node.
func (n *node) at(path ...int) *node {
	for _, i := range path {
		if i < 0 {
			i += len(n.children)
		}
		if i < 0 || i >= len(n.children) {
			return new(node)
		}
		n = &n.children[i]
	}
	return n
}

// oid returns the value in dotted form, or "" if it is no object identifier.
func (n *node) oid() string {
	var oid x509.OID
	if n.tag != tagOID || len(n.content) > 32 || oid.UnmarshalBinary(n.content) != nil {
		return ""
	}
	return oid.String()
}

// chunks returns the pieces of a string of bytes.
func (n *node) chunks(all [][]byte) [][]byte {
	for i := range n.children {
		all = n.children[i].chunks(all)
	}
	return append(all, n.content)
}

// flatten makes a string in chunks be encoded as one.
func (n *node) flatten() { n.tag &^= constructed }

// pieces appends the node's DER in pieces, so that content is copied only once, and returns its size.
func (n *node) pieces(all [][]byte) (_ [][]byte, size int) {
	head := len(all)
	all = append(all, nil)
	if n.tag&constructed == 0 {
		all = n.chunks(all)
		for _, chunk := range all[head:] {
			size += len(chunk)
		}
	} else {
		for i := range n.children {
			var more int
			all, more = n.children[i].pieces(all)
			size += more
		}
	}
	all[head] = []byte{n.tag, byte(size)}
	if size >= 0x80 {
		digits := big.NewInt(int64(size)).Bytes()
		all[head] = append([]byte{n.tag, 0x80 | byte(len(digits))}, digits...)
	}
	return all, size + len(all[head])
}

func (n *node) der() []byte {
	pieces, _ := n.pieces(nil)
	return join(pieces...)
}

func sequence(children ...node) node { return node{tag: tagSequence, children: children} }

func explicit(child node) node { return node{tag: tagContext | constructed, children: []node{child}} }

func oidNode(dotted string) node {
	oid, _ := x509.ParseOID(dotted) // only constants are given
	content, _ := oid.MarshalBinary()
	return node{tag: tagOID, content: content}
}

package smime

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"fmt"
	"io"
	"math/big"
	"net"

	"github.com/synservice/synservice/internal/base/memory"
)

const (
	oidData       = "1.2.840.113549.1.7.1"
	oidSigned     = "1.2.840.113549.1.7.2"
	oidEnveloped  = "1.2.840.113549.1.7.3"
	oidCompressed = "1.2.840.113549.1.9.16.1.9"
	oidZlib       = "1.2.840.113549.1.9.16.3.8"
)

// unsupported names what peers use and the library cannot read, or what is too weak.
var unsupported = map[string]string{
	oidSigned: "a signature that encloses its content", "1.2.840.113549.1.9.16.1.23": "AES-GCM",
	"2.16.840.1.101.3.4.1.6": "AES-GCM", "2.16.840.1.101.3.4.1.26": "AES-GCM", "2.16.840.1.101.3.4.1.46": "AES-GCM",
	"2.16.840.1.101.3.4.1.22": "AES-192", "1.2.840.113549.3.2": "RC2", "1.3.14.3.2.7": "DES",
	"1.2.840.113549.1.1.10": "RSA-PSS", "1.2.840.113549.2.5": "MD5", "2.16.840.1.101.3.4.2.4": "SHA-224",
}

// An UnsupportedError names an algorithm or a form that cannot be read. It follows from no secret.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) + " is not supported" }

func checkSupported(oids ...string) error {
	for _, oid := range oids {
		if name := unsupported[oid]; name != "" {
			return UnsupportedError(name)
		}
	}
	return nil
}

const errKeyIdentifier = UnsupportedError("a key identifier in place of a certificate's issuer and serial number")

// A Wrapper is an entity that is encrypted or compressed.
type Wrapper struct{ root node }

// IsWrapper reports whether the entity has the media type of a [Wrapper].
func (e Entity) IsWrapper() bool { return e.Type() == "application/pkcs7-mime" }

// Wrapper reads the entity. It goes by the content, since peers leave out smime-type.
func (e Entity) Wrapper() (*Wrapper, error) {
	root, err := e.cms()
	if err != nil {
		return nil, err
	}
	if kind := root.at(0).oid(); kind != oidEnveloped && kind != oidCompressed {
		return nil, cmp.Or(checkSupported(kind), errBER)
	}
	return &Wrapper{root}, nil
}

// cms does not trust the transfer encoding, which peers both omit and state wrongly. In base64, CMS starts with "M",
// and in quoted-printable with "0=".
func (e Entity) cms() (node, error) {
	data := e.Body
	if bytes.HasPrefix(data, []byte("0=")) {
		data, _ = e.Content() // what is damaged is no CMS
	}
	if !bytes.HasPrefix(data, []byte{tagSequence}) {
		var err error
		if data, err = base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(data)); err != nil {
			return node{}, errBER
		}
	}
	return parseBER(data)
}

// Encrypted reports whether it is to be decrypted. Otherwise it is to be inflated.
func (w *Wrapper) Encrypted() bool { return w.root.at(0).oid() == oidEnveloped }

func wrapped(kind, name string, der []byte) Entity {
	mediaType := fmt.Sprintf("application/pkcs7-mime; smime-type=%s; name=%s", kind, name)
	return Entity{Header: Header("Content-Type", mediaType, "Content-Transfer-Encoding", "binary",
		"Content-Disposition", "attachment; filename="+name), Body: der}
}

// names reports whether an IssuerAndSerialNumber is that of a certificate.
func names(id *node, c *x509.Certificate) bool {
	serial, err := serialOf(id)
	return err == nil && serial.Cmp(c.SerialNumber) == 0 && bytes.Equal(id.at(0).der(), c.RawIssuer)
}

func serialOf(id *node) (serial *big.Int, err error) {
	_, err = asn1.Unmarshal(id.at(1).der(), &serial)
	return serial, err
}

func describeName(id *node) string {
	var issuer pkix.RDNSequence
	_, _ = asn1.Unmarshal(id.at(0).der(), &issuer) // an unreadable one stays empty
	return fmt.Sprintf("issuer %.100q, serial number %.40X", issuer.String(), bytes.TrimLeft(id.at(1).content, "\x00"))
}

// Compress compresses an entity, as RFC 3274 says.
func Compress(e Entity) Entity {
	var packed bytes.Buffer
	z := zlib.NewWriter(&packed)
	_, _ = io.WriteString(z, e.Header) // a buffer does not fail
	_, _ = z.Write(e.Body)
	_ = z.Close()
	content := sequence(oidNode(oidData), explicit(node{tag: tagOctets, content: packed.Bytes()}))
	root := sequence(oidNode(oidCompressed),
		explicit(sequence(node{tag: tagInteger, content: []byte{0}}, sequence(oidNode(oidZlib)), content)))
	return wrapped("compressed-data", "smime.p7z", root.der())
}

// Inflate measures the content first, and resizes the lease in ctx for a large one.
func (w *Wrapper) Inflate(ctx context.Context, limit int64) (Entity, error) {
	compressed := w.root.at(1, 0)
	if compressed.at(1, 0).oid() != oidZlib {
		return Entity{}, UnsupportedError("compression other than zlib")
	}
	inflate := func(to io.Writer) (int64, error) {
		chunks := net.Buffers(compressed.at(2, 1).chunks(nil))
		z, err := zlib.NewReader(&chunks)
		if err != nil {
			return 0, err
		}
		return io.Copy(to, io.LimitReader(z, limit+1))
	}
	size, err := inflate(io.Discard)
	switch {
	case err != nil:
		return Entity{}, fmt.Errorf("it cannot be inflated: %w", err)
	case size > limit:
		return Entity{}, fmt.Errorf("it inflates to more than %d MiB", limit>>20)
	case size > memory.SmallBytes:
		if err := memory.LeaseOf(ctx).Resize(ctx, size); err != nil {
			return Entity{}, err
		}
	}
	plain := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	if _, err := inflate(plain); err != nil {
		return Entity{}, err
	}
	return Parse(plain.Bytes())
}

package smime

import (
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/smallstep/pkcs7"
)

// A Cipher encrypts content. The empty one means none.
type Cipher string

// The ciphers that can be written. 3DES can be read too.
const (
	AES128 Cipher = "aes-128-cbc"
	AES256 Cipher = "aes-256-cbc"
)

// A ContentKey decrypts one message, and no other. Where a signature covers encrypted bytes, it shows what was signed.
type ContentKey []byte

// encrypting guards the library's choice of cipher, which is a global variable.
var encrypting sync.Mutex

func encrypt(e Entity, cipher Cipher, to ...*x509.Certificate) ([]byte, error) {
	encrypting.Lock()
	defer encrypting.Unlock()
	pkcs7.ContentEncryptionAlgorithm = pkcs7.EncryptionAlgorithmAES256CBC
	if cipher == AES128 {
		pkcs7.ContentEncryptionAlgorithm = pkcs7.EncryptionAlgorithmAES128CBC
	}
	return pkcs7.Encrypt(e.Bytes(), to)
}

// Encrypt encrypts an entity for the holder of a certificate.
func Encrypt(e Entity, to *x509.Certificate, cipher Cipher) (Entity, error) {
	der, err := encrypt(e, cipher, to)
	return wrapped("enveloped-data", "smime.p7m", der), err
}

// EncryptWithKey is Encrypt, and also returns the content key. The library does not show that, so the entity is encrypted
// for a key of our own too. That recipient is removed again, since some gateways look only at the first.
func EncryptWithKey(e Entity, to *x509.Certificate, cipher Cipher, own Key) (Entity, ContentKey, error) {
	der, err := encrypt(e, cipher, to, own.Certificate)
	if err != nil {
		return Entity{}, nil, err
	}
	root, err := parseBER(der)
	if err != nil {
		return Entity{}, nil, err
	}
	recipients := root.at(1, 0, 1)
	i := slices.IndexFunc(recipients.children, func(recipient node) bool { return names(recipient.at(1), own.Certificate) })
	key, err := own.Private.Decrypt(nil, recipients.at(i, 3).content, nil)
	recipients.children = slices.Delete(recipients.children, i, i+1)
	return wrapped("enveloped-data", "smime.p7m", root.der()), key, err
}

// Decrypt uses whichever key the message names. Tell its sender no error other than an [UnsupportedError].
// It empties the wrapper, so that its memory is free meanwhile.
func (w *Wrapper) Decrypt(keys []Key) (Entity, ContentKey, error) {
	recipients, err := w.recipients()
	if err != nil {
		return Entity{}, nil, err
	}
	i := slices.IndexFunc(keys, func(key Key) bool {
		return slices.ContainsFunc(recipients.children, func(r node) bool { return names(r.at(1), key.Certificate) })
	})
	if i < 0 {
		return Entity{}, nil, fmt.Errorf("it is encrypted for a certificate that is not ours (%s)",
			describeName(recipients.at(0, 1)))
	}
	d := &keyDecrypter{private: keys[i].Private}
	e, err := w.open(keys[i].Certificate, d)
	return e, d.key, err
}

// Reopen is Decrypt with the content key.
func (w *Wrapper) Reopen(key ContentKey) (Entity, error) {
	recipients, err := w.recipients()
	if err != nil {
		return Entity{}, err
	}
	id := recipients.at(0, 1)
	serial, err := serialOf(id)
	if err != nil {
		return Entity{}, errBER
	}
	return w.open(&x509.Certificate{RawIssuer: id.at(0).der(), SerialNumber: serial}, &keyDecrypter{key: key})
}

// recipients also leaves out what the library cannot read past.
func (w *Wrapper) recipients() (*node, error) {
	enveloped := w.root.at(1, 0)
	enveloped.children = slices.DeleteFunc(enveloped.children, func(n node) bool { return n.tag&tagContext != 0 })
	if err := checkSupported(enveloped.at(2, 1, 0).oid()); err != nil {
		return nil, err
	} else if enveloped.at(1, 0, 1).tag == tagContext {
		return nil, errKeyIdentifier
	}
	return enveloped.at(1), nil
}

func (w *Wrapper) open(recipient *x509.Certificate, d *keyDecrypter) (Entity, error) {
	enveloped := w.root.at(1, 0)
	enveloped.at(2, 2).flatten()
	der := w.root.der()
	*enveloped, w.root = node{}, node{}
	message, err := pkcs7.Parse(der)
	if err != nil {
		return Entity{}, errBER
	}
	plain, err := message.Decrypt(recipient, d)
	if err != nil {
		return Entity{}, err
	}
	return Parse(plain)
}

// A keyDecrypter gives the library a content key: one that it has, or else the one that it decrypts and remembers.
type keyDecrypter struct {
	private *rsa.PrivateKey
	key     ContentKey
}

func (*keyDecrypter) Public() crypto.PublicKey { return nil }

func (d *keyDecrypter) Decrypt(random io.Reader, encrypted []byte, options crypto.DecrypterOpts) (_ []byte, err error) {
	if d.private != nil {
		d.key, err = d.private.Decrypt(random, encrypted, options)
	}
	return d.key, err
}

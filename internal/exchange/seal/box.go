package seal

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"

	"github.com/synservice/synservice/agreement"
)

// Sealed bytes are two age files, after the length of the first in two bytes. The first is encrypted to both parties' keys,
// and holds their names and a random passphrase. The second is the document, encrypted with that passphrase.
//
// A process keeps one passphrase for each counterpart, since X25519 for each document would cost more than all the rest of
// its conversation. The names keep a third party from passing off sealed bytes as its own, and reading the response.
const (
	// workFactor is scrypt's least. A passphrase of 128 random bits needs no stretching.
	workFactor = 1
	// maxWrappedBytes has room for a few keys, so that no sender can make its recipient try thousands.
	maxWrappedBytes = 1024
)

var (
	// ErrNoKey means that the keyring has none of the keys for which something is sealed.
	ErrNoKey = errors.New("it is sealed for a key that this program does not have")
	// ErrInvalid means that sealed bytes are damaged, or belong to other parties.
	ErrInvalid = errors.New("the sealed bytes are not valid")
)

// A Pair is the two keys for which a party seals what it exchanges with a counterpart.
type Pair struct {
	With        agreement.Party
	Own, Theirs Key
}

// A session is a passphrase, with the start of all bytes that are sealed with it.
type session struct {
	prefix    []byte
	recipient *age.ScryptRecipient
}

// A wrappedKey is the first of the two files, as it has come from a counterpart's conversation.
type wrappedKey struct {
	with agreement.Party
	file string
}

func (s *Sealer) names(with agreement.Party) string {
	return fmt.Sprintf("%s %s ", min(s.own.Party, with), max(s.own.Party, with))
}

func encrypt(prefix, plain []byte, to ...age.Recipient) ([]byte, error) {
	const header, tagShare = 512, 4096 // each 64 KiB have a tag of 16 bytes
	out := bytes.NewBuffer(append(make([]byte, 0, len(prefix)+header+len(plain)+len(plain)/tagShare), prefix...))
	w, err := age.Encrypt(out, to...)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func (s *Sealer) session(p Pair) (session, error) {
	if known, ok := s.sessions.Get(p); ok {
		return known, nil
	}
	passphrase := rand.Text()
	theirs, theirsErr := age.ParseX25519Recipient(string(p.Theirs))
	own, ownErr := age.ParseX25519Recipient(string(p.Own))
	recipient, err := age.NewScryptRecipient(passphrase)
	if err := errors.Join(theirsErr, ownErr, err); err != nil {
		return session{}, fmt.Errorf("a key for %s in %s is damaged: %w", p.With, s.Keyring, err)
	}
	recipient.SetWorkFactor(workFactor)
	wrapped, err := encrypt(nil, []byte(s.names(p.With)+passphrase), theirs, own)
	if err != nil {
		return session{}, err
	}
	made := session{append(binary.BigEndian.AppendUint16(nil, uint16(len(wrapped))), wrapped...), recipient}
	s.sessions.Add(p, made)
	return made, nil
}

// Seal encrypts a text. Each call gives other bytes.
func (s *Sealer) Seal(p Pair, plain []byte) ([]byte, error) {
	session, err := s.session(p)
	if err != nil {
		return nil, err
	}
	return encrypt(session.prefix, plain, session.recipient)
}

func (s *Sealer) unwrap(w wrappedKey) (*age.ScryptIdentity, error) {
	if known, ok := s.passphrases.Get(w); ok {
		return known, nil
	}
	identities, _, err := s.identities()
	if err != nil {
		return nil, err
	}
	r, err := age.Decrypt(strings.NewReader(w.file), identities...)
	if len(identities) == 0 || errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, fmt.Errorf("%w: pass the folder that has it with --seal-keys", ErrNoKey)
	} else if err != nil {
		return nil, ErrInvalid
	}
	content, readErr := io.ReadAll(r)
	passphrase, ours := strings.CutPrefix(string(content), s.names(w.with))
	identity, err := age.NewScryptIdentity(passphrase)
	if readErr != nil || err != nil || !ours {
		return nil, ErrInvalid
	}
	identity.SetMaxWorkFactor(workFactor)
	s.passphrases.Add(w, identity)
	return identity, nil
}

// Open decrypts what this party or a counterpart has sealed for the two of them. It overwrites sealed, so that a large
// document is in memory only once.
func (s *Sealer) Open(with agreement.Party, sealed []byte) ([]byte, error) {
	if len(sealed) < 2 {
		return nil, ErrInvalid
	}
	length, rest := int(binary.BigEndian.Uint16(sealed)), sealed[2:]
	if length > min(len(rest), maxWrappedBytes) {
		return nil, ErrInvalid
	}
	identity, err := s.unwrap(wrappedKey{with, string(rest[:length])})
	if err != nil {
		return nil, err
	}
	r, err := age.Decrypt(bytes.NewReader(rest[length:]), identity)
	for n := 0; err == nil; { // the text is shorter than what has been read for it, so it overwrites nothing unread
		var read int
		read, err = r.Read(sealed[n:])
		if n += read; err == io.EOF { //nolint:errorlint // a wrapped EOF means that the file is cut short
			return sealed[:n], nil
		}
	}
	return nil, ErrInvalid
}

// Package seal encrypts documents for the two parties of a conversation, with age, and keeps a party's keys for that.
package seal

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/gofrs/flock"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/text"
)

// A Key is the public half of a party's sealing key: an age recipient.
type Key string

// Fingerprint is written as those of the signing keys are, with one group more: 100 bits are too many to match with
// another key.
func (k Key) Fingerprint() string {
	sum := sha256.Sum256([]byte(k))
	s := base32.StdEncoding.EncodeToString(sum[:])
	return strings.Join([]string{s[:4], s[4:8], s[8:12], s[12:16], s[16:20]}, "-")
}

// HasFingerprint ignores letter case, and how a person has grouped the digits.
func (k Key) HasFingerprint(written string) bool {
	digits := strings.NewReplacer("-", "", " ", "", ":", "")
	return strings.EqualFold(digits.Replace(written), digits.Replace(k.Fingerprint()))
}

// A Keyring is the folder with a party's own identities, and with the keys that it has pinned. Each of its files has one
// key a line, and the last is the current one. Several processes can share it. The empty Keyring has no keys.
type Keyring string

const identitiesFile = "identities.txt"

func pinFile(party agreement.Party) string { return string(party) + ".pin" }

func (r Keyring) read(name string) (lines []string, _ error) {
	if r == "" {
		return nil, nil
	}
	data, err := os.ReadFile(filepath.Join(string(r), name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	source, decodeErr := text.Decode(data)
	for line := range strings.Lines(source) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			lines = append(lines, line)
		}
	}
	return lines, cmp.Or(err, decodeErr)
}

// add makes a key the current one of a file. With onlyFirst it leaves a file alone that has a key.
func (r Keyring) add(name, key string, onlyFirst bool) (err error) {
	if r == "" {
		return errors.New("there is no folder for sealing keys: pass --creds or --seal-keys, or set Config.SealKeys")
	}
	lock := flock.New(filepath.Join(string(r), "lock"))
	if err = files.MkdirAll(string(r), 0o700); err == nil {
		err = lock.Lock()
	}
	if err != nil {
		return fmt.Errorf("the sealing keys cannot be written (%w): name another folder with --seal-keys", err)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	lines, err := r.read(name)
	if err != nil || onlyFirst && len(lines) > 0 {
		return err
	}
	lines = append(slices.DeleteFunc(lines, func(line string) bool { return line == key }), key)
	return files.WriteSecret(filepath.Join(string(r), name), []byte(strings.Join(lines, "\n")+"\n"))
}

// identities returns the party's own, the current one first, with their public halves.
func (r Keyring) identities() (identities []age.Identity, keys []Key, _ error) {
	lines, err := r.read(identitiesFile)
	for _, line := range slices.Backward(lines) {
		identity, err := age.ParseX25519Identity(line)
		if err != nil { // the error could quote a secret
			return nil, nil, fmt.Errorf("%s has a line that is no age identity: restore the file from your backup",
				filepath.Join(string(r), identitiesFile))
		}
		identities, keys = append(identities, identity), append(keys, Key(identity.Recipient().String()))
	}
	return identities, keys, err
}

// Own returns the party's keys, the current one first.
func (r Keyring) Own() ([]Key, error) {
	_, keys, err := r.identities()
	return keys, err
}

func (r Keyring) generate(onlyFirst bool) ([]Key, error) {
	identity, err := age.GenerateX25519Identity()
	if err == nil {
		err = r.add(identitiesFile, identity.String(), onlyFirst)
	}
	if err != nil {
		return nil, err
	}
	return r.Own()
}

// Pinned returns the keys that have been pinned for a counterpart, the current one first.
func (r Keyring) Pinned(party agreement.Party) (keys []Key, _ error) {
	lines, err := r.read(pinFile(party))
	for _, line := range slices.Backward(lines) {
		keys = append(keys, Key(line))
	}
	return keys, err
}

func (r Keyring) pin(party agreement.Party, key Key, onlyFirst bool) error {
	if _, err := age.ParseX25519Recipient(string(key)); err != nil {
		return refusef(`the sealing key of %s is not valid: ask it to run "partner seal new"`, party)
	}
	return r.add(pinFile(party), string(key), onlyFirst)
}

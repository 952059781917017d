package wfxml

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/web"
)

// maxPasswordBytes is as much as bcrypt reads.
const maxPasswordBytes = 72

// HashPassword returns what the configuration stores in place of a password.
func HashPassword(password string) (string, error) {
	if password == "" || strings.ContainsFunc(password, unicode.IsControl) {
		return "", errors.New("give a password, on one line")
	} else if len(password) > maxPasswordBytes {
		return "", fmt.Errorf("a password has at most %d bytes: choose a shorter one", maxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// passwords verifies users. bcrypt is slow on purpose, so a password that has passed is remembered, in memory only.
type passwords struct {
	users    map[string]string
	verified sync.Map // has a key of type login for each user at most
	// hashing lets guesses take one core at most. Users who have logged in before do not wait for it.
	hashing *semaphore.Weighted
}

type login struct {
	user     string
	password [sha256.Size]byte
}

func newPasswords(users map[string]string) *passwords {
	return &passwords{users: users, hashing: semaphore.NewWeighted(1)}
}

func (p *passwords) verify(ctx context.Context, user, password string) bool {
	stored := p.users[user]
	if !policy.IsPasswordHash(stored) {
		return web.SameSecret(password, stored)
	}
	attempt := login{user, sha256.Sum256([]byte(password))}
	if p.remembers(attempt) {
		return true
	}
	if len(password) > maxPasswordBytes || p.hashing.Acquire(ctx, 1) != nil {
		return false
	}
	defer p.hashing.Release(1)
	// A request with the same password may have been ahead in the queue.
	if !p.remembers(attempt) && bcrypt.CompareHashAndPassword([]byte(stored), []byte(password)) != nil {
		return false
	}
	p.verified.Store(attempt, struct{}{})
	return true
}

func (p *passwords) remembers(attempt login) bool {
	_, found := p.verified.Load(attempt)
	return found
}

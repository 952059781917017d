package seal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"filippo.io/age"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

const (
	// checkEvery is how long a running program may go on with a key that has changed at the hub.
	checkEvery = 10 * time.Second
	// cached bounds the counterparts and the passphrases that are kept in memory.
	cached = 4096
)

// ErrCannotSeal matches the errors of a party for which nothing can be sealed at all, so that waiting would not help.
var ErrCannotSeal = errors.New("it cannot take part in sealed conversations")

// A ChangedError means that a counterpart's key is not the pinned one.
type ChangedError struct {
	*agreement.Refusal
	Offered Key
}

func (e *ChangedError) Unwrap() error { return e.Refusal }

type cannotSeal struct{ error }

func (e cannotSeal) Unwrap() error      { return e.error }
func (cannotSeal) Is(target error) bool { return target == ErrCannotSeal }

func refusef(format string, args ...any) *agreement.Refusal {
	return &agreement.Refusal{Code: agreement.CodeForbidden, Message: fmt.Sprintf(format, args...)}
}

// Unpublished is the error for a party that has no key.
func Unpublished(party agreement.Party) error {
	return refusef(`%s has published no sealing key: it must run "partner serve" once, `+
		`in a release after 0.1.0, and with a folder for its keys that it can write to`, party)
}

// A Sealer seals and opens for one party. It publishes the party's key through the hub, and pins those of counterparts.
// It is safe for concurrent use.
type Sealer struct {
	Keyring
	own         endpoint.Endpoint
	sessions    *lru.Cache[Pair, session]
	passphrases *lru.Cache[wrappedKey, *age.ScryptIdentity]
	checks      *lru.Cache[agreement.Party, *check]
}

// A check is the last one of a party's key that has passed.
type check struct {
	sync.Mutex
	key Key
	at  time.Time
}

// New returns a party's sealer. It reads and writes nothing yet.
func New(own endpoint.Endpoint, keyring Keyring) *Sealer {
	s := &Sealer{Keyring: keyring, own: own}
	s.sessions, _ = lru.New[Pair, session](cached) // these fail only for a size below 1
	s.passphrases, _ = lru.New[wrappedKey, *age.ScryptIdentity](cached)
	s.checks, _ = lru.New[agreement.Party, *check](cached)
	return s
}

// checked returns a party's key. It calls find unless that has lately given one, which is the expected one if there is any.
func (s *Sealer) checked(party agreement.Party, expected Key, find func() (Key, error)) (_ Key, err error) {
	c, known := s.checks.Get(party)
	if !known {
		c = new(check)
		s.checks.Add(party, c)
	}
	c.Lock()
	defer c.Unlock()
	if c.key == "" || time.Since(c.at) > checkEvery || expected != "" && expected != c.key {
		c.key, err = find()
		c.at = time.Now()
	}
	return c.key, err
}

// ask tries only once if the caller can do without an answer.
func (s *Sealer) ask(ctx context.Context, request payload.SealKeyRequest, needed bool) (Key, error) {
	ask := rpc.SealKey.Ask
	if needed {
		ask = rpc.SealKey.AskWithRetry
	}
	answer, err := ask(ctx, s.own.Store.JS.Conn(), s.own.Namespace.Query(string(s.own.Party), string(rpc.SealKey)), request)
	switch refused, ok := errors.AsType[*rpc.Error](err); {
	case rpc.IsUnknown(err):
		return "", refusef("the hub is too old for sealed documents: ask its operator to upgrade it")
	case ok && refused.Final:
		return "", &agreement.Refusal{Code: cmp.Or(agreement.Code(refused.Code), agreement.CodeInvalid), Message: refused.Message}
	case answer.Hosted:
		return "", cannotSeal{refusef(`%s is a hosted party, so the hub reads its documents and nothing can be sealed: `+
			`it can run "partner serve" itself, or its counterparts can set "seal: false" for it`, request.Party)}
	case answer.StandIn:
		return "", cannotSeal{refusef("%s is reached through a bridge, which keeps documents readable at the hub: "+
			"send to it without sealing", request.Party)}
	}
	return Key(answer.Key), err
}

// IsRefusal reports whether an error needs a person, and does not come from a hub that is away.
func IsRefusal(err error) bool { return errors.As(err, new(*agreement.Refusal)) }

// Published returns the key that the hub has for a party, or "".
func (s *Sealer) Published(ctx context.Context, party agreement.Party) (Key, error) {
	return s.ask(ctx, payload.SealKeyRequest{Party: string(party)}, true)
}

// Publish returns this party's current key once the hub has it. It makes the first one, and replaces only a key that
// the keyring holds too. So a second machine never takes over from the first.
func (s *Sealer) Publish(ctx context.Context) (Key, error) {
	published, err := s.ask(ctx, payload.SealKeyRequest{Party: string(s.own.Party)}, false)
	if err != nil {
		return "", err
	}
	keys, err := s.Own()
	if err == nil && published == "" && len(keys) == 0 {
		if s.Keyring == "" {
			return "", cannotSeal{refusef("%s has no folder for sealing keys: "+
				"it needs --creds or --seal-keys, or Config.SealKeys", s.own.Party)}
		}
		keys, err = s.generate(true)
	}
	switch {
	case err != nil:
		return "", refusef("%v", err)
	case published != "" && !slices.Contains(keys, published):
		return "", s.lacks(published)
	case published == keys[0]:
		return published, nil
	}
	return s.replace(ctx, published, keys[0])
}

func (s *Sealer) lacks(published Key) error {
	return refusef(`this program lacks the sealing key %s that %s has published: copy the folder of keys from the machine `+
		`that has it; if it is lost, run "partner seal new --lost", or "partner seal publish" if you have done that before`,
		published.Fingerprint(), s.own.Party)
}

func (s *Sealer) replace(ctx context.Context, old, key Key) (Key, error) {
	request := payload.SealKeyRequest{Party: string(s.own.Party), Publish: string(key), Replaces: string(old)}
	switch published, err := s.ask(ctx, request, true); {
	case err != nil:
		return "", err
	case published != key: // another machine came first
		return "", s.lacks(published)
	}
	return key, nil
}

// Renew makes and publishes a new key. Unless the published one is lost, the keyring must hold that.
func (s *Sealer) Renew(ctx context.Context, lost bool) (Key, error) {
	published, askErr := s.Published(ctx, s.own.Party)
	keys, err := s.Own()
	if err := cmp.Or(askErr, err); err != nil {
		return "", err
	}
	if published != "" && !lost && !slices.Contains(keys, published) {
		return "", s.lacks(published)
	}
	if keys, err = s.generate(false); err != nil {
		return "", err
	}
	return s.replace(ctx, published, keys[0])
}

// Republish publishes the keyring's current key in place of any other, such as a lost one that a restore has brought back.
func (s *Sealer) Republish(ctx context.Context) (Key, error) {
	published, askErr := s.Published(ctx, s.own.Party)
	keys, err := s.Own()
	if err := cmp.Or(askErr, err); err != nil {
		return "", err
	} else if len(keys) == 0 {
		return "", refusef(`%s has no key: run "partner seal new"`, s.Keyring)
	}
	return s.replace(ctx, published, keys[0])
}

// ownKey is Publish, and makes do with the keyring while the service is away.
func (s *Sealer) ownKey(ctx context.Context) (Key, error) {
	key, err := s.Publish(ctx)
	if err != nil && !IsRefusal(err) {
		if keys, _ := s.Own(); len(keys) > 0 {
			return keys[0], nil
		}
	}
	return key, err
}

// theirKey returns a counterpart's pinned key, and pins the first. While the hub names none, the claimed one counts.
func (s *Sealer) theirKey(ctx context.Context, party agreement.Party, claimed Key) (Key, error) {
	pinned, err := s.Pinned(party)
	if err != nil {
		return "", err
	}
	published, err := s.ask(ctx, payload.SealKeyRequest{Party: string(party)}, len(pinned) == 0 && claimed == "")
	offered := cmp.Or(published, claimed)
	switch {
	case IsRefusal(err):
		return "", err
	case len(pinned) == 0 && offered == "":
		return "", cmp.Or(err, Unpublished(party))
	case len(pinned) == 0:
		if err := s.pin(party, offered, true); err != nil {
			return "", err
		}
		if pinned, err = s.Pinned(party); err != nil {
			return "", err
		}
	}
	// A hub that was restored may name an earlier key, or none.
	if offered != "" && !slices.Contains(pinned, offered) {
		return "", &ChangedError{refusef(`the sealing key of %s has changed: ask %[1]s for its fingerprint by telephone, `+
			`and run "partner seal accept %[1]s FINGERPRINT"`, party), offered}
	}
	return pinned[0], nil
}

// Check returns the keys for a counterpart, unless one of them is missing or has changed. claimed, unless empty, is the
// key that the counterpart has named in a request. If that is news, the hub is asked at once.
func (s *Sealer) Check(ctx context.Context, with agreement.Party, claimed Key) (p Pair, err error) {
	p.With = with
	if p.Own, err = s.checked(s.own.Party, "", func() (Key, error) { return s.ownKey(ctx) }); err != nil {
		return p, err
	}
	p.Theirs, err = s.checked(with, claimed, func() (Key, error) { return s.theirKey(ctx, with, claimed) })
	return p, err
}

// Known is Check for what belongs to a conversation that has begun. A changed key must not keep that from ending, so the
// keyring's keys count if it has both.
func (s *Sealer) Known(ctx context.Context, with agreement.Party) (Pair, error) {
	p, err := s.Check(ctx, with, "")
	if err == nil {
		return p, nil
	}
	own, _ := s.Own()
	pinned, _ := s.Pinned(with)
	if len(own) == 0 || len(pinned) == 0 {
		return p, err
	}
	return Pair{with, own[0], pinned[0]}, nil
}

// Accept pins the key that the hub has for a counterpart, if it has the fingerprint that a person has been told.
func (s *Sealer) Accept(ctx context.Context, party agreement.Party, fingerprint string) (Key, error) {
	switch key, err := s.Published(ctx, party); {
	case err != nil:
		return "", err
	case key == "":
		return "", Unpublished(party)
	case !key.HasFingerprint(fingerprint):
		return "", refusef("the key that the hub has for %s does not have this fingerprint, so nothing is pinned: "+
			"check the digits with %[1]s, and if they are right, somebody else has published that key", party)
	default:
		return key, s.pin(party, key, false)
	}
}

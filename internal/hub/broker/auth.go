package broker

import (
	"crypto/subtle"
	"encoding/base64"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// admitWait stays below the two seconds for which clients wait to connect.
const admitWait = 1500 * time.Millisecond

// A door admits connections, each to its member's account. Without a registry, everyone gets the hub's.
type door struct {
	server    *server.Server
	token     string // for connections inside the process
	admitting <-chan struct{}
	guests    atomic.Pointer[map[keys.Public]string]
}

func (d *door) admit(r *trust.Registry) error {
	if r == nil {
		return nil
	}
	hub, err := r.Secret.Key()
	if err != nil {
		return err
	}
	guests := map[keys.Public]string{hub.Public(): hubAccount}
	for _, m := range r.Members {
		for _, key := range m.ValidKeys(time.Now()) {
			guests[key.Connect] = accountOf(m)
		}
	}
	d.guests.Store(&guests)
	return nil
}

// Check implements [server.Authentication]. The server asks again about every connection after each reload.
func (d *door) Check(c server.ClientAuthentication) bool {
	name, ok := d.account(c)
	if !ok {
		return false
	}
	if d.admitting != nil && name != hubAccount {
		select {
		case <-d.admitting:
		case <-time.After(admitWait):
		}
	}
	account, err := d.server.LookupAccount(name)
	if err == nil {
		c.RegisterUser(&server.User{Account: account})
	}
	return err == nil
}

func (d *door) account(c server.ClientAuthentication) (string, bool) {
	options, guests := c.GetOpts(), d.guests.Load()
	if guests == nil || subtle.ConstantTimeCompare([]byte(options.Token), []byte(d.token)) == 1 {
		return hubAccount, true
	}
	signature, err := base64.RawURLEncoding.DecodeString(options.Sig)
	if err != nil {
		signature, _ = base64.StdEncoding.DecodeString(options.Sig) // some clients pad
	}
	if key := keys.Public(options.Nkey); key != "" || len(signature) == 0 {
		account, known := (*guests)[key]
		return account, known && key.SignedNonce(c.GetNonce(), signature)
	}
	// A client that takes the file as a .creds file sends a JWT instead of its key, and the server drops that.
	for key, account := range *guests {
		if key.SignedNonce(c.GetNonce(), signature) {
			return account, true
		}
	}
	return "", false
}

func withAccounts(base *server.Options, r *trust.Registry, ns subject.Namespace) (*server.Options, error) {
	text, err := Accounts(r, ns, false)
	if err != nil {
		return nil, err
	}
	var parsed server.Options
	if err := parsed.ProcessConfigString(text); err != nil {
		return nil, err
	}
	options := base.Clone()
	options.Accounts = parsed.Accounts
	return options, nil
}

// Trust puts a registry in force without a restart. Connections whose keys no longer count are closed.
func (b *Broker) Trust(r *trust.Registry, ns subject.Namespace) error {
	added := slices.ContainsFunc(r.Members, func(m *trust.Member) bool {
		_, err := b.server.LookupAccount(accountOf(m))
		return err != nil && !m.Revoked
	})
	// The reload that creates an account leaves its service imports dead, and the next one wakes them.
	if added {
		if err := b.reload(r, ns); err != nil {
			return err
		}
	}
	if err := b.door.admit(r); err != nil {
		return err
	}
	return b.reload(r, ns)
}

func (b *Broker) reload(r *trust.Registry, ns subject.Namespace) error {
	options, err := withAccounts(b.options, r, ns)
	if err != nil {
		return err
	}
	return b.server.ReloadOptions(options)
}

package broker

import (
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/synservice/synservice/internal/hub/admission"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// admitWait bounds a login's wait for [Config.Admitting]. It is below the two seconds for which clients wait to connect.
const admitWait = 1500 * time.Millisecond

// An authenticator assigns each connection to its member's account. Without a registry, all get the hub's account.
type authenticator struct {
	server    *server.Server
	token     string // for connections inside the process
	admitting <-chan struct{}
	gated     chan struct{}                          // closed once the gate takes input, which would be lost before that
	accounts  atomic.Pointer[map[keys.Public]string] // by the key that may connect
	joining   func(keys.Public) bool                 // may be nil
	expected  sync.Map                               // has the server's names for the keys whose refusal is part of a join
	reloading atomic.Bool

	registering sync.Mutex // a login and a reload may ask about the same connection at once
}

// accountsByKey returns the account of each key that may connect.
func accountsByKey(r *trust.Registry) map[keys.Public]string {
	accounts := map[keys.Public]string{r.Current().Connect: hubAccount}
	for _, m := range r.Members {
		for _, key := range m.ValidKeys(time.Now()) {
			accounts[key.Connect] = accountOf(m)
		}
		if invitation := m.OpenInvitation(time.Now()); invitation != nil {
			accounts[invitation.Connect] = invitedAccountOf(m)
		}
	}
	return accounts
}

// Check implements [server.Authentication]. The server asks again about every connection after each reload.
func (a *authenticator) Check(c server.ClientAuthentication) bool {
	// A reload also asks about connections that have not logged in yet. A client that is refused twice gives up for good,
	// whereas one that is only disconnected tries again.
	if a.reloading.Load() && a.awaitsLogin(c) {
		_ = a.server.DisconnectClientByID(c.GetID()) // it may have gone already
		return false
	}
	name, ok := a.account(c)
	if !ok {
		return false
	}
	if !a.inProcess(c) {
		<-a.gated
	}
	if a.admitting != nil && name != hubAccount {
		select {
		case <-a.admitting:
		case <-time.After(admitWait):
		}
	}
	account, err := a.server.LookupAccount(name)
	if err == nil {
		a.register(c, account)
	}
	return err == nil
}

// awaitsLogin reports whether a connection has yet to send its CONNECT, which must name the client's language.
// Unlike GetOpts, Connz takes the lock under which the server writes the options.
func (a *authenticator) awaitsLogin(c server.ClientAuthentication) bool {
	if a.server.GetClient(c.GetID()).Account() != a.server.GlobalAccount() {
		return false
	}
	found, err := a.server.Connz(&server.ConnzOptions{CID: c.GetID()})
	return err != nil || len(found.Conns) == 0 || found.Conns[0].Lang == ""
}

// register puts a connection into an account only once, since the server then reads that without a lock.
// A connection that is there already is closed if the account's limit no longer allows it.
func (a *authenticator) register(c server.ClientAuthentication, account *server.Account) {
	a.registering.Lock()
	defer a.registering.Unlock()
	if a.server.GetClient(c.GetID()).Account() != account {
		c.RegisterUser(&server.User{Account: account})
	} else if limit := account.MaxActiveConnections(); limit > 0 && account.NumConnections() > limit {
		_ = a.server.DisconnectClientByID(c.GetID()) // it may have gone already
	}
}

func (a *authenticator) inProcess(c server.ClientAuthentication) bool {
	return subtle.ConstantTimeCompare([]byte(c.GetOpts().Token), []byte(a.token)) == 1
}

func (a *authenticator) account(c server.ClientAuthentication) (string, bool) {
	options, accounts := c.GetOpts(), a.accounts.Load()
	if accounts == nil || a.inProcess(c) {
		return hubAccount, true
	}
	signature, err := base64.RawURLEncoding.DecodeString(options.Sig)
	if err != nil {
		signature, _ = base64.StdEncoding.DecodeString(options.Sig) // some clients pad
	}
	if key := keys.Public(options.Nkey); key != "" || len(signature) == 0 {
		account, known := (*accounts)[key]
		proven := key.VerifyNonce(c.GetNonce(), signature)
		if proven && !known && a.joining != nil && a.joining(key) {
			a.expected.Store(fmt.Sprintf("Nkey %q", key), true)
		}
		return account, known && proven
	}
	// A client that takes the file as a .creds file sends a JWT instead of its key, and the server drops that.
	for key, account := range *accounts {
		if key.VerifyNonce(c.GetNonce(), signature) {
			return account, true
		}
	}
	return "", false
}

// refusedWhileJoining reports whether these are the arguments with which the server logs a refusal that is part of a join.
func (a *authenticator) refusedWhileJoining(args []any) bool {
	if len(args) != 2 || fmt.Sprint(args[0]) != server.ErrAuthentication.Error() {
		return false
	}
	_, expected := a.expected.LoadAndDelete(fmt.Sprint(args[1]))
	return expected
}

// cutByReload reports whether this is how the server logs a connection that a reload has closed before its login.
func (a *authenticator) cutByReload(message string) bool {
	return a.reloading.Load() && strings.HasSuffix(message, " - "+server.ErrAuthentication.Error())
}

// withAccounts imports streams from live, unless that is nil. It is the running server's account of the hub. A reload first
// points the imports at the account in its options, and the server panics if a member subscribes before they are corrected.
func withAccounts(
	base *server.Options, r *trust.Registry, ns subject.Namespace, gate *admission.Gate, live *server.Account,
) (*server.Options, error) {
	w := &accountsWriter{Registry: r, ns: ns}
	if live != nil {
		w.streamImports = map[string][]string{}
	}
	var parsed server.Options
	err := parsed.ProcessConfigString(w.block())
	if err == nil && gate != nil {
		err = divert(parsed.Accounts, gate)
	}
	for _, account := range parsed.Accounts {
		for _, from := range w.streamImports[account.Name] {
			err = errors.Join(err, account.AddStreamImport(live, from, ""))
		}
	}
	options := base.Clone()
	options.Accounts = parsed.Accounts
	return options, err
}

// SetRegistry applies a registry without a restart. NATS closes all members' connections, and those with valid keys return.
func (b *Broker) SetRegistry(r *trust.Registry, ns subject.Namespace) error {
	b.ns = ns
	b.setRates(r)
	if len(r.Chain) > 1 {
		b.nodes.setPassword(b.options, r.Keyring)
	}
	accounts, added := accountsByKey(r), false
	// A reload interrupts requests, so a change that the broker does not see, such as a new token, gets none.
	applied := Accounts(r, ns, true) + b.options.Cluster.Password
	if applied == b.applied {
		b.registry = r
		return nil
	}
	for _, name := range accounts {
		_, err := b.server.LookupAccount(name)
		added = added || err != nil
	}
	// A new account's service imports work only after a second reload, so its keys are accepted only with that one.
	if added {
		if err := b.reload(r); err != nil {
			return err
		}
	}
	b.auth.accounts.Store(&accounts)
	if err := b.reload(r); err != nil {
		return err
	}
	b.applied = applied
	return nil
}

// SetTLS gives new connections other certificates. It must not run beside SetRegistry.
func (b *Broker) SetTLS(clients, cluster *tls.Config) error {
	b.options.TLSConfig, b.options.Cluster.TLSConfig = clients, cluster
	return b.reload(b.registry)
}

func (b *Broker) reload(r *trust.Registry) (err error) {
	var live *server.Account
	if b.registry != nil { // until then the account exports nothing, and no member is connected
		if live, err = b.server.LookupAccount(hubAccount); err != nil {
			return err
		}
	}
	options, err := withAccounts(b.options, r, b.ns, b.gate, live)
	if err != nil {
		return err
	}
	b.auth.reloading.Store(true)
	defer b.auth.reloading.Store(false)
	if err := b.server.ReloadOptions(options); err != nil {
		return err
	}
	b.registry = r
	return nil
}

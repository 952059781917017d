// Package broker runs the embedded NATS server: JetStream on disk, with every write synced.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/admission"
	"github.com/synservice/synservice/internal/hub/filestore"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Config says where a broker keeps its data and listens.
type Config struct {
	Dir    string
	Listen string // HOST:PORT; port 0 takes a free one; empty for connections inside the process only
	Logger *slog.Logger
	// Unsynced is for filling a new folder, which is synced once at the end.
	Unsynced bool
	// Prepare, if set, takes the place of [filestore.Folder.Prepare]. The folder is locked, and the server has not opened it.
	Prepare func(filestore.Folder) error
	// Registry, if set, says who may connect.
	Registry  *trust.Registry
	Namespace subject.Namespace
	// Admitting, if set, delays members' logins until it is closed, for admitWait at most.
	Admitting <-chan struct{}
	// Joining, if set, selects the refused keys that a party tries while it joins. Those are not logged as errors.
	Joining         func(keys.Public) bool
	TLS, ClusterTLS *tls.Config

	// Name, ClusterListen and Peers make the broker a node of a cluster. Peers are the other nodes' ClusterListen.
	Name          string
	ClusterListen string
	Peers         []string
}

// A Broker is a running server.
type Broker struct {
	Conn *nats.Conn // inside the process, with the hub's rights

	server  *server.Server
	lock    *flock.Flock
	log     *logger
	auth    *authenticator
	nodes   *nodeAuthenticator
	gate    *admission.Gate // nil if the broker takes no connections from outside
	options *server.Options // without accounts
	// The accounts of the last reload are made from these.
	registry *trust.Registry
	ns       subject.Namespace
	applied  string // the accounts and the password in force
}

// Start returns once the broker takes connections. In a cluster, JetStream may have no leader yet.
func Start(ctx context.Context, config Config) (*Broker, error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	auth := &authenticator{token: rand.Text(), admitting: config.Admitting, joining: config.Joining, gated: make(chan struct{})}
	openLogins := sync.OnceFunc(func() { close(auth.gated) })
	defer openLogins()
	var gate *admission.Gate
	if config.Listen != "" {
		gate = admission.New(config.Namespace, config.Logger)
		if config.ClusterListen == "" {
			gate.ShareWrites()
		}
	}
	base, err := config.options()
	if err != nil {
		return nil, err
	}
	base.CustomClientAuthentication, base.AlwaysEnableNonce = auth, true
	nodes := new(nodeAuthenticator)
	base.CustomRouterAuthentication = nodes
	if r := config.Registry; r != nil {
		auth.accounts.Store(new(accountsByKey(r)))
		nodes.setPassword(base, r.Keyring)
	}
	options, err := withAccounts(base, config.Registry, config.Namespace, gate, nil)
	if err != nil {
		return nil, err
	}
	lock, err := Lock(config.Dir)
	if err != nil {
		return nil, err
	}
	// A server that cannot write at its start may skip streams, as if they were not there.
	if err := CheckWritable(config.Dir); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err := config.prepare(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	log := &logger{log: config.Logger.With("from", "nats"), folder: config.Folder(), auth: auth}
	log.fatal, log.unwritable = make(chan error, 1), make(chan error, 1)
	s.SetLogger(log, false, false)
	auth.server = s
	b := &Broker{server: s, lock: lock, log: log, auth: auth, nodes: nodes, gate: gate, options: base}
	b.registry, b.ns = config.Registry, config.Namespace
	b.applied = Accounts(config.Registry, config.Namespace, true) + base.Cluster.Password
	b.setRates(config.Registry)
	s.Start()
	for !s.ReadyForConnections(time.Millisecond) {
		select {
		case err = <-log.fatal:
			if strings.Contains(err.Error(), "JetStream") {
				err = hint.Wrap(err, "check the folder %s, or choose another with --data", config.Dir)
			} else {
				err = hint.Wrap(err, "choose another address with --listen, or use the server that is there with --server")
			}
		case <-ctx.Done():
			err = ctx.Err()
		case <-time.After(time.Millisecond):
			continue
		}
		openLogins()
		b.Close()
		return nil, err
	}
	b.Conn, err = b.connect()
	if err == nil && gate != nil {
		err = gate.Start(b.connect)
	}
	if err != nil {
		openLogins()
		b.Close()
		return nil, err
	}
	if config.ClusterListen != "" {
		go b.disconnectWhileIsolated()
	}
	return b, nil
}

// connect returns a connection inside the process, with the hub's rights.
func (b *Broker) connect() (*nats.Conn, error) {
	return nats.Connect(strings.Replace(b.URL(), "tls://", "nats://", 1),
		nats.InProcessServer(b.server), nats.Token(b.auth.token), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
}

// tlsTimeout allows for a handshake on a busy machine.
const tlsTimeout = 5 * time.Second

func (c Config) options() (*server.Options, error) {
	o := &server.Options{
		ServerName: c.Name, JetStream: true, StoreDir: c.Dir, SyncAlways: !c.Unsynced, NoSigs: true, DisableJetStreamBanner: true,
		TLSConfig: c.TLS, DontListen: c.Listen == "",
		// The default is a share of the space that is free at the start, and would not grow with the disk.
		JetStreamMaxStore: math.MaxInt64 / 4,
		// By default a client is dropped if one write takes 10 s, as a large message does on a slow link. The policy alone
		// would not do, since TLS cannot go on after a timeout.
		WriteDeadline: link.MaxDelay, WriteTimeout: server.WriteTimeoutPolicyRetry,
	}
	if c.TLS != nil {
		o.TLS, o.TLSTimeout = true, tlsTimeout.Seconds()
	}
	if o.DontListen {
		return o, nil
	}
	var err error
	if o.Host, o.Port, err = splitAddress(c.Listen); err != nil || c.ClusterListen == "" {
		return o, err
	}
	o.Cluster.Name, o.Cluster.WriteDeadline = "synservice", server.DEFAULT_FLUSH_DEADLINE
	// By default a silent route is trusted for 90 s.
	o.Cluster.PingInterval, o.Cluster.MaxPingsOut = time.Second, 3
	if o.Cluster.Host, o.Cluster.Port, err = splitAddress(c.ClusterListen); err != nil {
		return nil, err
	}
	o.Cluster.TLSConfig = c.ClusterTLS
	if c.ClusterTLS != nil {
		o.Cluster.TLSTimeout = tlsTimeout.Seconds()
	}
	for _, peer := range c.Peers {
		if _, _, err := splitAddress(peer); err != nil {
			return nil, err
		}
		o.Routes = append(o.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	return o, nil
}

func splitAddress(address string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(address)
	number, numberErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || numberErr != nil {
		return "", 0, fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:4222", address)
	}
	if number == 0 {
		return host, server.RANDOM_PORT, nil
	}
	return host, int(number), nil
}

// Unwritable receives the error of a failed write to disk. The server then refuses that stream's writes until a restart.
func (b *Broker) Unwritable() <-chan error { return b.log.unwritable }

// URL is where clients connect.
func (b *Broker) URL() string { return b.server.ClientURL() }

// IsMetaLeader reports whether this node leads its cluster's JetStream, and knows at least so many nodes.
func (b *Broker) IsMetaLeader(nodes int) bool { return len(b.server.JetStreamClusterPeers()) >= nodes }

// Close stops the broker and frees its data folder.
func (b *Broker) Close() {
	if b.gate != nil {
		b.gate.Close()
	}
	b.Conn.Close() // which may be nil
	b.server.Shutdown()
	b.server.WaitForShutdown()
	_ = b.lock.Close() // the lock also ends with the process
}

// Package broker runs the embedded NATS server: JetStream on disk, with every write synced.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hint"
)

// Config says where a broker keeps its data and listens.
type Config struct {
	Dir    string
	Listen string // HOST:PORT; port 0 takes a free one; empty for connections inside the process only
	Logger *slog.Logger
	// Unsynced is for filling a new folder, which is synced once at the end.
	Unsynced bool

	// Name, ClusterListen and Peers make the broker a node of a cluster. Peers are the other nodes' ClusterListen.
	Name          string
	ClusterListen string
	Peers         []string
}

// A Broker is a running server.
type Broker struct {
	server *server.Server
	lock   *flock.Flock
	log    *logger
}

// Start returns once the broker takes connections. In a cluster, JetStream may have no leader yet.
func Start(ctx context.Context, config Config) (*Broker, error) {
	options, err := config.options()
	if err != nil {
		return nil, err
	}
	lock, err := Lock(config.Dir)
	if err != nil {
		return nil, err
	}
	// A server that cannot write at its start may skip streams, as if they were not there.
	if err := CheckRoom(config.Dir); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	log := &logger{log: cmp.Or(config.Logger, slog.Default()).With("from", "nats"), fatal: make(chan error, 1), unwritable: make(chan error, 1)}
	s.SetLogger(log, false, false)
	b := &Broker{s, lock, log}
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
		b.Close()
		return nil, err
	}
	if config.ClusterListen != "" {
		go b.shedClients()
	}
	return b, nil
}

// Lock creates a data folder if need be, and takes it for this process.
func Lock(dir string) (*flock.Flock, error) {
	const remedy = "choose another folder with --data"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, hint.Wrap(fmt.Errorf("cannot create the data folder: %w", err), remedy)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, hint.Wrap(fmt.Errorf("cannot lock the data folder: %w", err), remedy)
	}
	if !locked {
		return nil, hint.Wrap(fmt.Errorf("the data folder %s is in use by another synservice", dir), "stop that one, or "+remedy)
	}
	return lock, nil
}

func (c Config) options() (*server.Options, error) {
	o := &server.Options{ServerName: c.Name, JetStream: true, StoreDir: c.Dir, SyncAlways: !c.Unsynced, NoSigs: true, DisableJetStreamBanner: true}
	// The default is a share of what is free at the start, which would stay when the disk is enlarged.
	o.JetStreamMaxStore = math.MaxInt64 / 4
	if o.DontListen = c.Listen == ""; o.DontListen {
		return o, nil
	}
	var err error
	if o.Host, o.Port, err = splitAddress(c.Listen); err != nil || c.ClusterListen == "" {
		return o, err
	}
	o.Cluster.Name = "synservice"
	// By default a silent route is trusted for 90 s.
	o.Cluster.PingInterval, o.Cluster.MaxPingsOut = time.Second, 3
	if o.Cluster.Host, o.Cluster.Port, err = splitAddress(c.ClusterListen); err != nil {
		return nil, err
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

// Unwritable tells when a write to the disk has failed. The server then refuses that stream's writes until its restart.
func (b *Broker) Unwritable() <-chan error { return b.log.unwritable }

// URL is where clients connect.
func (b *Broker) URL() string { return b.server.ClientURL() }

// Leads reports whether this node leads its cluster's JetStream, and knows of so many nodes.
func (b *Broker) Leads(nodes int) bool { return len(b.server.JetStreamClusterPeers()) >= nodes }

// Connect returns a connection inside the process.
func (b *Broker) Connect(options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(b.URL(), append(options, nats.InProcessServer(b.server), nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))...)
}

// Close stops the broker and frees its data folder.
func (b *Broker) Close() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
	_ = b.lock.Close() // the lock also ends with the process
}

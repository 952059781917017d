// Package bench measures a hub through the public clients, over TCP, and checks every result.
package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli/load"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	buyer  agreement.Party = "buyer"
	seller agreement.Party = "seller"
)

// A Workload is the kind of operation that is measured.
type Workload string

// The workloads, by the names that --work takes.
const (
	Agreements    Workload = "agreements"    // two outcomes over NATS, and a result for each party
	HTTP          Workload = "http"          // the same, as two HTTP requests
	Conversations Workload = "conversations" // a 3A4 in mode full, with documents of 5 KB
)

// Config says what to measure.
type Config struct {
	load.Plan
	Work Workload
	// Sign makes the parties sign their outcomes. Managers with credentials always do.
	Sign bool
	// Seal seals the documents of conversations. It needs credentials.
	Seal bool
	// Prefix starts every id. Empty means a random one.
	Prefix string

	// The other fields configure the hub that Run starts. Its temporary folder is in Dir, or else in the system's.
	Dir         string
	Replicas    int
	Credentials bool
	Namespace   subject.Namespace
}

// Measure puts the load on a running hub.
func (s Site) Measure(ctx context.Context, c Config) (load.Report, error) {
	ids := series(cmp.Or(c.Prefix, "PO-"+rand.Text()[:4]+"-"))
	switch c.Work {
	case HTTP:
		return s.overHTTP(ctx, c, ids)
	case Conversations:
		return s.conversations(ctx, c, ids)
	default:
		return s.overNATS(ctx, c, ids)
	}
}

// A series is the prefix of one run's ids.
type series string

func (s series) id(n uint64) string { return string(s) + strconv.FormatUint(n, 10) }

// startWait is longer than a cluster's first elections.
const startWait = time.Minute

// A Site is a running hub, as its clients see it.
type Site struct {
	NATS, HTTP string
	Namespace  subject.Namespace
	// Credentials is the folder of each party's NAME.creds, or empty for a hub that demands none.
	Credentials string
}

func (s Site) credentialsFile(party agreement.Party) string {
	return filepath.Join(s.Credentials, string(party)+".creds")
}

// Connect returns a connection over TCP, and the party's credentials if the hub demands them.
func (s Site) Connect(party agreement.Party) (*nats.Conn, *agreement.Credentials, error) {
	if s.Credentials == "" {
		nc, err := nats.Connect(s.NATS, nats.MaxReconnects(-1))
		return nc, nil, err
	}
	credentials, err := agreement.LoadCredentials(s.credentialsFile(party))
	if err != nil {
		return nil, nil, err
	}
	nc, err := credentials.Connect(s.NATS, nats.MaxReconnects(-1))
	return nc, credentials, err
}

// Admit adds parties to the hub in a data folder, as "party add" does, and writes their files to s.Credentials.
func (s Site) Admit(data string, parties ...agreement.Party) (*trust.Registry, error) {
	return datadir.Folder(data).Update(func(r *trust.Registry, _ bool) error {
		for _, party := range parties {
			member := &trust.Member{Name: party, Kind: keys.Party, Limits: trust.DefaultLimits}
			r.Touch(member)
			r.Merge(member)
			file, err := r.Issue(member, "", string(s.Namespace))
			if err == nil {
				err = files.WriteSecret(s.credentialsFile(party), file)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// AwaitReady returns once /readyz answers with 200.
func (s Site) AwaitReady(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.HTTP+"/readyz", nil)
	for ; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		response, err := http.DefaultClient.Do(request)
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return nil
		}
	}
	return errors.Join(err, context.Cause(ctx))
}

// FreeAddress returns a loopback address that was free a moment ago.
func FreeAddress() (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return l.Addr().String(), l.Close()
}

// Run measures a hub of its own: what "synservice serve" runs, in a temporary folder.
func Run(ctx context.Context, c Config) (report load.Report, err error) {
	dir, err := os.MkdirTemp(c.Dir, "synservice-bench-")
	if err != nil {
		return report, hint.Wrap(fmt.Errorf("cannot make a temporary folder: %w", err),
			"name a folder that you can write to with --in")
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	site := Site{Namespace: c.Namespace}
	var registry *trust.Registry
	if c.Credentials {
		site.Credentials = dir
		if registry, err = site.Admit(filepath.Join(dir, "registry"), buyer, seller); err != nil {
			return report, err
		}
	}
	nodes, err := configure(dir, c.Namespace, c.Replicas, registry)
	if err != nil {
		return report, err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel(nil)
	for _, node := range nodes {
		running.Go(func() { cancel(hub.Serve(ctx, node)) })
	}
	starting, stop := context.WithTimeoutCause(ctx, startWait, errors.New("the hub has not started within a minute"))
	defer stop()
	for _, node := range nodes {
		site.HTTP = fmt.Sprint("http://", node.HTTP.Addr())
		if err := site.AwaitReady(starting); err != nil {
			return report, err
		}
		site.NATS = datadir.Folder(node.Broker.Dir).Status().URL
	}
	return site.Measure(ctx, c)
}

func configure(dir string, ns subject.Namespace, replicas int, registry *trust.Registry) (nodes []hub.Config, err error) {
	routes := make([]string, replicas)
	for i := range routes {
		if routes[i], err = FreeAddress(); err != nil {
			return nil, err
		}
	}
	for i, route := range routes {
		name := fmt.Sprint("node", i)
		node := hub.Config{
			Service: service.Config{Namespace: ns, Replicas: replicas}, Logger: slog.New(slog.DiscardHandler),
			Broker: broker.Config{Dir: filepath.Join(dir, name), Listen: "127.0.0.1:0"},
		}
		if replicas > 1 {
			node.Broker.Name, node.Broker.ClusterListen = name, route
			node.Broker.Peers = slices.Delete(slices.Clone(routes), i, i+1)
		}
		if registry != nil {
			if node.Broker.Registry, err = datadir.Folder(node.Broker.Dir).Merge(registry); err != nil {
				return nil, err
			}
		}
		if node.HTTP, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

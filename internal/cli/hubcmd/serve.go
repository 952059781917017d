package hubcmd

import (
	"log/slog"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
)

type serveFlags struct {
	hub.Config
	http, trustFrom, maxBytes string
	open, tls                 bool
}

func (p program) serve() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service, with an embedded broker unless --server is given",
		Long: `Run the service. The embedded NATS server keeps JetStream in the data folder, and syncs every write.

With --server the service uses that NATS instead, which needs JetStream and "sync_interval: always".
Any number of services may run on one NATS: one works, and the others stand by.

Three processes with --node, --cluster and --peers form a cluster that outlasts the loss of any one.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return p.runServe(cmd, f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Broker.Dir, "data", defaultData, "`DIR` of the embedded broker's data")
	flags.StringVar(&f.Broker.Listen, "listen", "127.0.0.1:4222", "`HOST:PORT` of the embedded broker")
	flags.StringVar(&f.http, "http", cli.DefaultHTTP, "`HOST:PORT` for the console, the API and health checks; empty for none")
	flags.StringVar(&f.Broker.Name, "node", "", "this node's `NAME` in a cluster, which must never change")
	flags.StringVar(&f.Broker.ClusterListen, "cluster", "", "`HOST:PORT` on which this node listens for the other nodes")
	flags.StringSliceVar(&f.Broker.Peers, "peers", nil, "the nodes' --cluster `HOST:PORT,...`, with or without this one's")
	flags.StringVar(&f.trustFrom, "trust-from", "", "take the hub's keys from trust.json in `DIR`, such as another node's")
	flags.IntVar(&f.Service.Replicas, "replicas", 0, "servers that hold each stream (default 3 in a cluster, else 1)")
	flags.StringVar(&f.maxBytes, "max-bytes", "",
		"`SIZE` of each stream, parties' included (default: none, unless the account demands one)")
	flags.Var((*duration.Duration)(&f.Service.Retain), "retain",
		"remove the outcomes and documents of closed work after this long (default: never)")
	flags.Lookup("retain").DefValue = ""
	flags.BoolVar(&f.tls, "tls", false,
		"encrypt NATS, the cluster and HTTP (default: whatever listens beyond loopback, once there are credentials)")
	flags.StringVar(&f.TLS.CertFile, "tls-cert", "",
		"certificate `FILE` for clients (default: one from the hub's own CA, which every credentials file holds)")
	flags.StringVar(&f.TLS.KeyFile, "tls-key", "", "the key `FILE` of --tls-cert")
	flags.StringSliceVar(&f.TLS.Names, "tls-name", nil, "further `HOSTS` for the hub's own certificate")
	cli.AllowEmpty(cmd, "http", "node", "cluster", "peers", "trust-from", "tls-cert", "tls-key", "tls-name")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	flags.BoolVar(&f.BrokerOnly, "broker-only", false, "run no service, as a new cluster must while a backup is restored into it")
	flags.BoolVar(&f.open, cli.OpenFlag, false,
		"listen beyond loopback without credentials, although anyone there can then speak for any party")
	return cmd
}

func (p program) runServe(cmd *cobra.Command, f serveFlags) (err error) {
	given := cmd.Flags().Changed
	overridesEnv := given("data") || given("listen") || given("cluster")
	embedded := p.Server == "" && (overridesEnv || os.Getenv("NATS_URL") == "")
	if f.trustFrom != "" {
		registry, err := loadRegistry(datadir.Folder(f.trustFrom))
		if err == nil {
			_, err = datadir.Folder(f.Broker.Dir).Merge(registry)
		}
		if err != nil {
			return err
		}
	}
	if !embedded && !given("data") && f.trustFrom == "" {
		f.Broker.Dir = ""
	} else {
		if f.Broker.Registry, err = datadir.Folder(f.Broker.Dir).Load(); err != nil {
			return err
		}
	}
	if err := f.check(embedded, given); err != nil {
		return err
	}
	if given("max-bytes") {
		if f.Service.MaxBytes, err = parseMaxBytes(f.maxBytes); err != nil {
			return err
		}
	}
	encrypt := func(address string) bool {
		if given("tls") || address == "" {
			return f.tls
		}
		return f.TLS.CertFile != "" || f.Broker.Registry != nil && !cli.IsLoopback(address)
	}
	f.TLS.NATS, f.TLS.HTTP, f.TLS.Cluster = embedded && encrypt(f.Broker.Listen), encrypt(f.http), encrypt(f.Broker.ClusterListen)
	if f.Service.Namespace, err = p.Namespace(); err != nil {
		return err
	}
	f.Logger = p.Logger(cmd, slog.LevelInfo)
	if !embedded {
		if f.External, err = p.connectHub(f.Broker.Registry); err != nil {
			return err
		}
		defer f.External.Close()
	}
	if f.http != "" {
		f.HTTP, err = cli.Listen(cmd.Context(), f.http)
		if err != nil && given("http") {
			return err
		} else if err != nil {
			f.Logger.Warn("going on without HTTP; choose an address with --http", "error", err)
		}
	}
	return hub.Serve(cmd.Context(), f.Config)
}

// connectHub logs in with the hub's own key, unless --creds names another.
func (p program) connectHub(registry *trust.Registry) (*nats.Conn, error) {
	if registry == nil || p.CredsFile() != "" {
		return p.Connect("synservice")
	}
	key, err := registry.Key()
	if err != nil {
		return nil, err
	}
	return p.Connect("synservice", nats.Nkey(string(key.Public()), key.SignNonce))
}

func (f serveFlags) check(embedded bool, given func(string) bool) error {
	if err := checkReplicas(f.Service.Replicas); err != nil {
		return err
	}
	clustered := f.Broker.Name != "" || f.Broker.ClusterListen != "" || len(f.Broker.Peers) > 0
	switch {
	case !embedded && (given("listen") || clustered):
		return cli.Usagef("--listen and --cluster are for the embedded broker, and --server uses another: keep one")
	case !embedded && f.BrokerOnly:
		return cli.Usagef("--broker-only is for the embedded broker, and --server uses another: keep one")
	case given("tls") && !f.tls && f.TLS.CertFile != "":
		return cli.Usagef("--tls=false leaves no use for --tls-cert: keep one")
	case clustered && (f.Broker.Name == "" || f.Broker.ClusterListen == "" || len(f.Broker.Peers) < 2):
		return cli.Usagef("a node of a cluster needs --node, --cluster, and --peers with at least the two others")
	case embedded && !clustered && f.Service.Replicas > 1:
		return cli.Usagef("--replicas needs a cluster: join one with --cluster, or name one with --server")
	case given("retain") && f.Service.Retain <= 0:
		return cli.Usagef("--retain must be above zero: leave it out to keep everything")
	case f.open || f.Broker.Registry != nil:
		return nil
	}
	for flag, address := range map[string]string{"listen": f.Broker.Listen, "http": f.http, "cluster": f.Broker.ClusterListen} {
		if err := cli.CheckLoopback(flag, address); err != nil && address != "" {
			return err
		}
	}
	return nil
}

// maxReplicas is JetStream's limit.
const maxReplicas = 5

// checkReplicas takes 0 for the default.
func checkReplicas(replicas int) error {
	if replicas < 0 || replicas > maxReplicas {
		return cli.Usagef("--replicas must be 1 to %d", maxReplicas)
	}
	return nil
}

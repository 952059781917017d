package operator

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub"
)

type serveFlags struct {
	hub.Config
	http string
	open bool
}

func (p program) serve() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service, with an embedded broker unless --server is given",
		Long: `Run the service. The embedded NATS server keeps JetStream in the data folder, and syncs every write.

With --server the service uses that NATS instead, which needs JetStream and "sync_interval: always".
Any number of services may run on one NATS: one works, and the others stand by.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error { return p.runServe(cmd, f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Broker.Dir, "data", "synservice-data", "`DIR` of the embedded broker's data")
	flags.StringVar(&f.Broker.Listen, "listen", "127.0.0.1:4222", "`HOST:PORT` of the embedded broker")
	flags.StringVar(&f.http, "http", "127.0.0.1:8080", "`HOST:PORT` for /healthz and /readyz; empty for none")
	flags.IntVar(&f.Service.Replicas, "replicas", 1, "servers that hold each new stream, with --server")
	flags.BoolVar(&f.open, cli.OpenFlag, false, "listen beyond loopback, although anyone there can then speak for any party")
	return cmd
}

func (p program) runServe(cmd *cobra.Command, f serveFlags) (err error) {
	given := cmd.Flags().Changed
	embedded := p.Server == "" && (os.Getenv("NATS_URL") == "" || given("data") || given("listen"))
	if err := f.check(embedded, given); err != nil {
		return err
	}
	if f.Service.Namespace, err = p.Namespace(); err != nil {
		return err
	}
	f.Logger = p.Logger(cmd, slog.LevelInfo)
	if !embedded {
		if f.External, err = p.Connect("synservice"); err != nil {
			return err
		}
		defer f.External.Close()
	}
	if f.http != "" {
		if f.HTTP, err = cli.Listen(cmd.Context(), f.http); err != nil && given("http") {
			return err
		} else if err != nil {
			f.Logger.Warn("going on without HTTP; choose an address with --http", "error", err)
		}
	}
	return hub.Serve(cmd.Context(), f.Config)
}

func (f serveFlags) check(embedded bool, given func(string) bool) error {
	switch {
	case !embedded && given("listen"):
		return cli.Usagef("--listen is for the embedded broker, and --server uses another: keep one")
	case embedded && f.Service.Replicas != 1:
		return cli.Usagef("--replicas needs a cluster: name one with --server")
	case f.Service.Replicas < 1 || f.Service.Replicas > 5:
		return cli.Usagef("--replicas must be 1 to 5")
	case f.open:
		return nil
	}
	err := cli.CheckLoopback("listen", f.Broker.Listen)
	if err == nil && f.http != "" {
		err = cli.CheckLoopback("http", f.http)
	}
	return err
}

package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Globals are the flags that every command of both programs takes.
type Globals struct {
	Server           string
	JSON             bool
	creds, namespace string
	// Credentials returns those of --creds. They are nil if there is no file, or one that is for NATS alone.
	Credentials func() (*agreement.Credentials, error)

	used sync.Map // the names of the flags that the command has consulted
}

// Use notes that the command has consulted one of the program's own flags.
func (g *Globals) Use(flag string) { g.used.Store(flag, true) }

// warnOfUnused is no refusal, since scripts pass the same flags to every command.
// But "party revoke --server URL" must not look as if it had reached that server.
func (g *Globals) warnOfUnused(cmd *cobra.Command, _ []string) {
	cmd.Root().PersistentFlags().VisitAll(func(f *pflag.Flag) {
		if _, used := g.used.Load(f.Name); f.Changed && !used && f.Name != "json" {
			cmd.PrintErrf("warning: --%s has no effect on this command\n", f.Name)
		}
	})
}

// AddGlobals adds the flags to a program. The environment is read later, so that help shows no password.
func AddGlobals(root *cobra.Command) *Globals {
	root.Version = version()
	g := &Globals{}
	g.Credentials = sync.OnceValues(func() (*agreement.Credentials, error) {
		if g.CredsFile() == "" {
			return nil, nil
		}
		creds, err := agreement.LoadCredentials(g.CredsFile())
		if err == nil || errors.Is(err, keys.ErrForeign) {
			return creds, nil
		}
		return nil, hint.Wrap(fmt.Errorf("cannot read the credentials: %w", err), "check --creds and NATS_CREDS")
	})
	root.PersistentPreRunE, root.PersistentPostRun = refuseEmptyFlags, g.warnOfUnused
	flags := root.PersistentFlags()
	flags.StringVar(&g.Server, "server", "", "`URL` of the NATS server; several with commas (NATS_URL; default: the one in --creds, or "+nats.DefaultURL+")")
	flags.StringVar(&g.creds, "creds", "", "credentials `FILE` (NATS_CREDS)")
	flags.StringVar(&g.namespace, "namespace", "", "`NAME` that keeps services on one NATS apart (SYN_NAMESPACE; default syn)")
	flags.BoolVar(&g.JSON, "json", false, "print one JSON object a line")
	return g
}

// CredsFile is the name of the credentials file, or "".
func (g *Globals) CredsFile() string {
	g.Use("creds")
	return cmp.Or(g.creds, os.Getenv("NATS_CREDS"))
}

// Kind says whose credentials are given, or is "".
func (g *Globals) Kind() trust.Kind {
	data, _ := os.ReadFile(g.CredsFile()) // Credentials reports what is wrong
	file, _ := keys.ParseFile(data)
	return trust.Kind(file.Kind)
}

// Namespace returns the checked namespace.
func (g *Globals) Namespace() (subject.Namespace, error) {
	g.Use("namespace")
	creds, err := g.Credentials()
	if err != nil {
		return "", err
	}
	ns, err := subject.ParseNamespace(cmp.Or(g.namespace, os.Getenv("SYN_NAMESPACE"), cmp.Or(creds, new(agreement.Credentials)).Namespace))
	return ns, ExitUsage.With(err)
}

// Connect fails at once if no server is there. Once connected, it outlasts any outage.
func (g *Globals) Connect(name string, more ...nats.Option) (*nats.Conn, error) {
	g.Use("server")
	creds, err := g.Credentials()
	if err != nil {
		return nil, err
	}
	server := cmp.Or(g.Server, os.Getenv("NATS_URL"), cmp.Or(creds, new(agreement.Credentials)).Server, nats.DefaultURL)
	options := []nats.Option{
		nats.Name(name), nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond),
		// A frozen server keeps its socket open, and only missed pings show that it is gone.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	connect := nats.Connect
	if creds != nil {
		connect = creds.Connect
	} else if g.CredsFile() != "" {
		options = append(options, nats.UserCredentials(g.CredsFile()))
	}
	nc, err := connect(server, append(options, more...)...)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return nc, nil
	case errors.Is(err, nats.ErrNoServers) || unreachable:
		return nil, rpc.NoService(redact(server))
	case errors.Is(err, nats.ErrSecureConnWanted):
		return nil, hint.Wrap(fmt.Errorf("%s offers no TLS", redact(server)), "its operator can serve with --tls, or write a nats:// URL into the file with --url")
	case untrusted:
		return nil, hint.Wrap(fmt.Errorf("%s: %w", redact(server), err), "pass your credentials file with --creds, which holds the hub's CA, and use a host name that the operator has given")
	case errors.Is(err, nats.ErrAuthorization) && g.CredsFile() != "":
		return nil, hint.Wrap(fmt.Errorf("%s does not accept the credentials in %s", redact(server), g.CredsFile()), "they may be revoked, replaced, or for another hub: ask its operator")
	case errors.Is(err, nats.ErrAuthorization):
		return nil, hint.Wrap(fmt.Errorf("%s does not let us in: %w", redact(server), err), "pass your credentials file with --creds")
	}
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // the whole error repeats the URL, password included
	}
	return nil, hint.Wrap(fmt.Errorf("cannot connect to %s: %w", redact(server), err), "check --server and --creds")
}

func redact(servers string) string {
	list := strings.Split(servers, ",")
	for i, server := range list {
		if at := strings.LastIndexByte(server, '@'); at >= 0 {
			list[i] = server[at+1:]
		}
	}
	return strings.Join(list, ",")
}

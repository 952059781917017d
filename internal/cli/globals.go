package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/wire/credsfile"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// Globals are the flags that every command of both programs takes.
type Globals struct {
	Server           string
	JSON             bool
	creds, namespace string
	// Credentials loads the file of --creds, once. It returns nil if there is none, or if it is a plain NATS .creds file.
	Credentials func() (*agreement.Credentials, error)

	used sync.Map // the names of the flags that the command has read
}

// Use records that the command has read one of the global flags.
func (g *Globals) Use(flag string) { g.used.Store(flag, true) }

// warnOfUnused warns of global flags that the command ignored: "party revoke --server URL" must not look as if it had
// reached that server. It is no error, since scripts pass the same flags to every command.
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
		if err == nil && g.Kind() == keys.Invitation {
			return nil, hint.Wrap(fmt.Errorf("%s is an invitation", g.CredsFile()),
				`"partner join %s --out FILE" makes your credentials from it`, g.CredsFile())
		}
		if err == nil || errors.Is(err, keys.ErrForeign) {
			return creds, nil
		}
		return nil, hint.Wrap(fmt.Errorf("cannot read the credentials: %w", err), "check --creds and NATS_CREDS")
	})
	root.PersistentPreRunE, root.PersistentPostRun = refuseEmptyFlags, g.warnOfUnused
	flags := root.PersistentFlags()
	flags.StringVar(&g.Server, "server", "",
		"`URL` of the NATS server; several with commas (NATS_URL; default: the one in --creds, or "+nats.DefaultURL+")")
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

// ReadCreds parses the credentials file, for the fields that [agreement.Credentials] does not expose.
func (g *Globals) ReadCreds() (keys.File, error) {
	return credsfile.Read(g.CredsFile())
}

// Kind returns the kind of member that the credentials belong to, or "".
func (g *Globals) Kind() keys.Kind {
	file, _ := g.ReadCreds() // Credentials reports any error
	return keys.Kind(file.Kind)
}

// Namespace returns the checked namespace.
func (g *Globals) Namespace() (subject.Namespace, error) {
	g.Use("namespace")
	creds, err := g.Credentials()
	if err != nil {
		return "", err
	}
	inFile := cmp.Or(creds, new(agreement.Credentials)).Namespace
	ns, err := subject.ParseNamespace(cmp.Or(g.namespace, os.Getenv("SYN_NAMESPACE"), inFile))
	return ns, ExitUsage.With(err)
}

// Connect fails at once if no server is there. Once connected, it reconnects for ever.
func (g *Globals) Connect(name string, more ...nats.Option) (*nats.Conn, error) {
	creds, err := g.Credentials()
	if err != nil {
		return nil, err
	}
	return g.ConnectAs(creds, name, more...)
}

// ConnectAs is Connect with other credentials than those of --creds.
func (g *Globals) ConnectAs(creds *agreement.Credentials, name string, more ...nats.Option) (*nats.Conn, error) {
	g.Use("server")
	server := cmp.Or(g.Server, os.Getenv("NATS_URL"), cmp.Or(creds, new(agreement.Credentials)).Server, nats.DefaultURL)
	watchdog := new(link.Watchdog)
	options := []nats.Option{
		nats.Name(name), nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond),
		nats.SetCustomDialer(watchdog),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	connect := nats.Connect
	if creds != nil {
		connect = creds.Connect
	} else if g.CredsFile() != "" {
		options = append(options, nats.UserCredentials(g.CredsFile()))
	}
	options = append(options, more...)
	nc, err := connect(server, options...)
	for try := 1; try < loginTries && cutShort(err); try++ {
		nc, err = connect(server, options...)
	}
	if err != nil {
		return nil, g.explain(err, redact(server))
	}
	go watchdog.Watch(nc)
	return nc, nil
}

// loginTries outlasts the two reloads with which a hub adds a member. Each closes the connections that are logging in.
const loginTries = 3

// cutShort reports whether a server has closed a connection that it had accepted.
func cutShort(err error) bool {
	op, isOp := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || isOp && op.Op != "dial" && !op.Timeout()
}

// explain adds the likely cause and its remedy to an error from connecting.
func (g *Globals) explain(err error, server string) error {
	switch {
	case errors.Is(err, nats.ErrNoServers) || errors.As(err, new(*net.OpError)):
		return rpc.NoService(server)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return hint.Wrap(fmt.Errorf("%s offers no TLS", server),
			"pass --server nats://HOST:PORT, or ask its operator to serve with --tls or to invite with --url nats://HOST:PORT")
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return hint.Wrap(fmt.Errorf("%s: %w", server, err),
			"pass your credentials file with --creds, which holds the hub's CA, and use a host name that the operator has "+
				`given; after a rotation, pass the output of "synservice keys export" to "partner keys --trust"`)
	case errors.Is(err, nats.ErrAuthorization) && g.CredsFile() != "":
		return hint.Wrap(fmt.Errorf("%s does not accept the credentials in %s", server, g.CredsFile()),
			"they may be revoked, replaced, or for another hub: ask its operator")
	case errors.Is(err, nats.ErrAuthorization):
		return hint.Wrap(fmt.Errorf("%s does not let us in: %w", server, err), "pass your credentials file with --creds")
	}
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // the whole error repeats the URL, password included
	}
	return hint.Wrap(fmt.Errorf("cannot connect to %s: %w", server, err), "check --server and --creds")
}

// redact removes users and passwords from a list of URLs.
func redact(servers string) string {
	list := strings.Split(servers, ",")
	for i, server := range list {
		list[i] = server[strings.LastIndexByte(server, '@')+1:]
	}
	return strings.Join(list, ",")
}

// Version is the number of the latest release.
const Version = "0.2.0"

// version adds the commit, if the build has recorded it.
func version() string {
	commit := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				commit = fmt.Sprintf("commit %.12s, ", setting.Value)
			}
		}
	}
	return fmt.Sprintf("%s (%s%s, %s/%s)", Version, commit, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

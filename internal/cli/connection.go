package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/hint"
	"github.com/synservice/synservice/internal/subject"
	"github.com/synservice/synservice/internal/wire"
)

// Globals are the flags that every command of both programs takes.
type Globals struct {
	Server    string
	Creds     string
	JSON      bool
	namespace string
}

// AddGlobals adds the flags to a program. The environment is read later, so that help shows no password.
func AddGlobals(root *cobra.Command) *Globals {
	g := &Globals{}
	flags := root.PersistentFlags()
	flags.StringVar(&g.Server, "server", "", "`URL` of the NATS server; several with commas (NATS_URL; default "+nats.DefaultURL+")")
	flags.StringVar(&g.Creds, "creds", "", "credentials `FILE` (NATS_CREDS)")
	flags.StringVar(&g.namespace, "namespace", "", "`NAME` that keeps services on one NATS apart (SYN_NAMESPACE; default syn)")
	flags.BoolVar(&g.JSON, "json", false, "print one JSON object a line")
	return g
}

// Namespace returns the checked namespace.
func (g *Globals) Namespace() (subject.Namespace, error) {
	ns, err := subject.ParseNamespace(cmp.Or(g.namespace, os.Getenv("SYN_NAMESPACE")))
	return ns, ExitUsage.With(err)
}

// Connect fails at once if no server is there. Once connected, it outlasts any outage.
func (g *Globals) Connect(name string) (*nats.Conn, error) {
	server := cmp.Or(g.Server, os.Getenv("NATS_URL"), nats.DefaultURL)
	options := []nats.Option{
		nats.Name(name), nats.MaxReconnects(-1), nats.ReconnectWait(100 * time.Millisecond),
		// A frozen server keeps its socket open, and only missed pings show that it is gone.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}),
	}
	if creds := cmp.Or(g.Creds, os.Getenv("NATS_CREDS")); creds != "" {
		options = append(options, nats.UserCredentials(creds))
	}
	nc, err := nats.Connect(server, options...)
	_, unreachable := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return nc, nil
	case errors.Is(err, nats.ErrNoServers) || unreachable:
		return nil, wire.NoService(redact(server))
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

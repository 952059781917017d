package trust

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/subject"
)

// HubAccount owns every stream. Each other organisation has an account with no JetStream, which imports
// only the subjects that bear its own name. So a sender's name is known from the subject alone.
const HubAccount = "SYN"

// maxSubscriptions is far more than our clients use on one connection.
const maxSubscriptions = 4096

const (
	api      = "$JS.API."
	localAPI = "_js."
)

// Account is where a member's connections go.
func (m *Member) Account() string {
	if m.Kind == Operator {
		return HubAccount
	}
	return HubAccount + "_" + string(m.Name)
}

// Accounts returns the "accounts" block of a NATS configuration. r may be nil, for a hub without credentials.
// Without users, the server must authenticate by itself.
func (r *Registry) Accounts(ns subject.Namespace, users bool) (string, error) {
	c := &config{Registry: r, ns: ns, withUsers: users}
	c.line("accounts {\n  %s {\n    jetstream: enabled", HubAccount)
	if r == nil {
		c.line("  }\n}")
		return c.String(), nil
	}
	hub, err := r.Secret.Key()
	if err != nil {
		return "", err
	}
	operators := []Key{{Connect: hub.Public()}}
	for _, m := range r.Members {
		if m.Kind == Operator {
			operators = append(operators, m.ValidKeys(time.Now())...)
		}
	}
	c.users(operators)
	c.line("    exports: [\n      {stream: %q}\n      {stream: %q}", ns.Result("*"), ns.Refused("*"))
	for _, service := range []string{ns.String() + ".>", "_queues.>", "$O.>", "$JS.API.STREAM.>", "$JS.API.DIRECT.>"} {
		c.line("      {service: %q}", service)
	}
	c.line("      {service: %q, response_type: stream}\n    ]\n  }", "$JS.API.CONSUMER.MSG.NEXT.>")
	for _, m := range r.Members {
		if m.Kind != Operator && !m.Revoked {
			c.account(m)
		}
	}
	c.line("}")
	return c.String(), nil
}

type config struct {
	strings.Builder
	*Registry
	ns        subject.Namespace
	withUsers bool
}

func (c *config) line(format string, args ...any) { fmt.Fprintf(&c.Builder, format+"\n", args...) }

func (c *config) users(keys []Key) {
	keys = slices.DeleteFunc(keys, func(k Key) bool { return k.Connect == "" })
	if c.withUsers && len(keys) > 0 {
		c.line("    users: [")
		for _, k := range keys {
			c.line("      {nkey: %s}", k.Connect)
		}
		c.line("    ]")
	}
}

func (c *config) imports(kind string, subjects ...string) {
	for _, s := range subjects {
		c.line("      {%s: {account: %s, subject: %q}}", kind, HubAccount, s)
	}
}

func (c *config) account(m *Member) {
	name := string(m.Name)
	c.line("  %q {", m.Account())
	c.users(m.ValidKeys(time.Now()))
	connections := m.Limits.Connections
	if connections == 0 {
		connections = -1
	}
	c.line("    limits: {max_connections: %d, max_subscriptions: %d}", connections, maxSubscriptions)
	// Left as they are, calls would also reach the server's own answer that this account has no JetStream.
	c.line("    mappings: {%q: %q}\n    imports: [", api+">", localAPI+">")
	c.imports("stream", c.ns.Result(name), c.ns.Refused(name))
	for _, topic := range c.Members {
		if !topic.Revoked && topic != m && slices.Contains(topic.Readers, m.Name) {
			c.imports("stream", c.ns.Result(string(topic.Name)))
		}
	}
	c.imports("service", c.ns.Query(name, "*"), c.ns.Bookmark(name), c.ns.Reinstate(name))
	if m.Kind == Party {
		c.imports("service", c.ns.Outcome(name), c.ns.Pattern(name), c.ns.Event(name))
		c.mail(m)
		c.streams(name)
	}
	c.line("    ]\n  }")
}

// mail lets a party write to the managers and engines of others.
// It lists the recipients only where some are barred, since the list grows with the square of the parties.
func (c *config) mail(from *Member) {
	var allowed []agreement.Party
	barred := false
	for _, to := range c.Members {
		if to.Kind == Party && from.allows(to) && to.allows(from) {
			allowed = append(allowed, to.Name)
		} else if to.Kind == Party && to != from {
			barred = true
		}
	}
	if !barred {
		allowed = []agreement.Party{"*"}
	}
	for _, to := range allowed {
		c.imports("service", c.ns.Mail(string(to), string(from.Name)), c.ns.Link(string(to), string(from.Name)))
	}
}

// streams lets a party read and append to its own streams. It cannot create, change or delete one, and asks the
// service for its consumers: one that it made itself could deliver to any subject of the hub.
func (c *config) streams(party string) {
	c.queue(c.ns.PartyQueue(party, 0))
	c.queue(c.ns.EngineQueue(party, 0))
	store := documents.Store{Bucket: c.ns.Documents(party)}
	c.calls(store.Stream(), "STREAM.INFO.%s", "STREAM.PURGE.%s", "DIRECT.GET.%s", "DIRECT.GET.%s.>")
	c.imports("service", "$O."+store.Bucket+".>")
}

func (c *config) queue(queue machine.Queue) {
	configs := runner.Streams(queue)
	c.imports("service", queue.ControlSubject(), queue.Self())
	c.imports("service", slices.Concat(configs[1].Subjects, configs[2].Subjects)...)
	for _, stream := range configs {
		c.calls(stream.Name, "STREAM.INFO.%s", "STREAM.MSG.GET.%s", "CONSUMER.MSG.NEXT.%s.*")
		c.call("CONSUMER.CREATE."+stream.Name+".*", c.ns.Consumer(stream.Name, "*"))
	}
	c.calls(configs[2].Name, "STREAM.PURGE.%s")
}

func (c *config) calls(stream string, calls ...string) {
	for _, call := range calls {
		c.call(fmt.Sprintf(call, stream), api+fmt.Sprintf(call, stream))
	}
}

// call sends one call of JetStream's API to a subject of the hub.
func (c *config) call(call, to string) {
	c.line("      {service: {account: %s, subject: %q}, to: %q}", HubAccount, to, localAPI+call)
}

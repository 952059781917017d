package broker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// hubAccount owns every stream. Each other organisation has an account without JetStream, which imports only the
	// subjects that bear its own name. So the subject of a message proves who sent it.
	hubAccount = "SYN"
	// invitedPrefix begins the name of an invitation's account, which ends when its party joins.
	invitedPrefix = hubAccount + "-invited_"
	// maxSubscriptions is far more than our clients use on one connection.
	maxSubscriptions = 4096

	api      = "$JS.API."
	localAPI = "_js."
)

func accountOf(m *trust.Member) string {
	if m.Kind == keys.Operator {
		return hubAccount
	}
	return hubAccount + "_" + string(m.Name)
}

func invitedAccountOf(m *trust.Member) string { return invitedPrefix + string(m.Name) }

// Accounts returns the "accounts" block of a NATS configuration. r is nil for a hub without credentials.
// Unless withUsers is set the block lists no keys, and the server must authenticate connections in another way.
func Accounts(r *trust.Registry, ns subject.Namespace, withUsers bool) string {
	return (&accountsWriter{Registry: r, ns: ns, withUsers: withUsers}).block()
}

func (w *accountsWriter) block() string {
	r, ns := w.Registry, w.ns
	w.line("accounts {\n  %s {\n    jetstream: enabled", hubAccount)
	if r == nil {
		w.line("  }\n}")
		return w.String()
	}
	operators := []trust.Key{{Connect: r.Current().Connect}}
	for _, m := range r.Members {
		if m.Kind == keys.Operator {
			operators = append(operators, m.ValidKeys(time.Now())...)
		}
	}
	w.users(operators)
	w.line("    exports: [\n      {stream: %q}\n      {stream: %q}", ns.Result("*"), ns.Refused("*"))
	for _, service := range []string{ns.String() + ".>", "_queues.>", "$O.>", api + "STREAM.>", api + "DIRECT.>"} {
		w.line("      {service: %q}", service)
	}
	w.line("      {service: %q, response_type: stream}\n    ]\n  }", api+"CONSUMER.MSG.NEXT.>")
	for _, m := range r.Members {
		if m.Kind != keys.Operator && !m.Revoked && m.StandInFor == "" {
			w.account(m)
		}
		if invitation := m.OpenInvitation(time.Now()); invitation != nil {
			w.invited(m, invitation)
		}
	}
	w.line("}")
	return w.String()
}

type accountsWriter struct {
	strings.Builder
	*trust.Registry
	ns        subject.Namespace
	withUsers bool
	// streamImports, unless it is nil, gets each account's imports of streams, which the block then leaves out.
	streamImports map[string][]string
	current       string // the account that is being written
}

func (w *accountsWriter) line(format string, args ...any) {
	fmt.Fprintf(&w.Builder, format+"\n", args...)
}

func (w *accountsWriter) users(keys []trust.Key) {
	keys = slices.DeleteFunc(keys, func(k trust.Key) bool { return k.Connect == "" })
	if w.withUsers && len(keys) > 0 {
		w.line("    users: [")
		for _, k := range keys {
			w.line("      {nkey: %s}", k.Connect)
		}
		w.line("    ]")
	}
}

func (w *accountsWriter) imports(kind string, subjects ...string) {
	if kind == "stream" && w.streamImports != nil {
		w.streamImports[w.current] = append(w.streamImports[w.current], subjects...)
		return
	}
	for _, s := range subjects {
		w.line("      {%s: {account: %s, subject: %q}}", kind, hubAccount, s)
	}
}

func (w *accountsWriter) account(m *trust.Member) {
	w.current = accountOf(m)
	w.line("  %q {", w.current)
	w.users(m.ValidKeys(time.Now()))
	w.line("    limits: {max_connections: %d, max_subscriptions: %d}", cmp.Or(m.Limits.Connections, -1), maxSubscriptions)
	// Without this mapping the server itself would also answer each request, saying that the account has no JetStream.
	w.line("    mappings: {%q: %q}\n    imports: [", api+">", localAPI+">")
	w.allowMember(m)
	bridges := false
	for _, standIn := range w.Members {
		bridges = bridges || standIn.StandInFor == m.Name || standIn.StoodInFor == m.Name
		if standIn.StandInFor == m.Name && !standIn.Revoked {
			w.allowMember(standIn)
		}
	}
	if bridges {
		w.allowQueue(w.ns.BridgeQueue(string(m.Name), 0))
	}
	for _, topic := range w.Members {
		if !topic.Revoked && topic != m && slices.Contains(topic.Readers, m.Name) {
			w.imports("stream", w.ns.Result(string(topic.Name)))
		}
	}
	w.line("    ]\n  }")
}

// invited writes the account of an invitation, which can ask one question.
func (w *accountsWriter) invited(m *trust.Member, invitation *trust.Invitation) {
	w.line("  %q {", invitedAccountOf(m))
	w.users([]trust.Key{{Connect: invitation.Connect}})
	w.line("    limits: {max_connections: 4, max_subscriptions: 16}\n    imports: [")
	w.imports("service", w.ns.Query(string(m.Name), string(rpc.Join)))
	w.line("    ]\n  }")
}

// allowMember imports the subjects that bear a member's name.
func (w *accountsWriter) allowMember(m *trust.Member) {
	name := string(m.Name)
	w.imports("stream", w.ns.Result(name), w.ns.Refused(name))
	w.imports("service", w.ns.Query(name, "*"), w.ns.Bookmark(name), w.ns.Reinstate(name))
	if m.Kind == keys.Party {
		w.imports("service", w.ns.Outcome(name), w.ns.Pattern(name), w.ns.Event(name))
		w.allowMail(m)
		w.allowQueue(w.ns.PartyQueue(name, 0))
		w.allowQueue(w.ns.EngineQueue(name, 0))
		store := documents.Store{Bucket: w.ns.Documents(name)}
		w.allowAPI(store.Stream(), "STREAM.INFO.%s", "STREAM.PURGE.%s", "DIRECT.GET.%s", "DIRECT.GET.%s.>")
		w.imports("service", "$O."+store.Bucket+".>")
	}
}

// allowMail lets a party write to the managers and engines of others. It uses a wildcard unless some party is
// excluded, since the lists of recipients grow with the square of the number of parties.
func (w *accountsWriter) allowMail(from *trust.Member) {
	var allowed []agreement.Party
	restricted := false
	for _, to := range w.Members {
		if from.TradedWith(to) {
			allowed = append(allowed, to.Name)
		} else if to.Kind == keys.Party && to != from {
			restricted = true
		}
	}
	if !restricted {
		allowed = []agreement.Party{"*"}
	}
	for _, to := range allowed {
		w.imports("service", w.ns.Mail(string(to), string(from.Name)), w.ns.Link(string(to), string(from.Name)))
	}
}

// allowQueue lets a party read and append to a queue's streams, but not create, change or delete them. Its requests
// for consumers go to the service, because a consumer that it configured itself could deliver to any subject of the hub.
func (w *accountsWriter) allowQueue(queue machine.Queue) {
	streams := runner.Streams(queue)
	w.imports("service", queue.ControlSubject(), queue.Self())
	w.imports("service", slices.Concat(streams[1].Subjects, streams[2].Subjects)...)
	for _, stream := range streams {
		w.allowAPI(stream.Name, "STREAM.INFO.%s", "STREAM.MSG.GET.%s", "CONSUMER.MSG.NEXT.%s.*")
		w.routeAPI("CONSUMER.CREATE."+stream.Name+".*", w.ns.Consumer(stream.Name, "*"))
	}
	w.allowAPI(queue.CheckpointStream(), "STREAM.PURGE.%s")
}

func (w *accountsWriter) allowAPI(stream string, endpoints ...string) {
	for _, endpoint := range endpoints {
		w.routeAPI(fmt.Sprintf(endpoint, stream), api+fmt.Sprintf(endpoint, stream))
	}
}

// routeAPI sends the requests for one endpoint of JetStream's API to a subject in the hub's account.
func (w *accountsWriter) routeAPI(endpoint, to string) {
	w.line("      {service: {account: %s, subject: %q}, to: %q}", hubAccount, to, localAPI+endpoint)
}

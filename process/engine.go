// Package process runs a party's business processes: order, then invoice or failure, and so on.
//
// A process is a set of tasks, each with a gate: a condition that says when it starts. Since both firms' processes branch
// on the same results, they stay in step.
//
// [Load] a definition, [Open] an engine with it and with its handlers, and call [Engine.Run]. The [Engine] keeps its state
// in the broker, so a program can stop at any moment, and any number of programs can run one party's engine side by side.
// docs/language.md describes definitions.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/workflow/dispatch"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/patterns"
	"github.com/synservice/synservice/internal/workflow/repository"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/object"
)

// ErrUnknown means that there is no such process, instance or task.
var ErrUnknown = errors.New("unknown")

// Config says whose engine this is, and what this program does for it. Only Party, or Credentials, is required.
type Config struct {
	Party       agreement.Party
	Namespace   string // of the service; empty means "syn"
	Credentials *agreement.Credentials

	// Definitions become the current versions of their processes. Instances keep the version that they began with.
	// One that is unchanged since the last Open does not undo a later "partner process add" or "remove".
	Definitions []*Definition
	// Handlers are by name. The one named "*" takes the calls that nothing else does. A call waits while nothing takes it.
	Handlers map[string]Handler
	// Slots bounds how many calls of a handler run at once here. Those with the earliest deadline go first.
	Slots map[string]int
	// Timeouts, unless nil, replace the party's timeout handler: the rules for a timeout that the definition does not handle.
	Timeouts []TimeoutRule
	// Gateways says what other parties' engines may do. Without it, this program answers none of them.
	Gateways map[agreement.Party]Gateway

	// Conversations is for the party's manager, which the engine runs. Its Handle gets the documents that no process
	// takes. Its Party, Namespace, Credentials and Logger are not used.
	Conversations conversation.Config
	Logger        *slog.Logger
}

// A Choice is what the timeout handler does about a task.
type Choice string

// The choices.
const (
	Retry  Choice = "retry"  // start the task again
	Ignore Choice = "ignore" // go on as if it were done, with no output
	Abort  Choice = "abort"  // fail the whole instance, and undo its transactions
)

// A TimeoutRule is one rule of the timeout handler. The first rule whose condition holds applies. The condition is in CEL,
// over process, task, retries, id and input. An empty one always holds.
type TimeoutRule struct {
	If string
	Do Choice
}

// A Gateway is another party's engine.
type Gateway struct {
	// Accept names the patterns and processes that it may start here.
	Accept []string
	// Hand names the patterns that this party's implementations and map-reduces may hand to it.
	Hand []string
	// Patterns lets this engine use its patterns in the registry. They can call any of this party's handlers.
	Patterns bool
	// Timeout is how long a map-reduce waits for a part that it has handed there. Zero means ten minutes.
	Timeout time.Duration
}

// An Engine is one running replica of a party's processes. It is safe for concurrent use.
//
// A refusal is an [*agreement.Refusal] or [ErrUnknown]. After any other error a call may or may not have taken effect:
// it is safe to repeat it.
type Engine host.Host

// Open recovers the party's instances and goes on with them, until Close. ctx bounds only the start.
// The caller keeps the connection. Connect with nats.MaxReconnects(-1), so that the engine outlasts any outage.
func Open(ctx context.Context, nc *nats.Conn, config Config) (_ *Engine, err error) {
	manager := config.Conversations
	manager.Party, manager.Namespace = config.Party, config.Namespace
	manager.Credentials, manager.Logger = config.Credentials, config.Logger
	inner := dispatch.Config{Host: host.Config{Manager: manager, Role: host.Permanent}, Handlers: toInternal(config.Handlers)}
	if inner.Slots, err = dispatch.Canonical(config.Slots); err != nil {
		return nil, err
	}
	for _, d := range config.Definitions {
		inner.Definitions = append(inner.Definitions, d.plan)
	}
	if config.Timeouts != nil {
		inner.Timeouts = []engine.TimeoutRule{}
	}
	for _, rule := range config.Timeouts {
		inner.Timeouts = append(inner.Timeouts, engine.TimeoutRule{If: rule.If, Do: string(rule.Do)})
	}
	if config.Gateways != nil {
		inner.Gateways = map[agreement.Party]patterns.Gateway{}
	}
	for party, g := range config.Gateways {
		if party, err = agreement.ParseParty(string(party)); err == nil {
			inner.Gateways[party], err = patterns.Gateway(g).Canonical()
		}
		if err != nil {
			return nil, fmt.Errorf("gateway: %w", err)
		}
	}
	h, err := dispatch.Open(ctx, nc, inner)
	return (*Engine)(h), invalid(err)
}

func (e *Engine) host() *host.Host { return (*host.Host)(e) }

// Close stops the replica, and its manager. Instances go on with the party's next engine.
func (e *Engine) Close() error { return e.host().Close() }

// Done is closed when the engine has stopped: by Close, or by an error that needs a person, which Close returns.
func (e *Engine) Done() <-chan struct{} { return e.host().Done() }

// Ready returns nil while the engine works or stands by, and otherwise the reason.
func (e *Engine) Ready() error { return e.host().Ready() }

// Objects is the party's business objects. It ends with the engine, so do not close it.
func (e *Engine) Objects() *object.Store { return (*object.Store)(e) }

// Conversations is the party's manager. It ends with the engine too.
func (e *Engine) Conversations() *conversation.Manager { return e.host().Manager() }

func (e *Engine) do(ctx context.Context, c engine.Command) error { return public(e.host().Do(ctx, c)) }

func public(err error) error {
	if r, ok := errors.AsType[*store.Refused](err); ok && r.Code == store.CodeUnknown {
		return host.Unknown(ErrUnknown, r.Message)
	}
	return host.Public(err)
}

// A Request starts an instance. Process and ID are required.
type Request struct {
	Process string
	// ID is the caller's choice, such as the order number. It makes a repeated start safe, even after the end.
	ID string
	// Input is JSON, of up to 64 MiB. Above 56 KiB it is held by reference: expressions can pass it on, and not look inside.
	Input []byte
	// Sites gives some of the outermost tasks to other parties' engines, which need the same definition.
	Sites map[string]agreement.Party
	// Version is the stored version to start, which need not be the current one. Zero means the current one.
	Version int
}

// Start returns once the instance exists. The same id with other input is refused.
func (e *Engine) Start(ctx context.Context, r Request) (Ref, error) {
	ref, err := canonical(Ref{ID: r.ID, Process: r.Process})
	if err != nil {
		return Ref{}, err
	}
	for _, site := range r.Sites {
		if err := e.host().CheckSite(ctx, site); err != nil {
			return Ref{}, err
		}
	}
	digest, err := e.digest(ctx, ref.Process, r.Version)
	if err != nil {
		return Ref{}, err
	}
	input, err := compact("the input", r.Input)
	if err != nil {
		return Ref{}, err
	}
	c := engine.Command{Start: &engine.Start{Ref: ref, Digest: digest, Input: input, Sites: r.Sites}}
	if err := e.shrink(ctx, c, &c.Start.Input); err != nil {
		return Ref{}, err
	}
	return Ref(ref), e.do(ctx, c)
}

// digest returns the digest of a stored version, or "" for version zero.
func (e *Engine) digest(ctx context.Context, process string, version int) (string, error) {
	if version == 0 {
		return "", nil
	}
	r, err := e.host().Read(ctx)
	if err != nil {
		return "", err
	}
	if p := repository.Get(r, process); p != nil && version > 0 && version <= len(p.Digests) {
		return p.Digests[version-1], nil
	}
	return "", cmp.Or(r.Err, host.Unknown(ErrUnknown, fmt.Sprintf("process %s has no version %d", process, version)))
}

// Run is Start and Wait.
func (e *Engine) Run(ctx context.Context, r Request) (*Instance, error) {
	ref, err := e.Start(ctx, r)
	if err != nil {
		return nil, err
	}
	return e.Wait(ctx, ref)
}

// Cancel makes an instance fail, and undoes its transactions. It returns before that is over: a conversation that has
// begun, and a call that can be undone, must end first. An instance that has done all its tasks is not cancelled.
// One that has not begun fails as soon as it does, if that is within seven days.
func (e *Engine) Cancel(ctx context.Context, ref Ref, reason string) error {
	c, err := canonical(ref)
	if err == nil {
		_, err = e.host().Cancel(ctx, c, reason)
	}
	return public(err)
}

// AddPatterns stores the patterns of a YAML file in the hub's registry, in place of this party's with the same names.
func (e *Engine) AddPatterns(ctx context.Context, file []byte) error {
	values := e.host().Values()
	registry, err := patterns.NewClient(values.Store.JS.Conn(), values.Namespace, values.Party)
	if err != nil {
		return err
	}
	added, err := patterns.Parse(file)
	if err != nil {
		return err
	}
	return registry.Add(ctx, added)
}

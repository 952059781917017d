package partner

import (
	"cmp"
	"context"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/partner/handler"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/dispatch"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/patterns"
)

// EngineConfig returns the configuration of a party's engine under a policy. Only a resident, which is "partner serve", stores
// the policy's definitions, timeouts and gateways as the party's own.
func EngineConfig(manager conversation.Config, p *policy.Policy, role host.Role) dispatch.Config {
	manager.Catalogue = p.Catalogue
	manager.Admit = func(_ context.Context, doc *conversation.Received) error { return p.Admit(doc) }
	validate := func(ctx context.Context, doc *conversation.Received) error {
		return doc.Validate(ctx, p.Handling(doc).Rules...)
	}
	config := dispatch.Config{
		Host:     host.Config{Manager: manager, Role: role, Request: p.Request, MayMix: p.MayMix, Validate: validate},
		Timeouts: p.Engine.Timeouts, Gateways: p.Engine.Gateways,
	}
	config.Handlers, config.Slots = Handlers(p.Engine.Handlers)
	if role == host.Permanent {
		config.Definitions, config.Timeouts = p.Engine.Definitions, append([]engine.TimeoutRule{}, p.Engine.Timeouts...)
		if config.Gateways == nil {
			config.Gateways = map[agreement.Party]patterns.Gateway{}
		}
	}
	return config
}

// Handlers returns the configured task handlers, and how many calls of each may run at once.
func Handlers(configured map[string]policy.Handler) (calls.Handlers, map[string]int) {
	handlers, slots := calls.Handlers{}, map[string]int{}
	for name, h := range configured {
		handlers[name], slots[name] = handler.TaskCommand(h.Command), cmp.Or(h.Slots, maxHandlers)
		if h.URL != "" {
			handlers[name] = handler.TaskPost(h.URL, h.Headers)
		}
	}
	return handlers, slots
}

// Fallback makes a command handle every call of one instance. Conditions of patterns see the given names as its handlers.
func Fallback(instance engine.Ref, names []string, command string) *dispatch.Fallback {
	f := &dispatch.Fallback{Instance: instance, Handlers: calls.Handlers{}, Slots: maxHandlers}
	for _, name := range append([]string{calls.Any}, names...) {
		f.Handlers[name] = handler.TaskCommand(command)
	}
	return f
}

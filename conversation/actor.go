package conversation

import (
	"context"

	"github.com/synservice/synservice/internal/base/text"
)

// maxActorBytes is enough for a name, a mail address and where the person acted.
const maxActorBytes = 200

type actorKey struct{}

// WithActor returns a context with which a start, an answer or a withdrawal is recorded as a person's, in [Event.Actor].
// So is the repair of a process, in its history.
// The other party does not learn the name.
func WithActor(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, actorKey{}, text.Clip(text.SingleLine(name), maxActorBytes))
}

// ActorOf returns the name that [WithActor] has set, or "".
func ActorOf(ctx context.Context) string {
	name, _ := ctx.Value(actorKey{}).(string)
	return name
}

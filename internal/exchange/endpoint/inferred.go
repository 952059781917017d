package endpoint

import "context"

type inferredKey struct{}

// WithInferred names the message that a stand-in's response rests on, for the manager that is given the context.
func WithInferred(ctx context.Context, cites string) context.Context {
	return context.WithValue(ctx, inferredKey{}, cites)
}

// InferredOf returns what was given to [WithInferred], or "".
func InferredOf(ctx context.Context) string {
	cites, _ := ctx.Value(inferredKey{}).(string)
	return cites
}

package load

import "context"

// A Side is one party's part in the nth agreement. It returns the result that the party got.
type Side[R any] func(ctx context.Context, n uint64) (R, error)

// Refused says which agreements the seller refuses, so that a service cannot pass by always saying success.
func Refused(n uint64) bool { return n%16 == 0 }

// Pair returns a client whose operation runs both sides at once, and then checks their results.
func Pair[R any](buyer, seller Side[R], check func(n uint64, buyer, seller R) error) Client {
	type turn struct {
		ctx context.Context
		n   uint64
	}
	type answer struct {
		result R
		err    error
	}
	return func(done context.Context) Operation {
		turns, answers := make(chan turn, 1), make(chan answer, 1)
		go func() {
			for t := range turns {
				result, err := seller(t.ctx, t.n)
				answers <- answer{result, err}
			}
		}()
		context.AfterFunc(done, func() { close(turns) })
		return func(ctx context.Context, n uint64) error {
			turns <- turn{ctx, n}
			result, err := buyer(ctx, n)
			if err != nil {
				return err
			}
			other := <-answers
			if other.err != nil {
				return other.err
			}
			return check(n, result, other.result)
		}
	}
}

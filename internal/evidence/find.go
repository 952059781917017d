package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hint"
	"github.com/synservice/synservice/internal/protocol"
	"github.com/synservice/synservice/internal/text"
)

// Why there is no evidence.
var (
	ErrUnknown   = errors.New("no agreement of this party has the id")
	ErrAmbiguous = errors.New("several agreements have the id")
	ErrUnsigned  = errors.New("the result is not signed, so it proves nothing")
)

// Find returns the signed result of the one agreement with an id on which applications act.
// key, if given, is the start of its key. Without a result the error is an [*agreement.PendingError].
func Find(ctx context.Context, client *agreement.Client, id, key string) (agreement.Result, error) {
	list, err := client.Status(ctx, id)
	if err != nil {
		return agreement.Result{}, err
	}
	list = slices.DeleteFunc(list, func(a agreement.Status) bool {
		ref, mode, sync, isSync := protocol.ParseScope(a.Terms)
		return !strings.HasPrefix(string(a.Key), key) || key == "" && isSync && (sync != mode.Final() || ref.PIP == protocol.FailurePIP)
	})
	if len(list) == 0 {
		return agreement.Result{}, hint.Wrap(fmt.Errorf("%w %q", ErrUnknown, id), `"partner status" shows how far a conversation has come`)
	}
	if len(list) > 1 {
		var choices []string
		for _, a := range list {
			choices = append(choices, fmt.Sprintf("%.12s (%s)", a.Key, strings.TrimSpace(text.Join(a.Parties, ", ")+" "+a.Scope)))
		}
		return agreement.Result{}, hint.Wrap(fmt.Errorf("%w %q, with the keys %s", ErrAmbiguous, id, strings.Join(choices, " and ")), "choose one with --key")
	}
	result, err := client.Result(ctx, id, list[0].Key)
	if err == nil && result.Signature == "" {
		err = hint.Wrap(ErrUnsigned, `a hub signs what it decides once it has credentials: see "synservice party add"`)
	}
	return result, err
}

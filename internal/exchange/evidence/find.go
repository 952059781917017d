package evidence

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/protocol"
)

// The reasons why there is no evidence.
var (
	ErrUnknown   = errors.New("no agreement of this party has the id")
	ErrAmbiguous = errors.New("several agreements have the id")
	ErrPending   = errors.New("there is no result yet")
	ErrUnsigned  = errors.New("the result is not signed, so it proves nothing")
)

// A Query says which agreement is meant.
type Query struct {
	ID string
	protocol.Selector
	// Key is the start of the agreement's key. Only a key selects a sync that is not final.
	Key string
	// Open are the party's open conversations with the id. The hub may have no outcome for them yet.
	Open []protocol.Ref
}

// A candidate is an agreement or, without a key, a conversation whose final agreement has not begun.
type candidate struct {
	key   agreement.Key
	label string
}

func (q Query) candidates(agreements []agreement.Status) (list []candidate) {
	// A notification of failure shares the id of the conversation that it is about, so it counts only if asked for.
	selected := func(ref protocol.Ref) bool {
		return q.Selects(ref) && (ref.PIP != protocol.FailurePIP || q.PIP+q.Key != "")
	}
	begun := slices.Clone(q.Open)
	for _, a := range agreements {
		ref, mode, sync, isSync := protocol.ParseScope(a.Terms)
		switch {
		case !strings.HasPrefix(string(a.Key), q.Key) || !q.SelectsTerms(a.Terms) || isSync && !selected(ref):
		case !isSync:
			list = append(list, candidate{a.Key, strings.TrimSpace(text.Join(a.Parties, ", ") + " " + a.Scope)})
		case sync == mode.Final() || q.Key != "":
			list = append(list, candidate{a.Key, ref.Label()})
		default:
			begun = append(begun, ref)
		}
	}
	for _, ref := range begun {
		if q.Key == "" && selected(ref) && !slices.ContainsFunc(list, func(c candidate) bool { return c.label == ref.Label() }) {
			list = append(list, candidate{label: ref.Label()})
		}
	}
	return list
}

// Find returns the signed result of the one agreement that a query selects.
func Find(ctx context.Context, client *agreement.Client, q Query) (none agreement.Result, _ error) {
	agreements, err := client.Status(ctx, q.ID)
	if err != nil {
		return none, err
	}
	list := q.candidates(agreements)
	switch {
	case len(list) == 0 && len(agreements) > 0:
		return none, hint.Wrap(fmt.Errorf("%w %q and is selected", ErrUnknown, q.ID),
			`"partner status" shows all that have the id`)
	case len(list) == 0:
		return none, hint.Wrap(fmt.Errorf("%w %q", ErrUnknown, q.ID), `"partner status" shows how far a conversation has come`)
	case len(list) > 1:
		var choices []string
		for _, c := range list {
			if c.key == "" {
				choices = append(choices, c.label+" (open)")
			} else {
				choices = append(choices, fmt.Sprintf("%s (key %.12s)", c.label, c.key))
			}
		}
		return none, hint.Wrap(fmt.Errorf("%w %q: %s", ErrAmbiguous, q.ID, strings.Join(choices, "; ")),
			"choose one with --with, --pip and --from, or with --key")
	case list[0].key == "":
		return none, ErrPending
	}
	result, err := client.Result(ctx, q.ID, list[0].key)
	if _, pending := errors.AsType[*agreement.PendingError](err); pending {
		return none, ErrPending
	}
	if err == nil && result.Signature == "" {
		err = hint.Wrap(ErrUnsigned, `a hub signs what it decides once it has credentials: see "synservice party add"`)
	}
	return result, err
}

// ConversationOf returns the party's conversation whose document hashes belong in the evidence of a result, if there is one.
func ConversationOf(result agreement.Result, party agreement.Party) (protocol.Ref, bool) {
	ref, _, _, isSync := protocol.ParseScope(result.Terms)
	return ref, isSync && slices.Contains(result.Parties, party)
}

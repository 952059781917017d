package bench

import (
	"errors"
	"fmt"
	"testing"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/load"
)

func TestTheCheckerFindsWrongResults(t *testing.T) {
	result := func(id, verdict, reason, more string) []byte {
		return fmt.Appendf(nil, `{"id":%q,"result":%q,"reason":%q%s}`, id, verdict, reason, more)
	}
	plain, pinned := checker{ids: "PO-"}, checker{ids: "PO-", pinned: agreement.Keys{Hub: []agreement.PublicKey{"U"}}}
	good := result("PO-1", "success", "agreed", "")
	for name, c := range map[string]struct {
		checker
		n          uint64
		got, other []byte
		right      bool
	}{
		"a success":               {plain, 1, good, nil, true},
		"a refusal":               {plain, 16, result("PO-16", "failure", "refused", ""), nil, true},
		"other bytes":             {plain, 1, good, result("PO-1", "success", "agreed", " "), false},
		"another id":              {plain, 2, good, nil, false},
		"success after a refusal": {plain, 16, result("PO-16", "success", "agreed", ""), nil, false},
		"a timeout":               {plain, 16, result("PO-16", "failure", "timeout", ""), nil, false},
		"no signature":            {pinned, 1, good, nil, false},
		"a forged signature":      {pinned, 1, result("PO-1", "success", "agreed", `,"signature":"x..y"`), nil, false},
	} {
		got, err := agreement.ParseResult(c.got)
		if c.other == nil {
			c.other = c.got
		}
		if err == nil {
			err = c.check(c.n, got, c.other)
		}
		if c.right && err != nil || !c.right && !errors.Is(err, load.ErrWrong) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

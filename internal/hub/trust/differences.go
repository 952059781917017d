package trust

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/keys"
)

// differences words how a member differs from an earlier version, which is nil for a new member.
func differences(before, m *Member) []string {
	var what []string
	switch {
	case before == nil:
		what, before = []string{"added as " + string(m.Kind)}, &Member{Limits: DefaultLimits}
		if m.Limits == (Limits{}) {
			before.Limits = Limits{}
		}
	case before.Revoked && !m.Revoked:
		what = []string{"added again"}
	}
	if m.Revoked && !before.Revoked {
		return append(what, "revoked")
	}
	was := before.settings()
	for i, s := range m.settings() {
		if s != was[i] {
			what = append(what, s.flag+" "+s.value)
		}
	}
	if i := m.Invitation; i != nil && (before.Invitation == nil || before.Invitation.Signing != i.Signing) {
		what = append(what, "invited until "+i.Until.Format(time.RFC3339))
	}
	return slices.Concat(what, keyDifferences(before, m), tokenDifferences(before, m))
}

type setting struct{ flag, value string }

// settings are named as the flags that change them.
func (m *Member) settings() []setting {
	return []setting{
		{"hosted", strconv.FormatBool(m.Hosted)},
		{"must-sign", strconv.FormatBool(m.MustSign)},
		{"stand-in-for", cmp.Or(string(m.StandInFor), "none")},
		{"max-open", strconv.Itoa(m.Limits.Open)},
		{"max-bytes", strconv.FormatInt(m.Limits.Bytes, 10)},
		{"max-connections", strconv.Itoa(m.Limits.Connections)},
		{"max-rate", strconv.Itoa(m.Limits.Rate)},
		{"trades-with", cmp.Or(text.Join(m.TradesWith, ","), "all")},
		{"readers", cmp.Or(text.Join(m.Readers, ","), "none")},
	}
}

func keyDifferences(before, m *Member) (what []string) {
	for _, k := range m.Keys {
		if i := before.keyIndex(k.Signing); i < 0 {
			what = append(what, fmt.Sprintf("key %s added", keys.Fingerprint(k.Signing)))
		} else if !k.Until.Equal(before.Keys[i].Until) {
			what = append(what, "key "+keys.Fingerprint(k.Signing)+" expires "+k.Until.UTC().Format(time.RFC3339))
		}
	}
	return what
}

func tokenDifferences(before, m *Member) (what []string) {
	for _, t := range m.Tokens {
		if i := before.tokenIndex(t.Hash); i < 0 {
			what = append(what, fmt.Sprintf("%s token %s added", t.Role, t.Name))
		} else if t.Revoked && !before.Tokens[i].Revoked {
			what = append(what, fmt.Sprintf("%s token %s revoked", t.Role, t.Name))
		}
	}
	return what
}

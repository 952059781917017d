package trust

import (
	"errors"
	"slices"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/keys"
)

// An Invitation lets a party register keys of its own, once. Its holder can do nothing else.
type Invitation struct {
	Connect keys.Public `json:"connect"`
	Signing keys.Public `json:"signing"`
	Until   time.Time   `json:"until"`
}

// OpenInvitation returns the member's invitation, or nil if it has none that is unused and valid at a time.
func (m *Member) OpenInvitation(now time.Time) *Invitation {
	i := m.Invitation
	used := func(k Key) bool { return k.Invitation == i.Signing }
	if i == nil || m.Revoked || !now.Before(i.Until) || slices.ContainsFunc(m.Keys, used) {
		return nil
	}
	return i
}

// MakesOwnKeys reports whether the member has been invited since the operator last issued it a file.
func (m *Member) MakesOwnKeys() bool { return m.Invitation != nil }

// Invite replaces a party's invitation, and returns its file. The key is random, so no step may call it.
func (r *Registry) Invite(m *Member, server, namespace string, until time.Time) ([]byte, error) {
	file, err := r.newFile(m, server, namespace)
	if err != nil {
		return nil, err
	}
	file.Kind = string(keys.Invitation)
	m.Invitation = &Invitation{file.Connect.Public(), file.Signing.Public(), until.UTC()}
	return file.Encode()
}

// acceptJoin adds the keys that an invited party has made. Its earlier keys expire after keyOverlap.
func acceptJoin(tx *machine.Tx, j keys.Join) error {
	invitation, err := j.Verify()
	if err != nil {
		return err
	}
	old := Members(tx)(agreement.Party(j.Party))
	if old != nil && old.keyIndex(j.Signing) >= 0 {
		return nil
	}
	if old == nil || old.OpenInvitation(tx.Now()) == nil || old.Invitation.Signing != invitation {
		return errors.New("the invitation is used, replaced or expired")
	}
	m := *old
	m.Keys = slices.Clone(old.Keys)
	m.Retire(tx.Now().Add(keyOverlap))
	m.Keys = append(m.Keys, Key{Connect: j.Connect, Token: j.Token, Signing: j.Signing, Invitation: invitation})
	putOwnChange(tx, old, &m)
	return nil
}

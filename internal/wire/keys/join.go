package keys

import (
	"crypto/sha256"
	"errors"
	"fmt"
)

// A Join gives the hub the public half of the keys that an invited party has made.
type Join struct {
	Party   string `json:"party"`
	Connect Public `json:"connect"`
	Signing Public `json:"signing"`
	Token   string `json:"token_sha256"`
	// Invited is the invitation's signature. Held is that of the connection key, so that nobody can claim another's.
	Invited string `json:"invited"`
	Held    string `json:"held"`
}

func (j Join) statement() []byte {
	return fmt.Appendf(nil, "synservice/join/1\n%s\n%s\n%s\n%s", j.Party, j.Connect, j.Signing, j.Token)
}

// NewJoin signs the request with which the keys in own take up an invitation.
func NewJoin(invitation, own File) (j Join, err error) {
	j = Join{Party: own.Name, Connect: own.Connect.Public(), Signing: own.Signing.Public(), Token: HashToken(own.Connect.Token())}
	if j.Invited, err = invitation.Signing.Sign(j.statement()); err != nil {
		return j, err
	}
	j.Held, err = own.Connect.Sign(j.statement())
	return j, err
}

// Verify returns the signing key of the invitation.
func (j Join) Verify() (Public, error) {
	_, keyErr := ParsePublic(string(j.Signing))
	holder, err := Verify(j.Held, j.statement())
	if keyErr != nil || err != nil || holder != j.Connect || len(j.Token) != 2*sha256.Size {
		return "", errors.New("the new keys are not valid")
	}
	return Verify(j.Invited, j.statement())
}

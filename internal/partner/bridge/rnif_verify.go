package bridge

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/partner/rnif"
)

// rnif checks that the messages are of one instance, have the result's documents in them, and bear the outcome out.
func (v *verifier) rnif(documents map[string]string, success bool) error {
	roleOf := func(m *rnif.Message) string {
		role := map[bool]string{true: "request", false: "response"}[m.FromInitiator()]
		// The result of a failure may name the request only.
		if named := documents[role]; m.Fault == nil && (named == string(protocol.Sum(m.Document)) || named == "" && !success) {
			return role
		}
		return ""
	}
	var sent *rnif.Message
	if v.Sent != nil {
		var err error
		if sent, err = rnif.Reopen(entityOf(v.Sent), v.Sent.Key); err != nil {
			return err
		} else if roleOf(sent) == "" {
			return errors.New("what was sent is not the document that the result names")
		}
	}
	for _, raw := range []*evidence.Message{v.Earlier, &v.Received} {
		if raw == nil {
			continue
		}
		m, err := v.openRNIF(raw)
		if err != nil {
			return err
		}
		positive, err := v.rnifMessage(m, sent, roleOf)
		if err != nil {
			return err
		} else if raw == &v.Received && success && !positive {
			return errors.New("the other firm's message does not say what the stand-in has inferred")
		}
	}
	return nil
}

func (v *verifier) openRNIF(raw *evidence.Message) (*rnif.Message, error) {
	m, err := rnif.Reopen(entityOf(raw), raw.Key)
	switch {
	case err != nil:
		return nil, err
	case m.Signed && len(v.trusted.Certificates) == 0:
		return nil, ErrNoCertificate
	}
	return m, cmp.Or(v.trusted.checkSigned(m.Signed), m.Verify(v.trusted.Certificates))
}

// rnifMessage describes one message of the firm, and reports whether that is a yes.
func (v *verifier) rnifMessage(m, sent *rnif.Message, roleOf func(*rnif.Message) string) (positive bool, _ error) {
	instance, covers := m.Instance(), ""
	var what string
	switch {
	case m.IsSignal():
		signal, err := m.Signal()
		switch {
		case err != nil || sent == nil:
			return false, cmp.Or(err, errors.New("its signal answers nothing that was sent"))
		case signal.Fault != nil:
			what = fmt.Sprintf("an Exception that says %q", signal.Fault.Error())
		case signal.Digest == nil || !sent.Signed:
			what, positive = "an acknowledgment without a digest", true
		case !sent.Covers(signal.Digest):
			return false, errors.New("the digest in its acknowledgment is not that of what was sent")
		default:
			what, positive, covers = "an acknowledgment with the digest of the "+roleOf(sent), true, roleOf(sent)
		}
	case m.PIP() == protocol.FailurePIP:
		n, err := m.Notification()
		if err != nil {
			return false, err
		}
		what, instance = fmt.Sprintf("a notification of failure that says %q", n.Reason), n.Instance
	case roleOf(m) != "":
		what, positive, covers = "a message that has the "+roleOf(m)+" in it", true, roleOf(m)
	default:
		what = "a message whose document was refused"
	}
	if sent != nil && instance != sent.Instance() {
		return false, errors.New("its messages are of different instances")
	}
	v.add(m.Signature, covers, "%s, in the instance %s", what, instance)
	return positive, nil
}

package protocol

import (
	"fmt"
	"strings"

	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/pip"
)

// FeedNotices lists the notices and their dismissals. The last item with a key says whether its notice stands.
const FeedNotices = "NOTICES"

// A Cause says why a notice needs a person.
type Cause string

// The causes of the notices that the machine itself stores.
const (
	CauseFailed     Cause = "failed"
	CauseDuplicate  Cause = "duplicate"
	CauseConflict   Cause = "conflict"
	CauseUnanswered Cause = "unanswered"
)

// The causes of the notices that a bridge stores.
const (
	CauseLate   Cause = "answered-late"
	CauseBridge Cause = "bridge"
)

// A Notice is something that needs a person until it is dismissed.
type Notice struct {
	Cause Cause `json:"cause" cbor:"1,keyasint,omitempty"`
	Ref   Ref   `json:"ref" cbor:"2,keyasint,omitempty"`
	// Subject tells apart the notices with one cause and conversation.
	Subject   string     `json:"subject,omitzero" cbor:"3,keyasint,omitempty"`
	Kind      pip.Kind   `json:"kind,omitzero" cbor:"4,keyasint,omitempty"`
	Number    string     `json:"number,omitzero" cbor:"5,keyasint,omitempty"`
	Detail    string     `json:"detail,omitzero" cbor:"6,keyasint,omitempty"`
	File      string     `json:"file,omitzero" cbor:"7,keyasint,omitempty"`
	At        codec.Time `json:"-" cbor:"8,keyasint,omitempty"`
	Dismissed bool       `json:"-" cbor:"9,keyasint,omitempty"`
}

// NoticeKeyLength is short enough to type.
const NoticeKeyLength = 12

// Key names a notice.
func (n Notice) Key() string {
	parts := []string{string(n.Cause), n.Ref.ID, n.Ref.Key().Name, n.File, n.Subject}
	return string(Sum([]byte(strings.Join(parts, "\n")))[:NoticeKeyLength])
}

// ReadNotice reads an item of FeedNotices. A dismissal has only its time.
func ReadNotice(item machine.Change) (key string, _ *Notice, _ error) {
	n, err := codec.Decode[Notice](item.Entry.Value)
	return strings.TrimPrefix(item.Key.Group, noticeGroup), n, err
}

func putNotice(tx *machine.Tx, key string, n Notice) {
	n.At, n.Detail = codec.At(tx.Now()), clipReason(n.Detail)
	tx.Put(machine.Key{Group: noticeGroup + key}, machine.Entry{Value: codec.Encode(&n), Closed: true}, FeedNotices)
}

// dismiss ends a notice, if there has been one.
func (s *step) dismiss(key string) {
	if _, ok := s.tx.Get(machine.Key{Group: noticeGroup + key}); ok {
		putNotice(s.tx, key, Notice{Dismissed: true})
	}
}

// Notice returns a notice about the conversation.
func (c *Conversation) Notice(cause Cause, detail string) Notice {
	n := Notice{Cause: cause, Ref: c.Ref, Detail: detail}
	if c.Header != nil {
		n.Kind, n.Number = c.Header.Kind, c.Header.Number
	}
	return n
}

func (c *Conversation) failureNotice() Notice {
	if c.Reported != "" {
		return c.Notice(CauseFailed, "agreed, and then reported as invalid with PIP 0A1: "+c.Reported)
	}
	if c.Unanswered() {
		return c.Notice(CauseUnanswered, c.Why)
	}
	return c.Notice(CauseFailed, c.Why)
}

// troubles are the parts of a conversation's state that need a person.
type troubles struct {
	failed, duplicate, conflict bool
	marker                      bool // nothing is known of the document yet
}

func (c *Conversation) troubles() troubles {
	failed := c.End != "" && !c.mayBeAgreed() && c.RetriedAs == "" && c.DuplicateOf == "" && !c.Withdrawn
	return troubles{failed, c.DuplicateOf != "", c.Earlier != nil, c.Marker()}
}

// updateNotices stores a notice for each trouble that this step has brought, and dismisses those that it has ended.
func (s *step) updateNotices() {
	was, now := s.hadTroubles, s.troubles()
	if was == now {
		return
	}
	update := func(was, now bool, n Notice) {
		if now && !was {
			putNotice(s.tx, n.Key(), n)
		} else if was && !now {
			s.dismiss(n.Key())
		}
	}
	if !s.AnsweredLate {
		update(was.failed && (was.marker == now.marker || !now.failed), now.failed, s.failureNotice())
	} else if was.failed && !now.failed {
		s.dismiss(s.Notice(CauseLate, "").Key())
	}
	update(was.duplicate, now.duplicate, s.Notice(CauseDuplicate, "a duplicate of "+s.DuplicateOf))
	update(was.conflict, now.conflict, s.Notice(CauseConflict, s.Conflict()))
}

// noteOtherNumber keeps a failure on the list if its retry has another number, since that may be another document.
func (s *step) noteOtherNumber() {
	if s.Terms.Attempt == 0 || s.Identity().Number == "" {
		return
	}
	if old := s.sibling(s.Terms.RetryOf); old.Identity().Number != "" && old.Identity().Number != s.Identity().Number {
		n := old.Notice(CauseFailed, fmt.Sprintf("its retry %s has another number, %s: dismiss this if that is meant",
			s.ID, s.Header.Number))
		n.Subject = s.ID
		putNotice(s.tx, n.Key(), n)
	}
}

// onFault records why the application cannot do the work that the conversation waits for. That decides nothing.
func (s *step) onFault(reason string) {
	if s.Work() != "" {
		s.Faulty, s.FaultReason, s.changed = s.entryWork().Kind+s.entryWork().ID, reason, true
	}
}

// Fault is why the present work keeps failing, or "".
func (c *Conversation) Fault() string {
	if c.Faulty == "" || c.Faulty != c.entryWork().Kind+c.entryWork().ID {
		return ""
	}
	return c.FaultReason
}

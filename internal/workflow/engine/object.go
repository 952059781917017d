package engine

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/plan"
)

const (
	// MaxObject bounds one image.
	MaxObject   = 128 << 10
	objectGroup = "\x00object "
)

// An ObjectRef names a business object.
type ObjectRef struct {
	Type string `json:"type" cbor:"1,keyasint"`
	ID   string `json:"id" cbor:"2,keyasint"`
}

// Key is the object's entry, which is open as long as the object has an image or a lock.
func (o ObjectRef) Key() machine.Key { return machine.Key{Group: objectGroup + o.Type, Name: o.ID} }

// ObjectOf is the reverse of Key.
func ObjectOf(key machine.Key) (ObjectRef, bool) {
	objectType, ok := strings.CutPrefix(key.Group, objectGroup)
	return ObjectRef{objectType, key.Name}, ok
}

func (o ObjectRef) String() string { return o.Type + "/" + o.ID }

// Canonical checks a reference that a user gave.
func (o ObjectRef) Canonical() (_ ObjectRef, err error) {
	if o.Type, err = plan.ParseName(o.Type); err != nil {
		return o, fmt.Errorf("type: %w", err)
	}
	o.ID, err = agreement.ParseID(o.ID)
	return o, err
}

// An Object has both images in one entry, so that a reader sees them as of one instant.
type Object struct {
	Public Data `cbor:"1,keyasint,omitempty"`
	// Version counts the changes of the public image, a deletion too.
	Version int        `cbor:"2,keyasint,omitempty"`
	Changed codec.Time `cbor:"3,keyasint,omitempty"`

	Lock *Lock `cbor:"4,keyasint,omitempty"`
	// Written means that Private counts. If it is nil then, the object is deleted.
	Written bool `cbor:"5,keyasint,omitempty"`
	Private Data `cbor:"6,keyasint,omitempty"`
	// Writer names the scope that has written Private, if that can take it back.
	Writer string `cbor:"7,keyasint,omitempty"`
}

// A Lock keeps other writers from an object.
type Lock struct {
	Transaction string     `cbor:"1,keyasint"`
	Since       codec.Time `cbor:"2,keyasint"`
}

// SeenBy returns the image that a transaction reads, or with "" the public one. It is nil if there is none.
func (o *Object) SeenBy(transaction string) Data {
	if o.Written && o.Lock.Transaction == transaction {
		return o.Private
	}
	return o.Public
}

// Object returns an object, which is empty if there is none.
func (r *Reader) Object(ref ObjectRef) *Object {
	return cmp.Or(loadOpen[Object](r, ref.Key()), &Object{})
}

// DecodeObject reads an entry of a listing.
func DecodeObject(entry machine.Entry) (*Object, error) { return codec.Decode[Object](entry.Value) }

func (s *step) putObject(ref ObjectRef, o *Object) {
	if o.Public == nil && o.Lock == nil {
		s.delete(ref.Key())
	} else {
		s.put(ref.Key(), machine.Entry{Value: codec.Encode(o)})
	}
}

func (r *Reader) lockedOut(ref ObjectRef, o *Object, transaction string) error {
	if o.Lock == nil || o.Lock.Transaction == transaction {
		return nil
	}
	holder := "transaction " + o.Lock.Transaction
	if t := r.Transaction(o.Lock.Transaction); t != nil && t.Owner != "" {
		holder += " of " + t.Owner
	}
	return &Refused{CodeLocked, fmt.Sprintf("%s is locked by %s, since %s", ref, holder, instant(o.Lock.Since)), o.Lock}
}

// A Change says what has become of an object's public image.
type Change string

// The changes.
const (
	Created  Change = "created"
	Modified Change = "modified"
	Deleted  Change = "deleted"
)

// ChangeOf names the step from one image to the next.
func ChangeOf(before, after Data) Change {
	switch {
	case after == nil:
		return Deleted
	case before == nil:
		return Created
	}
	return Modified
}

// publishImage makes an image the public one, frees the lock, and posts the change.
func (s *step) publishImage(ref ObjectRef, o *Object, image Data) {
	before := o.Public
	o.Lock, o.Written, o.Private, o.Writer = nil, false, nil, ""
	if string(before) == string(image) {
		s.putObject(ref, o)
		return
	}
	if before == nil { // it may have been there before
		o.Version = s.count(topicOf(TypeObject, ref.String()))
	}
	o.Public, o.Version, o.Changed = image, o.Version+1, s.now
	s.putObject(ref, o)
	s.post(Event{Type: TypeObject, Key: ref.String(), Source: ref.Type, At: s.now, Data: marshal(struct {
		ObjectRef
		Change  Change `json:"change"`
		Version int    `json:"version"`
	}{ref, ChangeOf(before, image), o.Version})}, o.Version)
}

// An Image is an object's private state, as it was before a task wrote it.
type Image struct {
	ObjectRef
	Written bool   `cbor:"3,keyasint,omitempty"`
	Locked  bool   `cbor:"4,keyasint,omitempty"`
	Value   Data   `cbor:"5,keyasint,omitempty"`
	Writer  string `cbor:"6,keyasint,omitempty"`
}

// useObject reads or writes for a task. Outside a transaction a write is public at once.
func (r *run) useObject(t *plan.Task) error {
	objectType, typeErr := t.Type.Text(r.vars, "")
	id, idErr := t.ID.Text(r.vars, "")
	ref, err := ObjectRef{objectType, id}.Canonical()
	if err = cmp.Or(typeErr, idErr, err); err != nil {
		return err
	}
	o := r.Object(ref)
	if t.Kind == plan.Read {
		image := r.visibleImage(ref, o)
		if image == nil {
			return errors.New("there is no object " + ref.String())
		}
		r.succeed(t, image, false)
		return nil
	}
	value, err := r.value(t.Value)
	if err != nil {
		return err
	} else if value == nil {
		return errors.New("an object is a JSON value other than null")
	}
	before := Effect{Task: t.Index, Write: &Image{ref, o.Written, o.Lock != nil, o.Private, o.Writer}}
	undoable := r.Held || r.Caller != nil
	if undoable && r.size()+before.size() > maxScopeData {
		return r.fits(maxScopeData)
	}
	if err := r.lockedByBlock(ref, o); err != nil {
		return err
	}
	owner := fmt.Sprintf("process %s, instance %s", r.Ref().Process, r.Key.Group)
	if err := r.write(r.Scope.Transaction, owner, ref, &value); err != nil {
		return err
	}
	if undoable {
		o = r.Object(ref)
		o.Writer, r.Effects = r.Key.Name, append(r.Effects, before)
		r.putObject(ref, o)
	}
	r.succeed(t, marshal(ref), false)
	return nil
}

// Package objectstore keeps a party's business objects, and the transactions that lock and write them. An object has
// a public image, which everyone reads, and at most one private image, which only its transaction reads.
package objectstore

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const (
	// MaxBytes bounds one image.
	MaxBytes    = 128 << 10
	objectGroup = "\x00object "
)

// A Writer is a step that can also post events, as each change of a public image needs.
type Writer interface {
	store.Writer
	// Post stores an event as number n of its topic, and delivers it.
	Post(e eventlog.Event, n int)
}

// A Ref names an object.
type Ref struct {
	Type string `json:"type" cbor:"1,keyasint"`
	ID   string `json:"id" cbor:"2,keyasint"`
}

// Key is the object's entry, which exists as long as the object has a public image or a lock.
func (r Ref) Key() machine.Key { return machine.Key{Group: objectGroup + r.Type, Name: r.ID} }

// RefOf is the reverse of Key. It reports false for an entry that is no object's.
func RefOf(key machine.Key) (Ref, bool) {
	objectType, ok := strings.CutPrefix(key.Group, objectGroup)
	return Ref{objectType, key.Name}, ok
}

func (r Ref) String() string { return r.Type + "/" + r.ID }

// Canonical checks a reference that a user gave.
func (r Ref) Canonical() (_ Ref, err error) {
	if r.Type, err = plan.ParseName(r.Type); err != nil {
		return r, fmt.Errorf("type: %w", err)
	}
	r.ID, err = agreement.ParseID(r.ID)
	return r, err
}

// An Object has both images in one entry, so that a reader sees them as of one instant.
type Object struct {
	Public jsondata.Value `cbor:"1,keyasint,omitempty"`
	// Version counts the changes of the public image, deletions included.
	Version int         `cbor:"2,keyasint,omitempty"`
	Changed codec.Time  `cbor:"3,keyasint,omitempty"`
	Lock    *store.Lock `cbor:"4,keyasint,omitempty"`
	// Written means that the lock's transaction has written Private. If that is nil, it has deleted the object.
	Written bool           `cbor:"5,keyasint,omitempty"`
	Private jsondata.Value `cbor:"6,keyasint,omitempty"`
	// Writer names the process's scope that wrote Private, if that scope can undo the write.
	Writer string `cbor:"7,keyasint,omitempty"`
}

// SeenBy returns the image that a transaction reads, or with "" the public one. It is nil if there is none.
func (o *Object) SeenBy(transaction string) jsondata.Value {
	if o.Written && o.Lock.Transaction == transaction {
		return o.Private
	}
	return o.Public
}

// Get returns an object, which is empty if there is none.
func Get(r store.Reader, ref Ref) *Object {
	return cmp.Or(store.LoadOpen[Object](r, ref.Key()), &Object{})
}

// Decode reads an object's entry.
func Decode(entry machine.Entry) (*Object, error) { return codec.Decode[Object](entry.Value) }

func put(w store.Writer, ref Ref, o *Object) {
	if o.Public == nil && o.Lock == nil {
		w.Delete(ref.Key())
	} else {
		store.PutOpen(w, ref.Key(), o)
	}
}

// ChangeOf names the change from one image to the next: created, modified or deleted.
func ChangeOf(before, after jsondata.Value) string {
	switch {
	case after == nil:
		return "deleted"
	case before == nil:
		return "created"
	}
	return "modified"
}

// publish makes an image the public one, releases the lock, and posts an event if the image has changed.
func publish(w Writer, ref Ref, o *Object, image jsondata.Value) {
	before := o.Public
	o.Lock, o.Written, o.Private, o.Writer = nil, false, nil, ""
	if string(before) == string(image) {
		put(w, ref, o)
		return
	}
	if before == nil { // if it has existed and been deleted, its versions continue
		o.Version = eventlog.Count(w, eventlog.TopicOf(eventlog.TypeObject, ref.String()))
	}
	o.Public, o.Version, o.Changed = image, o.Version+1, w.Now()
	put(w, ref, o)
	data := jsondata.Marshal(struct {
		Ref
		Change  string `json:"change"`
		Version int    `json:"version"`
	}{ref, ChangeOf(before, image), o.Version})
	w.Post(eventlog.Event{Type: eventlog.TypeObject, Key: ref.String(), Source: ref.Type, At: w.Now(), Data: data}, o.Version)
}

package api

import (
	"context"
	"encoding/json"
	"iter"
	"reflect"

	"github.com/synservice/synservice/object"
)

// pageBytes is the size at which a page of objects ends, even if it is below its limit.
const pageBytes = 2 << 20

// View selects the public objects or a transaction's. Groups of parameters are exported, or huma would not read them.
type View struct {
	Tx string `query:"tx" doc:"The transaction to act within. Without it, reads and writes are public."`
}

// ObjectName names an object.
type ObjectName struct {
	Type string `query:"type" required:"true"`
	ID   string `query:"id" required:"true" doc:"Any text of up to 255 characters."`
}

// Paging selects a part of a listing.
type Paging struct {
	After string `query:"after" doc:"The next of the page before."`
	Limit int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type objectPage struct {
	Objects []*object.Object `json:"objects" nullable:"false"`
	Next    string           `json:"next,omitempty" doc:"The after of the next page. The last page has none."`
}

// Objects are the public objects, or the objects as one transaction sees them.
type Objects interface {
	Get(context.Context, object.Ref) (*object.Object, error)
	List(ctx context.Context, objectType, after string) iter.Seq2[*object.Object, error]
	Put(context.Context, object.Ref, []byte) error
	Delete(context.Context, object.Ref) error
}

// Of returns the objects of a store that the view selects.
func (v View) Of(store *object.Store) Objects {
	if v.Tx == "" {
		return store
	}
	return store.Transaction(v.Tx)
}

func (a api) objects() {
	store := a.engine.Objects()
	type one struct {
		ObjectName
		View
	}
	route(a, "get-object", "GET /v1/object", "Read an object", nil,
		func(ctx context.Context, in *one) (*reply[*object.Object], error) {
			return answer(in.Of(store).Get(ctx, object.Ref(in.ObjectName)))
		})
	type written struct {
		ObjectName
		View
		RawBody []byte
	}
	route(a, "put-object", "PUT /v1/object", "Write an object", reflect.TypeFor[json.RawMessage](),
		func(ctx context.Context, in *written) (*none, error) {
			return nil, in.Of(store).Put(ctx, object.Ref(in.ObjectName), in.RawBody)
		})
	route(a, "delete-object", "DELETE /v1/object", "Delete an object, which need not exist", nil,
		func(ctx context.Context, in *one) (*none, error) {
			return nil, in.Of(store).Delete(ctx, object.Ref(in.ObjectName))
		})
	route(a, "list-objects", "GET /v1/objects", "List a type's objects by id, each page as of one instant", nil, a.listObjects)
}

type objectListing struct {
	Type string `query:"type" required:"true"`
	View
	Paging
}

func (a api) listObjects(ctx context.Context, in *objectListing) (*reply[objectPage], error) {
	page, size := objectPage{Objects: []*object.Object{}}, 0
	for o, err := range in.Of(a.engine.Objects()).List(ctx, in.Type, in.After) {
		if err != nil {
			return nil, err
		}
		if len(page.Objects) == in.Limit || size >= pageBytes {
			page.Next = page.Objects[len(page.Objects)-1].ID
			break
		}
		page.Objects, size = append(page.Objects, o), size+len(o.Value)
	}
	return answer(page, nil)
}

package protocol

import (
	"reflect"
	"testing"

	"github.com/synservice/synservice/internal/queue/codec"
)

// fill gives every field below v a value, so that a new list or pointer in a conversation cannot go unnoticed.
func fill(v reflect.Value) {
	switch v.Kind() { //nolint:exhaustive // the others hold no reference
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Name != "Earlier" {
				fill(value)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	}
}

// sharedMemory returns the paths at which two values refer to the same memory.
func sharedMemory(path string, a, b reflect.Value) (paths []string) {
	switch kind := a.Kind(); {
	case kind == reflect.Struct:
		for i := range a.NumField() {
			paths = append(paths, sharedMemory(path+"."+a.Type().Field(i).Name, a.Field(i), b.Field(i))...)
		}
	case kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map || a.IsNil():
	case a.Pointer() == b.Pointer():
		paths = []string{path}
	case kind == reflect.Pointer:
		paths = sharedMemory(path, a.Elem(), b.Elem())
	case kind == reflect.Slice:
		paths = sharedMemory(path, a.Index(0), b.Index(0))
	}
	return paths
}

func TestARecentConversationIsWhatDecodingGivesAndSharesNoMemory(t *testing.T) {
	saved := new(Conversation)
	fill(reflect.ValueOf(saved).Elem())
	value := encode(saved)
	if slotOf(value).Load() == nil {
		t.Fatal("it is not kept")
	}
	first, _ := decode(value)
	second, _ := decode(value)
	if decoded, err := codec.Decode[Conversation](value); err != nil || !reflect.DeepEqual(first, decoded) {
		t.Errorf("got %+v, and decoding gives %+v, %v", first, decoded, err)
	}
	for _, other := range []*Conversation{saved, second} {
		if paths := sharedMemory("", reflect.ValueOf(first), reflect.ValueOf(other)); paths != nil {
			t.Errorf("a change to %v would reach other users", paths)
		}
	}
}

package expr

import (
	"cmp"
	"fmt"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/traits"

	"github.com/synservice/synservice/internal/workflow/jsondata"
)

// A Kind is the outermost part of a Type.
type Kind string

// The kinds. Timestamps and durations exist only inside expressions: in JSON they are strings.
const (
	KindString    Kind = "string"
	KindBool      Kind = "bool"
	KindInt       Kind = "int"
	KindDecimal   Kind = "decimal"
	KindList      Kind = "list"
	KindObject    Kind = "object"
	KindTimestamp Kind = "timestamp"
	KindDuration  Kind = "duration"
)

// A Type describes data. Nil is any type. An object may have more fields than its type names.
type Type struct {
	Kind   Kind
	Item   *Type
	Fields map[string]Field
}

// A Field is part of an object's type.
type Field struct {
	*Type
	Optional bool
}

// The simple types.
var (
	String    = &Type{Kind: KindString}
	Boolean   = &Type{Kind: KindBool}
	Int       = &Type{Kind: KindInt}
	Decimal   = &Type{Kind: KindDecimal}
	Timestamp = &Type{Kind: KindTimestamp}
)

// ListOf is a list's type.
func ListOf(item *Type) *Type { return &Type{Kind: KindList, Item: item} }

// ObjectOf is the type of an object that must have these fields.
func ObjectOf(fields map[string]*Type) *Type {
	t := &Type{Kind: KindObject, Fields: map[string]Field{}}
	for name, field := range fields {
		t.Fields[name] = Field{Type: field}
	}
	return t
}

// String writes t as a definition does.
func (t *Type) String() string {
	switch {
	case t == nil:
		return "any"
	case t.Kind == KindList:
		return "[" + t.Item.String() + "]"
	case t.Kind != KindObject:
		return string(t.Kind)
	}
	var fields []string
	for _, name := range sortedKeys(t.Fields) {
		f := t.Fields[name]
		if f.Optional {
			name += "?"
		}
		fields = append(fields, name+": "+f.String())
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// Check returns an error if a value is not of this type. The error calls the value name.
// A reference to a large value passes for any type.
func (t *Type) Check(name string, v Value) error {
	object, isObject := v.(traits.Mapper)
	if t == nil || isObject && isReference(object) {
		return nil
	}
	if failed, ok := v.(*types.Err); ok {
		return fmt.Errorf("%s: %w", name, failed)
	}
	switch list, isList := v.(traits.Lister); {
	case t.Kind == KindList && isList:
		for i := range list.Size().(types.Int) {
			if err := t.Item.Check(fmt.Sprintf("%s[%d]", name, i), list.Get(i)); err != nil {
				return err
			}
		}
	case t.Kind == KindObject && isObject:
		return t.checkFields(name, object)
	case t.Kind == KindString && v.Type() == types.StringType, t.Kind == KindBool && v.Type() == types.BoolType:
	case t.Kind == KindDecimal && kindOf(v) == "number":
	case t.Kind == KindInt && kindOf(v) == "number" && equal(v, v.ConvertToType(types.IntType)):
	default:
		return fmt.Errorf("%s must be %s, and is a %s", name, t, kindOf(v))
	}
	return nil
}

func isReference(object traits.Mapper) bool {
	if object.Contains(types.String("$ref")) != types.True {
		return false
	}
	data, err := Write(object)
	return err == nil && jsondata.IsReference(data)
}

func (t *Type) checkFields(name string, object traits.Mapper) error {
	for _, key := range sortedKeys(t.Fields) {
		f := t.Fields[key]
		value, found := object.Find(types.String(key))
		if !found && !f.Optional {
			return fmt.Errorf("%s.%s is missing: it must be %s", name, key, f.Type)
		}
		if found && (!f.Optional || value != types.NullValue) {
			if err := f.Check(name+"."+key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Accepts returns an error if no value of the given type can be of this one. The error calls the value name.
func (t *Type) Accepts(name string, given *Type) error {
	if t == nil || given == nil {
		return nil
	}
	if cmp.Or(jsonKinds[t.Kind], t.Kind) != cmp.Or(jsonKinds[given.Kind], given.Kind) {
		return fmt.Errorf("type error: %s must be %s, and is %s", name, t, given)
	}
	for _, key := range sortedKeys(t.Fields) {
		f, found := given.Fields[key]
		if !found && !t.Fields[key].Optional {
			return fmt.Errorf("type error: %s lacks the field %s", name, key)
		}
		if err := t.Fields[key].Accepts(name+"."+key, f.Type); err != nil {
			return err
		}
	}
	return t.Item.Accepts("an item of "+name, given.Item)
}

// jsonKinds has the kinds that JSON does not distinguish from another.
var jsonKinds = map[Kind]Kind{KindInt: KindDecimal, KindTimestamp: KindString, KindDuration: KindString}

// A provider declares objects to CEL's checker as structs, so that it finds a misspelt field. At run time they are maps.
type provider struct {
	types.Provider
	objects map[string]*Type
	// declared is filled while the variables are declared. Checks only read it, so they may run concurrently.
	declared map[*Type]*types.Type
}

var (
	celTypes = map[Kind]*types.Type{
		KindString: types.StringType, KindBool: types.BoolType, KindInt: types.IntType, KindDecimal: types.IntType,
		KindTimestamp: types.TimestampType, KindDuration: types.DurationType,
	}
	ownTypes = map[types.Kind]*Type{
		types.StringKind: String, types.BoolKind: Boolean, types.IntKind: Decimal,
		types.TimestampKind: Timestamp, types.DurationKind: {Kind: KindDuration},
	}
)

func (p *provider) declare(t *Type) *types.Type {
	if t == nil {
		return types.DynType
	}
	if t.Kind == KindList {
		return types.NewListType(p.declare(t.Item))
	}
	if t.Kind != KindObject {
		return celTypes[t.Kind]
	}
	if p.declared[t] == nil {
		name := "@" + t.String() // so that objects with the same fields have the same type
		p.objects[name], p.declared[t] = t, types.NewObjectType(name)
		for _, f := range t.Fields {
			p.declare(f.Type)
		}
	}
	return p.declared[t]
}

func (p *provider) FindStructType(name string) (*types.Type, bool) {
	if p.objects[name] != nil {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return p.Provider.FindStructType(name)
}

func (p *provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if t := p.objects[name]; t != nil {
		f, ok := t.Fields[field]
		return &types.FieldType{Type: p.declare(f.Type)}, ok
	}
	return p.Provider.FindStructFieldType(name, field)
}

func fromCEL(t *types.Type, p *provider) *Type {
	switch t.Kind() {
	case types.ListKind:
		return ListOf(fromCEL(t.Parameters()[0], p))
	case types.StructKind:
		return p.objects[t.TypeName()]
	}
	return ownTypes[t.Kind()]
}

package expr

import (
	"fmt"
	"reflect"
	"slices"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/decls"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/cockroachdb/apd/v3"
)

const (
	// maxDigits bounds a number on either side of its point.
	maxDigits = 100
	// quotientDigits is where a quotient that does not end is rounded: decimal128's precision.
	quotientDigits = 34
)

var (
	exact       = newContext(apd.Inexact, "")
	rounding    = newContext(0, apd.RoundHalfUp)
	dividing    = rounding.WithPrecision(quotientDigits)
	decimalType = types.NewOpaqueType("number")
)

func newContext(traps apd.Condition, r apd.Rounder) *apd.Context {
	traps |= apd.DefaultTraps
	return &apd.Context{Precision: 2 * maxDigits, MaxExponent: maxDigits, MinExponent: -maxDigits, Traps: traps, Rounding: r}
}

// A decimal is immutable.
type decimal struct{ *apd.Decimal }

func parseDecimal(s string) Value {
	if len(s) <= 3*maxDigits {
		if d, _, err := exact.NewFromString(s); err == nil && d.Form == apd.Finite {
			return number(d)
		}
	}
	return types.NewErr("%.40q is not a number with at most %d digits", s, maxDigits)
}

// number returns an int where that loses nothing. It keeps zeros after the point, so that 900.00 stays 900.00.
func number(d *apd.Decimal) Value {
	if d.IsZero() {
		d.Negative = false
	}
	if d.Exponent >= 0 {
		if n, err := d.Int64(); err == nil {
			return types.Int(n)
		}
	}
	return decimal{d}
}

func asDecimal(v Value) (*apd.Decimal, bool) {
	switch v := v.(type) {
	case decimal:
		return v.Decimal, true
	case types.Int:
		return apd.New(int64(v), 0), true
	}
	return nil, false
}

func (d decimal) ConvertToNative(reflect.Type) (any, error) { return d.Text('f'), nil }
func (d decimal) Type() ref.Type                            { return decimalType }
func (d decimal) Value() any                                { return d.Decimal }

func (d decimal) Equal(other ref.Val) ref.Val {
	o, ok := asDecimal(other)
	return types.Bool(ok && d.Cmp(o) == 0)
}

func (d decimal) ConvertToType(t ref.Type) ref.Val {
	switch t {
	case types.StringType:
		return types.String(d.Text('f'))
	case types.IntType:
		whole := new(apd.Decimal)
		d.Modf(whole, nil)
		return number(whole)
	case types.TypeType:
		return types.IntType
	}
	return types.NewErr("a number cannot become a %s", t.TypeName())
}

// replaceCall replaces those of CEL's operators and functions that do not know decimals, that truncate a quotient,
// or that depend on the host.
func replaceCall(i interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := i.(interpreter.InterpretableCall)
	if !ok {
		return i, nil
	}
	replacement, ok := replacements[call.Function()]
	switch {
	case ok:
	case slices.Contains(countingFunctions, call.Function()):
		replacement = counting(call.Function())
	case slices.Contains(zonedFunctions, call.Function()) && len(call.Args()) == 2:
		replacement = inZone(call.Function())
	default:
		return i, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), replacement), nil
}

type operation = func(args ...ref.Val) ref.Val

var replacements = map[string]operation{
	operators.Add:           add,
	operators.Subtract:      arithmetic(exact.Sub, traits.Subtractor.Subtract),
	operators.Multiply:      arithmetic(exact.Mul, traits.Multiplier.Multiply),
	operators.Divide:        arithmetic(divide, traits.Divider.Divide),
	operators.Modulo:        arithmetic(exact.Rem, traits.Modder.Modulo),
	operators.Negate:        negate,
	operators.Less:          comparison(func(order int) bool { return order < 0 }),
	operators.LessEquals:    comparison(func(order int) bool { return order <= 0 }),
	operators.Greater:       comparison(func(order int) bool { return order > 0 }),
	operators.GreaterEquals: comparison(func(order int) bool { return order >= 0 }),
	operators.Equals:        func(args ...ref.Val) ref.Val { return types.Bool(equal(args[0], args[1])) },
	operators.NotEquals:     func(args ...ref.Val) ref.Val { return types.Bool(!equal(args[0], args[1])) },
	operators.In:            contains,
	"string":                func(args ...ref.Val) ref.Val { return args[0].ConvertToType(types.StringType) },
	"int":                   func(args ...ref.Val) ref.Val { return args[0].ConvertToType(types.IntType) },
	"timestamp":             toTimestamp,
	"format":                format,
}

var add = arithmetic(exact.Add, traits.Adder.Add)

func mismatch(args []ref.Val) ref.Val {
	return types.NewErr("type error: a %s and a %s do not go together", kindOf(args[0]), kindOf(args[len(args)-1]))
}

func arithmetic[Trait any](op func(z, x, y *apd.Decimal) (apd.Condition, error), other func(Trait, ref.Val) ref.Val) operation {
	return func(args ...ref.Val) ref.Val {
		x, isNumber := asDecimal(args[0])
		if y, ok := asDecimal(args[1]); ok && isNumber {
			z := new(apd.Decimal)
			if _, err := op(z, x, y); err != nil {
				return types.NewErr("the result is not a number with at most %d digits: %v", maxDigits, err)
			}
			return number(z)
		}
		if left, ok := args[0].(Trait); ok && !isNumber {
			return other(left, args[1])
		}
		return mismatch(args)
	}
}

// divide gives no more digits than the quotient needs, and no fewer than the dividend has: 10.00 / 4 is 2.50.
func divide(z, x, y *apd.Decimal) (apd.Condition, error) {
	if _, err := dividing.Quo(z, x, y); err != nil {
		return 0, err
	}
	z.Reduce(z)
	if z.Exponent > x.Exponent {
		return exact.Quantize(z, z, x.Exponent)
	}
	return 0, nil
}

func negate(args ...ref.Val) ref.Val {
	if x, ok := asDecimal(args[0]); ok {
		return number(new(apd.Decimal).Neg(x))
	}
	if x, ok := args[0].(types.Duration); ok {
		return x.Negate()
	}
	return mismatch(args)
}

func comparison(holds func(order int) bool) operation {
	return func(args ...ref.Val) ref.Val {
		x, isNumber := asDecimal(args[0])
		if y, ok := asDecimal(args[1]); ok && isNumber {
			return types.Bool(holds(x.Cmp(y)))
		}
		if left, ok := args[0].(traits.Comparer); ok {
			if order, ok := left.Compare(args[1]).(types.Int); ok {
				return types.Bool(holds(int(order)))
			}
		}
		return mismatch(args)
	}
}

func equal(a, b ref.Val) bool {
	if _, ok := b.(decimal); ok {
		a, b = b, a
	}
	switch a := a.(type) {
	case traits.Lister:
		other, ok := b.(traits.Lister)
		ok = ok && a.Size() == other.Size()
		for i := types.Int(0); ok && i < a.Size().(types.Int); i++ {
			ok = equal(a.Get(i), other.Get(i))
		}
		return ok
	case traits.Mapper:
		other, ok := b.(traits.Mapper)
		ok = ok && a.Size() == other.Size()
		for key := range items(a) {
			ok = ok && equal(a.Get(key), other.Get(key))
		}
		return ok
	}
	return types.Equal(a, b) == types.True
}

func contains(args ...ref.Val) ref.Val {
	container, ok := args[1].(traits.Iterable)
	if !ok {
		return mismatch(args)
	}
	// Numbers are compared one by one even in a mapping, since equal decimals are not the same key.
	if mapping, ok := container.(traits.Mapper); ok && kindOf(args[0]) != "number" {
		return mapping.Contains(args[0])
	}
	for item := range items(container) {
		if equal(args[0], item) {
			return types.True
		}
	}
	return types.False
}

// numberFunctions declares the functions that CEL lacks. Type guards are off, since they would reject a decimal as not an int.
func numberFunctions() []cel.EnvOption {
	declare := func(name, overload string, binding cel.OverloadOpt, args ...*cel.Type) cel.EnvOption {
		return cel.Function(name, decls.DisableTypeGuards(true), cel.Overload(overload, args, cel.IntType, binding))
	}
	return []cel.EnvOption{
		declare("decimal", "decimal_dyn", cel.UnaryBinding(toDecimal), cel.DynType),
		declare("sum", "sum_list", cel.UnaryBinding(sum), cel.ListType(cel.IntType)),
		declare("round", "round_int_int", cel.BinaryBinding(round), cel.IntType, cel.IntType),
	}
}

func toDecimal(v ref.Val) ref.Val {
	if _, ok := asDecimal(v); ok {
		return v
	}
	return parseDecimal(fmt.Sprint(v.Value()))
}

func sum(v ref.Val) ref.Val {
	list, ok := v.(traits.Lister)
	if !ok {
		return types.NewErr("type error: sum needs a list, not a %s", kindOf(v))
	}
	var total ref.Val = types.IntZero
	for item := range items(list) {
		total = add(total, item)
		if types.IsError(total) {
			break
		}
	}
	return total
}

// round takes halves away from zero, as invoices do.
func round(v, places ref.Val) ref.Val {
	x, ok := asDecimal(v)
	n, isWhole := whole(places).(types.Int)
	if !ok || !isWhole || n < 0 || n > maxDigits {
		return types.NewErr("type error: round needs a number, and from 0 to %d places", maxDigits)
	}
	z := new(apd.Decimal)
	if _, err := rounding.Quantize(z, x, -int32(n)); err != nil {
		return types.WrapErr(err)
	}
	return number(z)
}

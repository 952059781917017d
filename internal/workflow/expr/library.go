package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/cockroachdb/apd/v3"
)

// This file adapts CEL's own functions to decimals, which they do not know.

// defaultPlaces is CEL's precision for %f and %e.
const defaultPlaces = 6

// countingFunctions take a position or a count.
var countingFunctions = []string{"charAt", "indexOf", "lastIndexOf", "substring", "replace", "split", "uint"}

var bindings = sync.OnceValue(func() map[string]*functions.Overload {
	all := map[string]*functions.Overload{}
	for _, declared := range base().Functions() {
		overloads, _ := declared.Bindings() // base would have failed on any error here
		for _, overload := range overloads {
			all[overload.Operator] = overload
		}
	}
	return all
})

// library calls CEL's own implementation of a function.
func library(function string, args ...ref.Val) ref.Val {
	switch bound := bindings()[function]; {
	case len(args) == 1 && bound.Unary != nil:
		return bound.Unary(args[0])
	case len(args) == 2 && bound.Binary != nil:
		return bound.Binary(args[0], args[1])
	default:
		return bound.Function(args...)
	}
}

// whole turns a decimal such as 2.0 into an int, and leaves any other value as it is.
func whole(v Value) Value {
	if d, ok := v.(decimal); ok {
		if n, err := d.Int64(); err == nil {
			return types.Int(n)
		}
	}
	return v
}

// counting replaces one of countingFunctions, so that it accepts 2.0 for 2.
func counting(function string) operation {
	return func(args ...ref.Val) ref.Val {
		args = slices.Clone(args)
		for i := range args {
			args[i] = whole(args[i])
			if d, ok := args[i].(decimal); ok {
				return types.NewErr("type error: %s does not apply to %s", function, d.Text('f'))
			}
		}
		return library(function, args...)
	}
}

// A decimal implements CEL's index operation, so that list[2.0] is list[2].
var _ interpreter.Qualifier = decimal{}

func (decimal) ID() int64        { return 0 }
func (decimal) IsOptional() bool { return false }

func (d decimal) Qualify(_ interpreter.Activation, container any) (any, error) {
	indexer, ok := container.(traits.Indexer)
	index, isWhole := whole(d).(types.Int)
	if !ok || !isWhole {
		return nil, fmt.Errorf("%s is no index here", d.Text('f'))
	}
	item := indexer.Get(index)
	if err, failed := item.(*types.Err); failed {
		return nil, err
	}
	return item, nil
}

func (d decimal) QualifyIfPresent(vars interpreter.Activation, container any, _ bool) (any, bool, error) {
	item, err := d.Qualify(vars, container)
	return item, err == nil, err
}

var clause = regexp.MustCompile(`%%|%(\.\d+)?[a-zA-Z]`)

// format writes the numbers itself, since CEL would convert them to floats, and leaves the rest to CEL.
func format(args ...ref.Val) ref.Val {
	template, isText := args[0].(types.String)
	list, isList := args[1].(traits.Lister)
	if !isText || !isList {
		return mismatch(args)
	}
	values, next := slices.Collect(items(list)), 0
	rewritten := clause.ReplaceAllStringFunc(string(template), func(written string) string {
		if written == "%%" || next == len(values) {
			return written
		}
		written, values[next] = formatClause(written, values[next])
		next++
		return written
	})
	if i := slices.IndexFunc(values, types.IsError); i >= 0 {
		return values[i]
	}
	return library("format", types.String(rewritten), List(values))
}

// formatClause returns a clause and a value that CEL can format.
func formatClause(written string, v Value) (string, Value) {
	x, isNumber := asDecimal(v)
	if !isNumber {
		return written, numbersAsText(v)
	}
	verb, places := written[len(written)-1], defaultPlaces
	if digits, given := strings.CutPrefix(written[:len(written)-1], "%."); given {
		places, _ = strconv.Atoi(digits) // too many digits give the largest int
	}
	if places > maxDigits {
		return written, types.NewErr("%.20s asks for more than %d places", written, maxDigits)
	}
	switch verb {
	case 's':
		return "%s", numbersAsText(v)
	case 'd':
		truncated := v.ConvertToType(types.IntType)
		if !equal(v, truncated) {
			return written, types.NewErr("%s needs a whole number, not %s: round it, or use %%s", written, x.Text('f'))
		}
		return "%s", numbersAsText(truncated)
	case 'f':
		return "%s", numbersAsText(round(v, types.Int(places)))
	case 'e':
		return "%s", scientific(x, places)
	}
	if _, ok := whole(v).(types.Int); !ok {
		return written, types.NewErr("%s needs a whole number of at most 64 bits, not %s", written, x.Text('f'))
	}
	return written, whole(v)
}

func scientific(x *apd.Decimal, places int) Value {
	z := new(apd.Decimal)
	if _, err := rounding.WithPrecision(uint32(places)+1).Round(z, x); err != nil {
		return types.WrapErr(err)
	}
	sign, digits, exponent := "", z.Coeff.String(), z.NumDigits()-1+int64(z.Exponent)
	if z.IsZero() {
		exponent = 0
	} else if z.Negative {
		sign = "-"
	}
	digits += strings.Repeat("0", places)
	return Text(fmt.Sprintf("%s%se%+03d", sign, strings.TrimSuffix(digits[:1]+"."+digits[1:places+1], "."), exponent))
}

// numbersAsText replaces the decimals in a value by their digits.
func numbersAsText(v Value) Value {
	switch v := v.(type) {
	case decimal:
		return Text(v.Text('f'))
	case traits.Lister:
		var list []Value
		for item := range items(v) {
			list = append(list, numbersAsText(item))
		}
		return List(list)
	case traits.Mapper:
		fields := map[ref.Val]ref.Val{}
		for key := range items(v) {
			fields[numbersAsText(key)] = numbersAsText(v.Get(key))
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, fields)
	}
	return v
}

// Package expr is CEL over JSON, with exact numbers.
//
// The checker knows one kind of number, under CEL's name int. When an expression runs, a number is an int64 or an exact
// decimal, and nothing is ever a binary fraction.
package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

const (
	maxSource = 4096
	// maxCost stops an expression after about a tenth of a second, since it runs inside a step.
	maxCost = 1_000_000
)

var base = sync.OnceValue(func() *cel.Env {
	env, err := cel.NewEnv(append(numberFunctions(),
		cel.EnableMacroCallTracking(), cel.ParserExpressionSizeLimit(4*maxSource), cel.DefaultUTCTimeZone(true), ext.Strings(),
	)...)
	if err != nil {
		panic(err) // the options are constants
	}
	return env
})

// An Env is the variables that expressions may read.
type Env struct {
	vars map[string]*Type
	cel  func() (*cel.Env, error)
}

// NewEnv keeps vars.
func NewEnv(vars map[string]*Type) *Env {
	return &Env{vars, sync.OnceValues(func() (*cel.Env, error) {
		p := &provider{Provider: base().CELTypeProvider(), objects: map[string]*Type{}}
		options := []cel.EnvOption{cel.CustomTypeProvider(p)}
		for name, t := range vars {
			options = append(options, cel.Variable(name, p.declare(t)))
		}
		return base().Extend(options...)
	})}
}

// An Expr is a checked expression. It is safe for concurrent use.
type Expr struct {
	// Source is what the user wrote, or a part of it.
	Source string
	// Type is nil if it shows only when the expression runs.
	Type *Type
	// Reads lists the variables that it names.
	Reads []string

	program cel.Program
}

// Compile checks an expression. An error is one line for the user.
func (e *Env) Compile(source string) (*Expr, error) {
	parsed, err := parse(source)
	if err != nil {
		return nil, err
	}
	env, err := e.cel()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return nil, e.explain(issues)
	}
	x := &Expr{Source: readable(source), Type: fromCEL(checked.OutputType(), env.CELTypeProvider().(*provider))}
	options := []cel.ProgramOption{cel.CustomDecoratorV2(exactly)}
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		switch node.Kind() {
		case ast.IdentKind:
			if _, ok := e.vars[node.AsIdent()]; ok && !slices.Contains(x.Reads, node.AsIdent()) {
				x.Reads = append(x.Reads, node.AsIdent())
			}
		case ast.CallKind:
			if call := node.AsCall(); call.FunctionName() == "double" {
				err = errors.New("double is not exact: use decimal")
			} else if call.IsMemberFunction() { // replace and its like can multiply a text
				options = append(options[:1], cel.CostLimit(maxCost))
			}
		case ast.ComprehensionKind:
			options = append(options[:1], cel.CostLimit(maxCost))
		default:
		}
	}))
	if err == nil {
		x.program, err = env.Program(checked, options...)
	}
	return x, err
}

var (
	fraction = regexp.MustCompile(`^-?\s*\d*\.?\d+([eE][-+]?\d+)?`)
	wrapped  = regexp.MustCompile(`decimal\("(-?[\d.eE+-]+)"\)`)
)

// parse reads each literal with a point as a decimal, from its own digits.
func parse(source string) (*cel.Ast, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("the expression has %d bytes, and the limit is %d", len(source), maxSource)
	}
	parsed, issues := base().Parse(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf("%q cannot be read: %s", source, issues.Errors()[0].Message)
	}
	var starts []int
	ast.PreOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if node.Kind() == ast.LiteralKind && node.AsLiteral().Type() == types.DoubleType {
			at, _ := parsed.NativeRep().SourceInfo().GetOffsetRange(node.ID())
			starts = append(starts, len(string([]rune(source)[:at.Start])))
		}
	}))
	if len(starts) == 0 {
		return parsed, nil
	}
	slices.Sort(starts)
	for _, start := range slices.Backward(slices.Compact(starts)) {
		digits := fraction.FindString(source[start:])
		source = fmt.Sprintf("%sdecimal(%q)%s", source[:start], strings.Join(strings.Fields(digits), ""), source[start+len(digits):])
	}
	parsed, issues = base().Parse(source)
	return parsed, issues.Err()
}

func readable(source string) string {
	return strings.Join(strings.Fields(wrapped.ReplaceAllString(source, "$1")), " ")
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '(.*?)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '[_@]?(.*?)_?' applied to '(.*)'$`)
	intWord    = regexp.MustCompile(`\bint\b`)
)

func (e *Env) explain(issues *cel.Issues) error {
	message := issues.Errors()[0].Message
	if m := undeclared.FindStringSubmatch(message); m != nil {
		return fmt.Errorf("unknown name %q: here there are %s", m[1], strings.Join(sortedKeys(e.vars), ", "))
	}
	if m := noOverload.FindStringSubmatch(message); m != nil {
		message = fmt.Sprintf("type error: %s does not apply to %s", m[1], m[2])
	}
	message = strings.Replace(message, "undefined field", "unknown field", 1)
	return errors.New(intWord.ReplaceAllString(strings.ReplaceAll(message, "@{", "{"), "number"))
}

// Vars gives the value of a variable.
type Vars func(name string) Value

// ResolveName implements CEL's activation.
func (v Vars) ResolveName(name string) (any, bool) {
	value := v(name)
	return value, value != nil
}

// Parent is nil.
func (Vars) Parent() interpreter.Activation { return nil }

// Eval runs the expression.
func (x *Expr) Eval(vars Vars) (Value, error) {
	value, _, err := x.program.Eval(vars)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", x.Source, err)
	}
	return value, nil
}

// Holds runs a condition.
func (x *Expr) Holds(vars Vars) (bool, error) {
	value, err := x.Eval(vars)
	if _, ok := value.(types.Bool); err == nil && !ok {
		err = fmt.Errorf("%s is neither true nor false", x.Source)
	}
	return value == ref.Val(types.True), err
}

// A Logic is an expression taken apart at its outermost && and ||.
type Logic struct {
	All, Any []Logic
	// Source is set for what cannot be taken apart. Name and Field are set too, if it is Name.Field.
	Source, Name, Field string
}

// Split reads an expression, and does not check it.
func Split(source string) (Logic, error) {
	parsed, err := parse(source)
	if err != nil {
		return Logic{}, err
	}
	return split(parsed.NativeRep().Expr(), parsed.NativeRep().SourceInfo())
}

func split(node ast.Expr, info *ast.SourceInfo) (l Logic, err error) {
	if name := node.AsCall().FunctionName(); name == operators.LogicalAnd || name == operators.LogicalOr {
		parts := make([]Logic, len(node.AsCall().Args()))
		for i, arg := range node.AsCall().Args() {
			if parts[i], err = split(arg, info); err != nil {
				return l, err
			}
		}
		if name == operators.LogicalAnd {
			return Logic{All: parts}, nil
		}
		return Logic{Any: parts}, nil
	}
	if s := node.AsSelect(); node.Kind() == ast.SelectKind && !s.IsTestOnly() && s.Operand().Kind() == ast.IdentKind {
		l.Name, l.Field = s.Operand().AsIdent(), s.FieldName()
	}
	l.Source, err = cel.ExprToString(node, info)
	return l, err
}

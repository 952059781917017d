// Package expr is CEL over JSON, with exact numbers.
//
// The checker knows one kind of number, under CEL's name int. When an expression runs, a number is an int64 or an exact
// decimal, and nothing is ever a binary fraction.
package expr

import (
	"cmp"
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
	// These bound the checker's work, which grows steeply with a type. Macros can stack lists, and each {k: k} can double a type.
	maxDepth        = 50
	maxComputedKeys = 8
	maxContainers   = 64 // in an expression with a macro
)

var base = sync.OnceValue(func() *cel.Env {
	env, err := cel.NewEnv(append(numberFunctions(),
		cel.EnableMacroCallTracking(), cel.ParserExpressionSizeLimit(4*maxSource), cel.ParserRecursionLimit(maxDepth),
		cel.DefaultUTCTimeZone(true), ext.Strings(),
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
		p := &provider{Provider: base().CELTypeProvider(), objects: map[string]*Type{}, declared: map[*Type]*types.Type{}}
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
	// Warning is an error that is certain if a part of it runs.
	Warning error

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
		return nil, e.explain(parsed, issues)
	}
	x := &Expr{Source: readable(source), Type: fromCEL(checked.OutputType(), env.CELTypeProvider().(*provider))}
	for _, ident := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.IdentKind)) {
		if _, ok := e.vars[ident.AsIdent()]; ok && !slices.Contains(x.Reads, ident.AsIdent()) && !isLocal(ident) {
			x.Reads = append(x.Reads, ident.AsIdent())
		}
	}
	options := []cel.ProgramOption{cel.CustomDecoratorV2(exactly), cel.CustomDecoratorV2(inOrder)}
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		switch node.Kind() {
		case ast.CallKind:
			if call := node.AsCall(); call.FunctionName() == "double" {
				err = errors.New("double is not exact: use decimal")
			} else if call.IsMemberFunction() { // replace and its like can multiply a text
				x.Warning = cmp.Or(x.Warning, checkZone(call))
				options = append(options[:2], cel.CostLimit(maxCost))
			}
		case ast.ComprehensionKind:
			options = append(options[:2], cel.CostLimit(maxCost))
		default:
		}
	}))
	if err == nil {
		x.program, err = env.Program(checked, options...)
	}
	return x, err
}

// isLocal reports whether a name is a macro's own, as is x in list.all(x, x > 0).
func isLocal(ident ast.NavigableExpr) bool {
	for child := ident; ; {
		parent, ok := child.Parent()
		if !ok {
			return false
		}
		if loop := parent.AsComprehension(); parent.Kind() == ast.ComprehensionKind && loop.IterVar() == ident.AsIdent() && loop.IterRange().ID() != child.ID() {
			return true
		}
		child = parent
	}
}

var (
	quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
	// habits are those of other languages and of word processors.
	habits = []struct {
		*regexp.Regexp
		remedy string
	}{
		{regexp.MustCompile(`[“”„‘’]`), `replace the curly quotes with " or '`},
		{regexp.MustCompile(`\x{a0}`), "replace the no-break space with a plain one"},
		{regexp.MustCompile(`\$\{|\{\{`), "name a variable without ${ } or {{ }}"},
		{regexp.MustCompile(`(?i)(^|[\s()])(and|or|not)[\s(]`), "write && for and, || for or, and ! for not"},
		{regexp.MustCompile(`[^&]&[^&]|[^|]\|[^|]`), "write && and || with two signs"},
		{regexp.MustCompile(`[^=!<>]=[^=]|<>`), "compare with == or !="},
		{regexp.MustCompile(`^\s*$`), "the expression is missing"},
	}
)

func unreadable(source, message string) error {
	if strings.Contains(message, "recursion") {
		message = fmt.Sprintf("it is nested or chained more than %d deep: compute a part in a task of its own", maxDepth)
	}
	bare := quoted.ReplaceAllString(source, `""`)
	for _, habit := range habits {
		if habit.MatchString(bare) {
			message = habit.remedy
			break
		}
	}
	return fmt.Errorf("%.200q cannot be read: %s", source, message)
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
		return nil, unreadable(source, issues.Errors()[0].Message)
	}
	var starts []int
	computedKeys, containers, macros := 0, 0, len(parsed.NativeRep().SourceInfo().MacroCalls())
	ast.PreOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if node.Kind() == ast.LiteralKind && node.AsLiteral().Type() == types.DoubleType {
			at, _ := parsed.NativeRep().SourceInfo().GetOffsetRange(node.ID())
			starts = append(starts, len(string([]rune(source)[:at.Start])))
		}
		if node.Kind() == ast.ListKind || node.Kind() == ast.MapKind {
			containers++
		}
		if node.Kind() == ast.MapKind && slices.ContainsFunc(node.AsMap().Entries(), func(e ast.EntryExpr) bool { return e.AsMapEntry().Key().Kind() != ast.LiteralKind }) {
			computedKeys++
		}
	}))
	if macros > 0 && containers > maxContainers {
		return nil, fmt.Errorf("the expression builds more than %d lists and mappings: compute a part in a task of its own", maxContainers)
	}
	if computedKeys > maxComputedKeys {
		return nil, fmt.Errorf("the expression has more than %d mappings with computed keys: put a fixed key in quotes", maxComputedKeys)
	}
	if len(starts) == 0 {
		return parsed, nil
	}
	slices.Sort(starts)
	for _, start := range slices.Backward(slices.Compact(starts)) {
		digits := fraction.FindString(source[start:])
		source = fmt.Sprintf("%sdecimal(%q)%s", source[:start], strings.Join(strings.Fields(digits), ""), source[start+len(digits):])
	}
	parsed, issues = base().Parse(source)
	if issues.Err() != nil {
		return nil, unreadable(readable(source), issues.Errors()[0].Message)
	}
	return parsed, nil
}

func readable(source string) string {
	return strings.Join(strings.Fields(wrapped.ReplaceAllString(source, "$1")), " ")
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '(.*?)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '[_@]?(.*?)_?' applied to '(.*)'$`)
	intWord    = regexp.MustCompile(`\bint\b`)
)

// typeOf knows variables and their fields. For anything else it gives nil.
func (e *Env) typeOf(node ast.Expr) *Type {
	if node.Kind() != ast.SelectKind {
		return e.vars[node.AsIdent()]
	}
	if t := e.typeOf(node.AsSelect().Operand()); t != nil {
		return t.Fields[node.AsSelect().FieldName()].Type
	}
	return nil
}

func (e *Env) explain(parsed *cel.Ast, issues *cel.Issues) error {
	message := issues.Errors()[0].Message
	if m := undeclared.FindStringSubmatch(message); m != nil {
		return fmt.Errorf("unknown name %q: here there are %s", m[1], strings.Join(sortedKeys(e.vars), ", "))
	}
	if m := noOverload.FindStringSubmatch(message); m != nil {
		message = fmt.Sprintf("type error: %s does not apply to %s", m[1], m[2])
	}
	if field, ok := strings.CutPrefix(message, "undefined field "); ok {
		message = "unknown field " + field
		for _, node := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.KindMatcher(ast.SelectKind)) {
			if t := e.typeOf(node.AsSelect().Operand()); node.ID() == issues.Errors()[0].ExprID && t != nil && len(t.Fields) > 0 {
				message += ": there are " + strings.Join(sortedKeys(t.Fields), ", ")
			}
		}
		return errors.New(message)
	}
	return errors.New(intWord.ReplaceAllString(strings.ReplaceAll(message, "@{", "{"), "number"))
}

// Vars gives the value of a variable.
type Vars func(name string) Value

// ResolveName implements CEL's activation.
func (v Vars) ResolveName(name string) (any, bool) {
	if v == nil {
		return nil, false
	}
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

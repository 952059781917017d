// Package expr is CEL over JSON, with exact numbers.
//
// To CEL's type checker, every number is an int. At run time a number is an int64 or an exact decimal, and never a float.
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
	// These bound the type checker's time, which grows steeply with the size of a type. Macros can nest lists, and each
	// {k: k} can double a type.
	maxDepth        = 50
	maxComputedKeys = 8
	maxContainers   = 64 // in an expression with a macro

	splitRemedy = "compute a part in a task of its own"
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

// NewEnv declares variables with their types. The caller must not change vars afterwards.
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
	// Type is nil if it is known only at run time.
	Type *Type
	// Reads lists the variables that it names.
	Reads []string
	// Warning, unless nil, is an error that some part of the expression gives whenever that part is evaluated.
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
	costly := false
	for _, node := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.AllMatcher()) {
		call := node.AsCall()
		if call.FunctionName() == "double" {
			return nil, errors.New("double is not exact: use decimal")
		}
		if call.IsMemberFunction() {
			x.Warning = cmp.Or(x.Warning, checkZone(call))
		}
		// Only loops, and methods such as replace that can multiply a text, can take long. Tracking cost slows the others.
		costly = costly || call.IsMemberFunction() || node.Kind() == ast.ComprehensionKind
	}
	options := []cel.ProgramOption{cel.CustomDecoratorV2(replaceCall), cel.CustomDecoratorV2(orderLiteral)}
	if costly {
		options = append(options, cel.CostLimit(maxCost))
	}
	x.program, err = env.Program(checked, options...)
	return x, err
}

// isLocal reports whether a name is a macro's loop variable, as is x in list.all(x, x > 0).
func isLocal(ident ast.NavigableExpr) bool {
	child := ident
	for parent, ok := child.Parent(); ok; parent, ok = child.Parent() {
		loop := parent.AsComprehension()
		if parent.Kind() == ast.ComprehensionKind && loop.IterVar() == ident.AsIdent() && loop.IterRange().ID() != child.ID() {
			return true
		}
		child = parent
	}
	return false
}

var (
	quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`)
	// habits are common slips that come from other languages and from word processors.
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

func syntaxError(source, message string) error {
	if strings.Contains(message, "recursion") {
		message = fmt.Sprintf("it is nested or chained more than %d deep: %s", maxDepth, splitRemedy)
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

// parse rewrites each literal such as 0.1 as decimal("0.1"), since CEL would round it to a float.
func parse(source string) (*cel.Ast, error) {
	if len(source) > maxSource {
		return nil, fmt.Errorf("the expression has %d bytes, and the limit is %d", len(source), maxSource)
	}
	parsed, issues := base().Parse(source)
	if issues.Err() != nil {
		return nil, syntaxError(source, issues.Errors()[0].Message)
	}
	var starts []int // of the literals with a point
	hasComputedKey := func(e ast.EntryExpr) bool { return e.AsMapEntry().Key().Kind() != ast.LiteralKind }
	computedKeys, containers, macros := 0, 0, len(parsed.NativeRep().SourceInfo().MacroCalls())
	ast.PreOrderVisit(parsed.NativeRep().Expr(), ast.NewExprVisitor(func(node ast.Expr) {
		if node.Kind() == ast.LiteralKind && node.AsLiteral().Type() == types.DoubleType {
			at, _ := parsed.NativeRep().SourceInfo().GetOffsetRange(node.ID())
			starts = append(starts, len(string([]rune(source)[:at.Start])))
		}
		if node.Kind() == ast.ListKind || node.Kind() == ast.MapKind {
			containers++
		}
		if node.Kind() == ast.MapKind && slices.ContainsFunc(node.AsMap().Entries(), hasComputedKey) {
			computedKeys++
		}
	}))
	if macros > 0 && containers > maxContainers {
		return nil, fmt.Errorf("the expression builds more than %d lists and mappings: %s", maxContainers, splitRemedy)
	}
	if computedKeys > maxComputedKeys {
		return nil, fmt.Errorf("the expression has more than %d mappings with computed keys: "+
			"put a fixed key in quotes", maxComputedKeys)
	}
	if len(starts) == 0 {
		return parsed, nil
	}
	slices.Sort(starts)
	for _, start := range slices.Backward(slices.Compact(starts)) {
		digits := fraction.FindString(source[start:])
		source = source[:start] + `decimal("` + strings.Join(strings.Fields(digits), "") + `")` + source[start+len(digits):]
	}
	parsed, issues = base().Parse(source)
	if issues.Err() != nil {
		return nil, syntaxError(readable(source), issues.Errors()[0].Message)
	}
	return parsed, nil
}

// readable undoes parse's rewriting, and puts the source on one line.
func readable(source string) string {
	return strings.Join(strings.Fields(wrapped.ReplaceAllString(source, "$1")), " ")
}

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '(.*?)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '[_@]?(.*?)_?' applied to '(.*)'$`)
	intWord    = regexp.MustCompile(`\bint\b`)
)

// typeOf returns the type of a variable or of a field of one, and nil for any other node.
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

// Parent implements CEL's activation.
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
	// Source is set for a leaf. If the leaf has the form Name.Field, those are set too.
	Source, Name, Field string
}

// Split parses an expression into its Logic, and does not check names or types.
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

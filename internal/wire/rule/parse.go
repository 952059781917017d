package rule

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxBytes lets a rule name every one of 256 parties once.
	MaxBytes = 20_000
	// MaxDepth bounds the nesting of brackets, and with it the cost of a rule.
	MaxDepth = 8
)

// The rules that name no party.
const (
	All      = "all"
	Any      = "any"
	Majority = "majority"
)

var token = regexp.MustCompile(`[a-z0-9_-]+|\S`)

type parser struct {
	tokens  []string
	parties []string // nil if any name will do
}

// Parse reads a rule over some parties, and returns it with its canonical text. Letter case and spacing do not matter. If
// parties is nil, the rule may name anyone, and only the text is meaningful.
func Parse(source string, parties []string) (r Rule, canonical string, err error) {
	if len(source) > MaxBytes {
		return r, "", fmt.Errorf("the rule has %d bytes, and the limit is %d", len(source), MaxBytes)
	}
	source = strings.ToLower(strings.TrimSpace(source))
	if need, ok := map[string]int{All: len(parties), Any: 1, Majority: len(parties)/2 + 1}[source]; ok {
		r.need = need
		for _, party := range parties {
			r.of = append(r.of, Rule{party: party})
		}
		return r, source, nil
	}
	p := &parser{token.FindAllString(source, -1), parties}
	if r, err = p.or(0); err == nil && len(p.tokens) > 0 {
		err = p.unexpected(`"and", "or" or the end`)
	}
	if err != nil {
		const example = "buyer and 2 of (bank-a, bank-b, bank-c)"
		return r, "", fmt.Errorf("rule %.70q: %w; write all, any, majority, or such as: %s", source, err, example)
	}
	return r, r.String(), nil
}

func (p *parser) take(want string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == want
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *parser) unexpected(want string) error {
	if len(p.tokens) == 0 {
		return fmt.Errorf("it ends where %s should follow", want)
	}
	return fmt.Errorf("%.70q stands where %s should", p.tokens[0], want)
}

func (p *parser) list(separator string, item func() (Rule, error)) (parts []Rule, err error) {
	for more := true; more && err == nil; more = p.take(separator) {
		var part Rule
		part, err = item()
		parts = append(parts, part)
	}
	return parts, err
}

func (p *parser) or(depth int) (Rule, error) {
	if depth > MaxDepth {
		return Rule{}, fmt.Errorf("its brackets are nested more than %d deep", MaxDepth)
	}
	parts, err := p.list("or", func() (Rule, error) {
		parts, err := p.list("and", func() (Rule, error) { return p.operand(depth) })
		return combine(len(parts), parts), err
	})
	return combine(1, parts), err
}

func (p *parser) operand(depth int) (Rule, error) {
	if len(p.tokens) > 1 && p.tokens[1] == "of" {
		return p.threshold(depth)
	}
	if p.take("(") {
		r, err := p.or(depth + 1)
		if err == nil && !p.take(")") {
			err = p.unexpected(`")"`)
		}
		return r, err
	}
	if len(p.tokens) == 0 || !isParty(p.tokens[0]) {
		return Rule{}, p.unexpected("a party")
	}
	name := p.tokens[0]
	p.tokens = p.tokens[1:]
	if p.parties != nil && !slices.Contains(p.parties, name) {
		return Rule{}, fmt.Errorf("%.70s is not among the parties", name)
	}
	return Rule{party: name}, nil
}

func isParty(token string) bool {
	reserved := []string{"and", "or", "of", All, Any, Majority}
	return !slices.Contains(reserved, token) && strings.Trim(token, "abcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

func (p *parser) threshold(depth int) (Rule, error) {
	need, err := strconv.Atoi(p.tokens[0])
	if err != nil {
		return Rule{}, p.unexpected("a number")
	}
	p.tokens = p.tokens[2:]
	if !p.take("(") {
		return Rule{}, p.unexpected(`"("`)
	}
	parts, err := p.list(",", func() (Rule, error) { return p.or(depth + 1) })
	seen := map[string]bool{}
	for _, part := range parts {
		seen[part.String()] = true
	}
	switch {
	case err != nil:
		return Rule{}, err
	case !p.take(")"):
		return Rule{}, p.unexpected(`"," or ")"`)
	case need < 1 || need > len(parts):
		return Rule{}, fmt.Errorf("%d of %d can never decide anything", need, len(parts))
	case len(seen) < len(parts):
		return Rule{}, errors.New(`a list after "of" names something twice`)
	}
	return combine(need, parts), nil
}

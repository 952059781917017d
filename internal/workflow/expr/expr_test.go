package expr

import (
	"strings"
	"testing"
)

var (
	order = ObjectOf(map[string]*Type{"total": Decimal, "count": Int, "sku": String, "lines": ListOf(ObjectOf(map[string]*Type{"price": Decimal}))})
	env   = NewEnv(map[string]*Type{"order": order, "loose": nil})
)

func vars(name string) Value {
	return map[string]Value{
		"order": Read([]byte(`{"total": 900.00, "count": 3, "sku": "é", "lines": [{"price": 0.1}, {"price": 0.2}]}`)),
		"loose": Read([]byte(`{"big": 12345678901234567890.12, "huge": 1e999, "text": "7"}`)),
	}[name]
}

func run(source string) (string, error) {
	x, err := env.Compile(source)
	if err != nil {
		return "", err
	}
	value, err := x.Eval(vars)
	if err != nil {
		return "", err
	}
	data, err := Write(value)
	return string(data), err
}

func TestAmountsStayExact(t *testing.T) {
	for source, want := range map[string]string{
		`0.1 + 0.2 == 0.3`:                            "true",
		`sum(order.lines.map(l, l.price))`:            "0.3",
		`order.total`:                                 "900.00",
		`order.total <= 900.00 && 900 == order.total`: "true",
		`order.total > 899.99999999999999999999`:      "true",
		`order.sku == "é" && order.total > -0.5`:      "true",
		`loose.big + 0.01`:                            "12345678901234567890.13",
		`9223372036854775807 + 1`:                     "9223372036854775808",
		`order.count * 19.90`:                         "59.70",
		`7 / 2`:                                       "3.5",
		`10.00 / 4`:                                   "2.50",
		`100 / 10`:                                    "10",
		`round(100 / 3, 2)`:                           "33.33",
		`round(-2.345, 2)`:                            "-2.35",
		`1 - 2.5`:                                     "-1.5",
		`-order.total`:                                "-900.00",
		`7 % 2`:                                       "1",
		`string(order.total) + " EUR"`:                `"900.00 EUR"`,
		`int(2.9)`:                                    "2",
		`decimal(loose.text) + 1`:                     "8",
		`900 in [1.5, order.total]`:                   "true",
		`[1, {"a": 2}] == [1.0, {"a": 2.00}]`:         "true",
		`{"b": 1, "a": [null]}`:                       `{"a":[null],"b":1}`,
		`loose.map(k, k) + {"d": 1, "c": 1, "b": 1, "a": 1}.map(k, k)`: `["big","huge","text","a","b","c","d"]`,
		`has(loose.absent)`: "false",
		`timestamp("2026-03-02T09:00:00Z") + duration("90m")`: `"2026-03-02T10:30:00Z"`,
	} {
		if got, err := run(source); got != want || err != nil {
			t.Errorf("%s gives %s (%v), want %s", source, got, err, want)
		}
	}
}

func TestErrorsAreNamed(t *testing.T) {
	for source, want := range map[string]string{
		`ordre.total`:      `unknown name "ordre": here there are loose, order`,
		`order.totl`:       `unknown field 'totl'`,
		`order.total + ""`: `type error: + does not apply to (number, string)`,
		`order.total <`:    `cannot be read`,
		`double(1)`:        `not exact`,
		`1 / 0`:            `division by zero`,
		`loose.huge + 1`:   `at most 100 digits`,
		`loose.text > 1`:   `a string and a number do not go together`,
		`loose.absent`:     `no such key: absent`,
		strings.Repeat("[0,1,2,3,4,5,6,7,8,9].map(a, ", 7) + "1" + strings.Repeat(")", 7): "cost limit",
	} {
		if _, err := run(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", source, err, want)
		}
	}
}

func TestValuesAreCheckedAgainstTheirTypes(t *testing.T) {
	reference := `{"$ref": "` + strings.Repeat("a", 64) + `@firm"}`
	for data, want := range map[string]string{
		`{"total": 1, "count": 2.0, "sku": "", "lines": [], "more": 1}`:   "",
		`{"total": 1, "count": 2, "sku": "", "lines": ` + reference + `}`: "",
		`{"$ref": "x"}`: "input.count is missing: it must be int",
		`{"total": 1, "count": 2.5, "sku": "", "lines": []}`:               "input.count must be int, and is a number",
		`{"total": "1", "count": 2, "sku": "", "lines": []}`:               "input.total must be decimal, and is a string",
		`{"total": 1, "count": 2, "sku": "", "lines": [{"price": 1}, {}]}`: "input.lines[1].price is missing: it must be decimal",
	} {
		got := ""
		if err := order.Check("input", Read([]byte(data))); err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", data, got, want)
		}
	}
}

func TestSplitKeepsPrecedenceAndDigits(t *testing.T) {
	l, err := Split(`a.done || b.failed && order.lines.all(l, l.price <= 900.10)`)
	if err != nil || len(l.Any) != 2 || l.Any[0].Name != "a" || l.Any[1].All[0].Field != "failed" {
		t.Fatalf("%+v, %v", l, err)
	}
	if x, err := env.Compile(l.Any[1].All[1].Source); err != nil || x.Source != "order.lines.all(l, l.price <= 900.10)" {
		t.Errorf("%+v, %v", x, err)
	}
}

func TestAMacrosVariableIsNotRead(t *testing.T) {
	for source, want := range map[string]string{`[1].all(order, order > loose)`: "loose", `order.lines.all(order, order.price > 0)`: "order"} {
		if x, err := env.Compile(source); err != nil || strings.Join(x.Reads, " ") != want {
			t.Errorf("%s gives %+v (%v), want it to read %s", source, x, err, want)
		}
	}
}

func TestTheCheckersWorkIsBounded(t *testing.T) {
	for _, c := range []struct {
		limit  int
		source func(n int) string
		want   string
	}{
		{maxComputedKeys, func(n int) string { return "[1]" + strings.Repeat(".map(k, {k: k})", n) }, "computed keys"},
		{maxDepth - 1, func(n int) string { return strings.Repeat("[", n) + "1" + strings.Repeat("]", n) }, "more than 50 deep"},
		{maxContainers - 1, func(n int) string { return "[" + strings.Repeat("[1],", n) + "].all(l, true)" }, "more than 64 lists"},
		{maxSource, func(n int) string { return `"` + strings.Repeat("x", n-2) + `"` }, "the limit is 4096"},
	} {
		if _, err := env.Compile(c.source(c.limit)); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		if _, err := env.Compile(c.source(c.limit + 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("past the limit: %v, want %s", err, c.want)
		}
	}
}

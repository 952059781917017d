package plan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/workflow/expr"
)

func sample(t testing.TB, name string) File {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return File{name, string(data)}
}

// tasks is a process whose first task is on line 3.
func tasks(lines ...string) File {
	return File{"p.yaml", "process: p\ntasks:\n  " + strings.Join(lines, "\n  ") + "\n"}
}

// compiled also checks that the stored form of the definition gives the same digest.
func compiled(t *testing.T, files ...File) *Definition {
	t.Helper()
	d, err := Compile(files)
	if err != nil {
		t.Fatal(err)
	}
	if again, err := Compile(d.Files); err != nil || again.Digest != d.Digest || !slices.Equal(again.Files, d.Files) {
		t.Fatalf("the stored files give %+v, %v, and were %+v", again, err, d.Files)
	}
	return d
}

// refused demands exactly one error, which starts as wanted.
func refused(t *testing.T, want string, files ...File) {
	t.Helper()
	_, err := Compile(files)
	if m, _ := errors.AsType[ErrorList](err); len(m) != 1 || !strings.HasPrefix(m.Error(), want) {
		t.Errorf("%.300s\n got %.900v\nwant %s", files[0].Text, err, want)
	}
}

func same[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// computed gives a value as JSON, with variables that are the fields of a JSON object.
func computed(t *testing.T, v *Value, variables string) string {
	t.Helper()
	object := expr.Read([]byte(variables)).(interface {
		Find(expr.Value) (expr.Value, bool)
	})
	data, err := v.JSON(func(name string) expr.Value {
		value, _ := object.Find(expr.Text(name))
		return value
	})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func names(b *Block, g TaskSet) string {
	var found []string
	for task := range g.All {
		found = append(found, b.Tasks[task].Name)
	}
	return strings.Join(found, " ")
}

func TestEachKindOfTask(t *testing.T) {
	d := compiled(t, sample(t, "repair.yaml"))
	task := d.Root.Task
	var got []Kind
	for _, task := range d.Root.Tasks {
		got = append(got, task.Kind)
	}
	is := func(what, want string, got ...any) {
		t.Helper()
		same(t, what, strings.TrimSpace(fmt.Sprintln(got...)), want)
	}
	is("kinds", "[call set ask sleep wait send answer read write tasks process pattern each]", got)
	is("process", "repair saga P30D device.received", d.Name, d.Root.Transaction, d.Root.Timeout.Constant(), d.Start.Event.Type)
	is("input", "{device: string, note?: string, parts: [{price: decimal, sku: string}]}", d.Root.Input)
	is("handlers", "[close-case fit label measure open-case wrap]", d.Handlers())
	c := task("inspect")
	is("call", "9 [open-case measure] 3 2s close-case true true", c.Line, c.Handlers, c.Retries, c.RetryAfter, c.Undo, c.Caught, c.TimeoutCaught)
	is("set", `{"rush":false,"total":20.20}`, computed(t, task("quote").Value, `{"input": {"parts": [{"price": 0.1}, {"price": 0.2}]}}`))
	is("ask", "09:00 Repair it?\nAnswer by noon.", task("approve").At.Constant(), task("approve").Value.Constant())
	is("sleep", "2h0m0s", task("cool").Max)
	w := task("paid")
	is("wait", "false [event quote] cleared cool.done", w.AnyOne, w.Selectors[0].If.Reads, w.Selectors[1].Type, w.Cancel.Source)
	s := task("order")
	notify, err := s.Notify.Texts(nil)
	is("send", "3A4 seller PT2H [shipper] <nil>", s.PIP, s.Party.Constant(), s.Perform.Constant(), notify, err)
	is("answer", "saga document.total <= 500.00", task("invoice").Body.Transaction, task("invoice").Body.Accept.Source)
	is("read", `shelf "d1"`, task("stock").Type.Constant(), computed(t, task("stock").ID, `{"input": {"device": "d1"}}`))
	is("write", "[1]", computed(t, task("book").Value, `{"stock": {"output": [1]}}`))
	is("tasks", "true label.done true false", d.Blocks["/pack"] == task("pack").Body,
		task("pack").Body.Done.Source, task("pack").Caught, task("pack").TimeoutCaught)
	is("process", "true", task("again").Body == d.Root)
	is("pattern", "Shortest-Path shipper", task("route").Value.Constant(), task("route").Party.Constant())
	item := d.Blocks["/fit"].Tasks[0]
	is("each", `2 call {"place":1,"sku":"a"}`, task("fit").Width.Constant(), item.Kind, computed(t, item.With, `{"item": {"sku": "a"}, "index": 1}`))
	is("readers, through a condition and from inside a compound task", "approve paid pack", names(d.Root, task("quote").Readers))
}

func TestLoops(t *testing.T) {
	// Each task has its gate, and then its Back, Loop and Readers.
	for name, rows := range map[string][][5]string{
		"simple": {
			{"a", "start", "", "", "b"},
			{"b", "a.done || c.failed", "c", "b c d", "b c"},
			{"c", "b.done", "", "", "b d"},
			{"d", "c.done", "", "", "b"},
		},
		"self": {{"a", "start || a.failed", "a", "a", "a"}},
		"by a condition": {
			{"a", "start || b.done && b.output.again", "b", "a b", "a b"},
			{"b", "a.done", "", "", "a"},
		},
		"nested": {
			{"a", "start || d.failed", "d", "a b c d", "a b"},
			{"b", "a.done || c.failed", "c", "b c d", "a b c"},
			{"c", "b.done", "", "", "a b d"},
			{"d", "c.done", "", "", "a b"},
		},
		"an OR join inside": {
			{"a", "start || d.failed", "d", "a b c d", "a b c"},
			{"b", "a.done", "", "", "a d"},
			{"c", "a.failed", "", "", "a d"},
			{"d", "b.done || c.done", "", "", "a"},
		},
		"a macro's variable is no task": {
			{"a", "[1].all(b, b > 0)", "", "", "b"},
			{"b", "a.done", "", "", ""},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var lines []string
			for _, row := range rows {
				lines = append(lines, fmt.Sprintf("%s: {call: x, when: %q}", row[0], row[1]))
			}
			b := compiled(t, tasks(lines...)).Root
			for i, task := range b.Tasks {
				same(t, task.Name, [3]string{names(b, task.Back), names(b, task.Loop), names(b, task.Readers)}, [3]string(rows[i][2:]))
			}
		})
	}
}

func TestEveryErrorIsShownInOrder(t *testing.T) {
	_, err := Compile([]File{tasks("a: {call: x, when: start || b.done}", "b: {call: x, when: start || a.done}", "c: {process: c.yaml}"),
		{"c.yaml", tasks("d: {call: x}").Text}})
	same(t, "two entries", fmt.Sprint(err), "p.yaml:3: the loop through a can be entered at several tasks: give it one first task\n"+
		"p.yaml:4: the loop through b can be entered at several tasks: give it one first task")
	_, err = Compile([]File{tasks("a: {call: x, when: b.done}", "b: {call: x, when: a.done}")})
	same(t, "no entry", fmt.Sprint(err), "p.yaml:3: task a is unreachable: its gate (b.done) can never open\n"+
		"p.yaml:4: task b is unreachable: its gate (a.done) can never open")
}

func TestErrorsHaveTheirLineAndRemedy(t *testing.T) {
	const head = "process: p\ninput: {n: int, s: string}\ntasks:\n  a: {call: x, returns: {ok: bool}}\n  b:\n    "
	// The keys of task b start on line 6.
	for _, c := range [][2]string{
		{"cal: x", "5: task b must have exactly one of call, set,"},
		{"call: x\nset: 1", "5: task b must have exactly one of"},
		{"call: x\nwen: a.done", `7: unknown key "wen": use call, when,`},
		{"each: [1]\ncall: x\nwen: a.done", `8: unknown key "wen": use call, when,`},
		{"call: x\nat: 1h\nat: 2h", `8: "at" is given twice: remove or rename one`},
		{"call: x\nretry: {times: 3, backoff: 2}", "7: backoff multiplies the pause: add after"},
		{"call: x\nretry: {times: 3, after: 1s, backoff: 0.5}", `7: "0.5" is not a factor from 1 to 100`},
		{"call: x\nretry: {times: 3, after: 1s, max: 1h}", "7: max bounds a pause that grows"},
		{"wait: {event: e, if: event.data.qty > 0}\nreturns: {quantity: int}", "6: unknown field 'qty': there are quantity"},
		{"wait: result\nreturns: {ok: bool}", "6: a result cannot be turned away"},
		{"call: a b", `6: "a b" is not a name: use 1 to 64`},
		{"call: x\nwhen: c.done", `7: unknown name "c": here there are a, b, id, input, now, sender`},
		{"call: x\nwhen: a.finished", "7: unknown field 'finished': there are aborted, committed, done,"},
		{"call: x\nwhen: a.output.okay", "7: unknown field 'okay': there are ok"},
		{"call: x\nwhen: a", "7: a is a task: name one of its states, such as a.done"},
		{"call: x\nwhen: input.s", "7: type error: input.s is not a condition, but string"},
		{"call: x\nwhen: input.s > 1", "7: type error: > does not apply to (string, number)"},
		{"call: x\nwhen: a.done && a.failed", "7: task b is unreachable: its gate (a.done && a.failed) can never open"},
		{"call: x\nwhen: b.done", "7: task b is unreachable"},
		{"call: x\nwhen: 1 > 2", "7: task b is unreachable"},
		{"call: x\nwhen: a.timed_out", "7: a has no timeout, so it never times out: give it one, or use a.failed"},
		{"call: x\nwhen: =", `7: "" cannot be read: the expression is missing`},
		{"call: x\nwhen:", "7: a single value is expected here"},
		{"call: x\nwhen: !a.done", "7: " + tagRemedy},
		{"call: x\nwhen: ! a.done", "7: " + tagRemedy},
		{"call: x\nwhen: !(a.done)", "7: " + tagRemedy},
		{"call: x\nwhen: !a.done && input.n > 1", "7: " + tagRemedy},
		{"call: x\nwhen: !a.done || input.n > 1", "7: " + tagRemedy},
		{"set: {ok: !a.done }", "6: " + tagRemedy},
		{"!!merge set: 1", "6: " + tagRemedy},
		{"call: x\nwhen: a.done and input.n > 1", `7: "a.done and input.n > 1" cannot be read: write && for and, || for or, and ! for not`},
		{"call: x\nwhen: a.done OR a.failed", `7: "a.done OR a.failed" cannot be read: write && for and`},
		{"call: x\nwhen: input.s = 'x and y'", `7: "input.s = 'x and y'" cannot be read: compare with == or !=`},
		{"call: x\nwhen: input.s == “x”", `7: "input.s == “x”" cannot be read: replace the curly quotes`},
		{"call: x\nwhen: 'x' == input.s", "7: a value that starts with a quote must end with it"},
		{"ask: “Is it good?”", `6: "“Is it good?”": replace the curly quotes`},
		{"call: x\n\u00a0\u00a0when: a.done", `7: "\u00a0\u00a0when": replace the no-break or invisible space`},
		{"call: x\nwith: {a: =round(input.n, 2)}", `7: "2)" has no value: inside { }, write name: value, and put a value that holds a comma in quotes`},
		{"set: {text: Hello, world}", `6: "world" has no value`},
		{"set: [=round(input.n, 2)]", `6: "round(input.n" lacks a ): inside [ ] a comma ends the value`},
		{"set: {a: =input.l[0]}", "6: " + flowRemedy},
		{"set: {a: ${input.n}}", "6: " + flowRemedy},
		{"set: ${input.n}", `6: ${input.n} is not filled in: start the value with =, as in =input.n or ="text " + input.n`},
		{`ask: "Is {{ input.s }} good?"`, "6: {{ input.s }} is not filled in"},
		{"set: {{input.n}}", "6: a key must be a name: for a variable's value write =input.x"},
		{"set: input.n", "6: input.n would be taken as text: write =input.n for its value, or put the text in quotes"},
		{"set: {v: a.output.ok}", "6: a.output.ok would be taken as text"},
		{"set: 007", "6: 007 could be a number or a text"},
		{"set: 1e200", `6: "1e200" is not a number with at most 100 digits: if it is a text, put it in quotes`},
		{"set: {n: x}\nreturns: {n: int}", "6: type error: the value.n must be int, and is string"},
		{"set: [x]\nreturns: [int]", "6: type error: an item of the value must be int, and is string"},
		{"set: {}\nreturns: {n: int}", "6: type error: the value lacks the field n"},
		{"call: x\nreturns: text", `7: unknown type "text": use string,`},
		{"call: x\nreturns: [int, string]", "7: a list's type has one item, such as [int]"},
		{"call: x\nreturns:\n  note: string?", "8: the ? of an optional field goes after its name"},
		{"call: x\ntimeout: 5", `7: "5" is not a duration: write it as 90s, 2h30m, PT2H or P3D`},
		{"call: x\ntimeout: 2d", `7: "2d" is not a duration: write it as P2D`},
		{"call: x\ntimeout: =input.n", "7: type error: input.n is a number, and a duration needs a unit"},
		{"call: x\nat: noon", `7: "noon" is not a start time: write it as`},
		{"call: x\nretry: 3", "7: a mapping is expected here, with keys from: times, after"},
		{"call: x\nretry: {after: 1s}", "7: times is missing"},
		{"call: x\nundo: y", "7: undo runs when a transaction aborts, and there is none: add transaction: saga"},
		{"call: x\ncommit: y", "7: commit needs transaction: two-phase"},
		{"call: x\nwidth: 2", "7: width needs each"},
		{"call: x\neach: [1]\nwidth: 0", "8: width is how many items run at once: give a whole number from 1"},
		{"call: x\neach: =input.n", "7: type error: each must be [any], and is decimal"},
		{"ask:", "6: a single value is expected here"},
		{"process:", "6: a single value is expected here"},
		{"sleep: =input.s", "6: a computed sleep needs a bound: add max, such as 24h"},
		{"sleep: 2h\nmax: 1h", "6: the sleep is longer than its max"},
		{"wait: [x, y]", "6: a wait is for one event, or has all or any"},
		{"send: {pip: 3A4, document: {}}", "6: to is missing"},
		{"send: {pip: 3A4, to: s, document: {}, notify: {a: b}}", "6: type error: a party must be string"},
		{"read: {type: t, id: [1]}", "6: type error: a single value is expected here, not [decimal]"},
		{"tasks: {}\ndone: c.done", "6: there must be at least one task here"},
		{"tasks:\n  - c: {call: x}", "7: a mapping is expected here: write each entry as name: value"},
		{"tasks:\n  c: {call: x, when: a.done}", "7: a is outside this compound task"},
		{"tasks: {c: {call: x}}\ndone: c.done && c.failed", "7: b can never be done"},
		{"tasks: {c: {call: x}}\ntransaction: xa", `7: unknown transaction "xa": use saga or two-phase`},
		{"tasks: {c: {call: x}}\nparties: [s]", "7: parties needs transaction: two-phase"},
		{"tasks: {c: {call: x, commit: y}}\ntransaction: two-phase", "6: a task that prepares needs undo too"},
		{"tasks: {input: {call: x}}", `6: "input" has a meaning in expressions: give the task another name`},
		{"tasks:\n  check-stock: {call: x}\n  c: {call: x, when: check-stock.done}", `7: "check-stock" cannot be a task's name, which expressions use: write check_stock`},
	} {
		refused(t, "p.yaml:"+c[1], File{"p.yaml", head + strings.ReplaceAll(c[0], "\n", "\n    ")})
	}
	for text, want := range map[string]string{
		"# nothing":                             "1: the file is empty",
		"process:\u00a0p\ntasks: {}":            "1: replace the no-break",
		"hello":                                 "1: a mapping is expected here, with keys from: process,",
		"tasks: {a: {call: x}}":                 "1: process is missing",
		tasks("a: {call: x}").Text + "start: e": "4: a mapping is expected here, with keys from: event,",
		tasks("a: {call: x}").Text + "start: {answer: a}": "4: answer stands alone here",
	} {
		refused(t, "p.yaml:"+want, File{"p.yaml", text})
	}
}

func TestTextThatOnlyLooksLikeAnErrorStays(t *testing.T) {
	d := compiled(t, tasks(`a: {set: [a.pdf, example.com, "a.done", id, "='${x}'", "why?: so", !!str 007, it’s “so”, {b: null}]}`))
	same(t, "texts", computed(t, d.Root.Tasks[0].Value, "{}"), `["a.pdf","example.com","a.done","id","${x}","why?: so","007","it’s “so”",{"b":null}]`)
}

func TestCalledFiles(t *testing.T) {
	caller := func(name, task string) File { return File{name, tasks("a: " + task).Text} }
	callee := File{"d/sub/q.yaml", "process: q\ninput: {n: int}\nreturns: {m: int}\ntasks: {back: {process: ../p.yaml, when: input.n > 0}}\n"}
	first := File{"d/p.yaml", tasks("a: {process: sub/q.yaml, with: {n: 1}}", "b: {process: ./sub/q.yaml, when: a.output.m > 1}", "c: {process: loan.widl}").Text}
	loan := File{"d/loan.widl", sample(t, "loan.widl").Text}
	d := compiled(t, first, callee, loan, File{"d/unused.yaml", "?"})
	q := d.Blocks["d/sub/q.yaml:"]
	same(t, "files", len(d.Files), 3)
	same(t, "each file is one block", d.Root.Tasks[0].Body == q && d.Root.Tasks[1].Body == q && q.Tasks[0].Body == d.Root, true)
	changed := File{callee.Name, strings.Replace(callee.Text, "> 0", "> 1", 1)}
	same(t, "the digest covers a called file", compiled(t, first, changed, loan).Digest != d.Digest, true)

	for task, want := range map[string]string{
		"{process: sub/q.yaml, with: {n: x}}":         "type error: the input of q.n must be int, and is string",
		"{process: sub/q.yaml, returns: {m: string}}": "type error: the output of q.m must be string, and is int",
		"{process: gone.yaml}":                        "process names a file beside this one, and gone.yaml cannot be read",
		"{process: ../r.yaml}":                        "../r.yaml is outside the folder of the first definition: move it there, or below",
		"{process: ../d2/r.yaml}":                     "../d2/r.yaml is outside",
		"{process: /r.yaml}":                          "/r.yaml is outside",
		`{process: ..\r.yaml}`:                        `..\r.yaml has a backslash: write a path with /`,
	} {
		refused(t, "d/p.yaml:3: "+want, caller("d/p.yaml", task), callee, caller("r.yaml", "{call: x}"), caller("d2/r.yaml", "{call: x}"))
	}
	refused(t, "p.yaml:3: ../r.yaml is outside", caller("p.yaml", "{process: ../r.yaml}"), caller("../r.yaml", "{call: x}"))
	refused(t, `q.yaml:3: unknown name "b"`, tasks("b: {process: q.yaml}"), caller("q.yaml", "{set: =b.output}"))
	for _, folder := range []string{"/", "/srv/", "../"} {
		compiled(t, caller(folder+"p.yaml", "{process: q.yaml}"), caller(folder+"q.yaml", "{call: x}"))
	}
	if _, err := load("p.yaml", func(string) ([]byte, error) { return nil, fs.ErrNotExist }); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a first file that is missing gives %v", err)
	}
}

func numbered(format, separator string, n int) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		limit int
		file  func(n int) File
		want  string
	}{
		{MaxTasks, func(n int) File { return tasks(numbered("t%d: {call: x}", "\n  ", n)) }, "p.yaml:67: there can be at most 64 tasks here"},
		{MaxSelectors, func(n int) File { return tasks("a: {wait: {any: [" + numbered("e%d", ",", n) + "]}}") }, "p.yaml:3: a wait is for one event"},
		{maxChain, func(n int) File { return tasks("a: {call: [" + numbered("h%d", ",", n) + "]}") }, "p.yaml:3: a call names from 1 to 16"},
		{maxRetries, func(n int) File { return tasks(fmt.Sprintf("a: {call: x, retry: {times: %d}}", n)) }, "p.yaml:3: a whole number from 0 to 1000"},
		{int(MaxWait / time.Second), func(n int) File { return tasks(fmt.Sprintf("a: {sleep: %ds}", n)) }, "p.yaml:3: 316224001s is not between"},
		{MaxBytes, func(n int) File { // as stored, and so whatever its line ends are
			f := tasks("a: {call: x}", "#")
			return File{f.Name, strings.ReplaceAll(strings.Replace(f.Text, "#", strings.Repeat("#", 1+n-len(f.Text)), 1), "\n", "\r\n")}
		}, "p.yaml:1: the definition has more than 131072 bytes"},
		{maxNodes - 5, func(n int) File { return tasks("a: {set: [" + strings.Repeat("1,", n) + "]}") }, "p.yaml:3: the definition has more than 20000 values"},
		{maxDepth - 3, func(n int) File { return tasks("a: {set: " + strings.Repeat("[", n) + strings.Repeat("]", n) + "}") }, "p.yaml:3: values are nested more than 64 deep"},
		{MaxTasks, func(n int) File { return widl(numbered("interface T%d : Task {};", "\n", n)) }, "p.widl:65: p can have at most 64 tasks"},
		{maxFields, func(n int) File {
			return widl("struct S { long " + numbered("f%d", ",", n) + "; }; interface T : Task {};")
		}, "p.widl:1: a struct has at most 256"},
		{maxFields, func(n int) File {
			return widl("interface T : Task { long Done(" + numbered("out long f%d", ",", n) + "); };")
		}, "p.widl:1: an operation has at most 256"},
	} {
		compiled(t, c.file(c.limit))
		refused(t, c.want, c.file(c.limit+1))
	}
	half := "\n#" + strings.Repeat("x", MaxBytes/2)
	refused(t, "q.yaml:1: the definition has more than", tasks("a: {process: q.yaml}", half), File{"q.yaml", tasks("a: {call: x}", half).Text})
	_, err := Compile([]File{tasks("a: {set: [" + numbered("=x%d", ",", maxErrors+1) + "]}")})
	m, _ := errors.AsType[ErrorList](err)
	same(t, "errors", len(m), maxErrors)
}

func TestAnchors(t *testing.T) {
	d := compiled(t, tasks("a: &one {call: x, retry: {times: 2}}", "b: *one"))
	same(t, "retries", d.Root.Task("b").Retries, 2)

	doubling, structs := "a: {set: [&v0 [1, 1]", "struct S0 { long a; };"
	for i := range 40 {
		doubling += fmt.Sprintf(", &v%d [*v%d, *v%[2]d]", i+1, i)
		structs += fmt.Sprintf("struct S%d { S%d a, b; };", i+1, i)
	}
	refused(t, "p.yaml:3: the definition has more than 20000 values", tasks(doubling+"]}"))
	refused(t, "p.widl:1: the definition has more than 20000 values", widl(structs+"interface T : Task { long Execute(in S40 s); };"))
	refused(t, "p.yaml:3: the definition has more than 262144 bytes of text", tasks("a: {set: [&v "+strings.Repeat("x", 4000)+strings.Repeat(", *v", 100)+"]}"))
	for _, task := range []string{"a: {set: &v [*v]}", "a: {call: x, returns: &v {f: *v}}", "a: &v {tasks: {b: *v}}"} {
		refused(t, "p.yaml:3: *v is inside the value that it stands for", tasks(task))
	}
	refused(t, "p.yaml:4: << is not supported: write the keys out", tasks("a: &v {call: x}", "b: {call: y, <<: *v}"))
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(s string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(s)
			return encoded
		}
	}
	for _, f := range []File{sample(t, "repair.yaml"), sample(t, "loan.widl")} {
		want := compiled(t, f).Digest
		for name, save := range map[string]func(string) string{
			"a BOM":           func(s string) string { return "\ufeff" + s },
			"two BOMs":        func(s string) string { return "\ufeff\ufeff" + s },
			"CRLF":            strings.NewReplacer("\n", "\r\n").Replace,
			"CR":              strings.NewReplacer("\n", "\r").Replace,
			"UTF-16LE":        utf16(unicode.LittleEndian),
			"UTF-16BE":        utf16(unicode.BigEndian),
			"trailing spaces": strings.NewReplacer("\n", " \t\r\n").Replace,
			"no last break":   strings.TrimSpace,
			"empty lines":     func(s string) string { return s + "\n \n" },
		} {
			same(t, f.Name+" with "+name, compiled(t, File{f.Name, save(f.Text)}).Digest, want)
		}
		refused(t, f.Name+":1: the file is neither UTF-8 nor UTF-16 with a byte order mark: save it as UTF-8", File{f.Name, "#\xe9\n" + f.Text})
	}
	loan := sample(t, "loan.widl")
	same(t, "WIDL with tabs", compiled(t, File{loan.Name, strings.ReplaceAll(loan.Text, "    ", "\t")}).Digest, compiled(t, loan).Digest)
	refused(t, "p.yaml:3: found character that cannot start any token: indent with spaces, not tabs", File{"p.yaml", "process: p\ntasks:\n\ta: {call: x}"})
}

// fuzz demands a definition that survives being stored, or else an ErrorList. A panic that Load has caught is neither.
func fuzz(f *testing.F, name string, seeds ...string) {
	for _, seed := range append(seeds, sample(f, name).Text) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		defer time.AfterFunc(10*time.Second, func() { panic(fmt.Sprintf("%q hangs", text)) }).Stop()
		_, err := Compile([]File{{name, text}})
		if err == nil {
			compiled(t, File{name, text})
		} else if m, _ := errors.AsType[ErrorList](err); len(m) == 0 || m[0].Line < 1 {
			t.Fatal(err)
		}
	})
}

func FuzzYAML(f *testing.F) {
	fuzz(f, "repair.yaml", tasks("a: &v {call: x, when: start || b.failed}", "b: {each: [1.5], set: [*v], when: a.done}").Text, tasks("a: !!null {set: 1}").Text)
}

func FuzzWIDL(f *testing.F) { fuzz(f, "loan.widl", nestedWIDL, loopWIDL, twoPhaseWIDL) }

// Instances and sites name their definition by its digest, so it is the same in every release.
func TestADigestNeverChanges(t *testing.T) {
	same(t, "the digest", compiled(t, sample(t, "repair.yaml")).Digest, "1145c2bf5ed15582cd2f90ae298dbdc5")
}

func TestALongFileIsRefusedAndNotCutShort(t *testing.T) {
	padded := tasks("a: {set: 1}"+strings.Repeat(" ", 4*MaxBytes), "b: {set: 2}")
	_, err := LoadFS(fstest.MapFS{padded.Name: {Data: []byte(padded.Text)}}, padded.Name)
	if !strings.Contains(fmt.Sprint(err), "has more than") {
		t.Errorf("got %v", err)
	}
}

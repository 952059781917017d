package plan

import (
	"fmt"
	"strings"
	"testing"
)

func widl(text string) File { return File{"p.widl", text} }

func TestWIDLLoadsIntoTheSameModel(t *testing.T) {
	d := compiled(t, sample(t, "loan.widl"))
	b, score, payout := d.Root, d.Root.Task("Score"), d.Root.Task("Payout")
	same(t, "process", fmt.Sprint(d.Name, " ", b.Transaction, " ", b.Input), "loan saga {asked: {amount: decimal, who: string}}")
	same(t, "done", b.Done.Source, "(Payout.committed)")
	same(t, "fail", b.Fail.Source, "(Score.aborted || Payout.aborted)")
	same(t, "handlers", fmt.Sprint(d.Handlers()), "[payout payout-abort review score score-abort]")
	same(t, "a derived struct", score.Returns.String(), "{made: {amount: decimal, grade: int, months: int, notes: [string], who: string}}")
	same(t, "a task that starts with its parent", score.When.Source, "")
	same(t, "line", payout.Line, 20)
	same(t, "at", payout.At.Constant(), "17:00")
	same(t, "&& binds tighter", payout.When.Any[0].Source+"; "+payout.When.Any[1].All[0].Source, "Review.done; Score.committed")
	same(t, "a parameter found by its struct", computed(t, b.Task("Review").With, `{"Score": {"output": {"made": 1}}}`), `{"draft":1}`)
	same(t, "output", computed(t, b.Output, `{"Score": {"output": {"made": 1}}}`), `{"made":1}`)
}

// second is a file in which the operations of B start on line 4.
func second(operations string) File {
	return widl(`enum Grade { GOOD, BAD };
interface A : Task { long Execute(); long Done(out string due, out Grade grade, out long n); long Fail(); };
interface B : Task {
` + operations + "\n};")
}

func TestTheFormsOfAGateAndItsTime(t *testing.T) {
	for form, want := range map[string]string{
		"enabled by [A, Done];":                                 "A.done at ",
		"; enabled by ([A,Done]) /* ; */ ;":                     "(A.done) at ",
		"enabled by [A, DONE] at 2026-03-02T09:00:00Z;":         "A.done at 2026-03-02T09:00:00Z",
		"; enabled by [A, Done]; at \"17:00\";":                 "A.done at 17:00",
		"enabled by [A, Done] at PT2H;":                         "A.done at PT2H",
		"at 90s;":                                               " at 90s",
		"enabled by [A, Done] && grade == GOOD && n in [1, 2];": `A.done && A.output.grade == "GOOD" && A.output.n in [1, 2] at `,
	} {
		b := compiled(t, second("long Execute() "+form)).Root.Task("B")
		same(t, form, b.When.Source+" at "+b.At.Constant(), want)
	}
	b := compiled(t, second("long Execute() enabled by [A, Done] at due;")).Root.Task("B")
	same(t, "a computed time", computed(t, b.At, `{"A": {"output": {"due": "08:00"}}}`), `"08:00"`)

	b = compiled(t, second("long Execute(); long Fail() enabled by [B, Execute];")).Root.Task("B")
	same(t, "running cancels nothing", b.Cancel, nil)
	b = compiled(t, second("long Execute(); long Fail() enabled by [B, Execute] || [A, Fail];")).Root.Task("B")
	same(t, "cancel", b.Cancel.Source, "false || A.failed")
}

const loopWIDL = `struct Text { string body; };
interface Publish : Compound_Task { long Execute(in Text text); long Done() enabled by [Publish, Execute] && [Proof, Done]; };
interface Proof : Task { long Execute(in Text text) enabled by ([Publish, Execute] || [Mend, Done]); long Done(); long Fail(); };
interface Mend : Task { long Execute() enabled by [Proof, Fail]; long Done(out Text text); };`

func TestALoopInWIDLStartsWithTheInput(t *testing.T) {
	b := compiled(t, widl(loopWIDL)).Root
	proof := b.Task("Proof")
	same(t, "loop", names(b, proof.Back)+"; "+names(b, proof.Loop), "Mend; Proof Mend")
	same(t, "at first", computed(t, proof.With, `{"input": {"text": 1}, "Mend": {"done": false}}`), `{"text":1}`)
	same(t, "later", computed(t, proof.With, `{"input": {"text": 1}, "Mend": {"done": true, "output": {"text": 2}}}`), `{"text":2}`)
}

const nestedWIDL = `module Shop {
interface Seal : Task { long Execute() enabled by [Fill, Done]; long Done(out long weight); };
interface Fill : TTask { long Execute(in long count) enabled by [Pack, Execute]; long Done(); long Abort(); };
interface Pack : Compound_Task {
	long Execute(in long count) enabled by [Pick, Done];
	long Done(out long weight) enabled by [Seal, Done] && weight > 0;
};
interface Pick : Task { long Execute() enabled by [Order, Execute]; long Done(out long count); };
interface Ship : Task { long Execute(in long weight) enabled by [Pack, Done]; };
interface Order : Compound_TTask { long Execute(); long Commit(); };
};`

func TestNestedCompoundTasksPassTheirParametersOn(t *testing.T) {
	d := compiled(t, widl(nestedWIDL))
	pack := d.Blocks["/Pack"]
	same(t, "outside", names(d.Root, 7)+"; "+d.Root.Input.String(), "Pack Pick Ship; any")
	same(t, "inside", names(pack, 3), "Seal Fill")
	same(t, "inwards", computed(t, pack.Task("Fill").With, `{"Pick": {"output": {"count": 3}}}`), `{"count":3}`)
	same(t, "outwards", computed(t, pack.Output, `{"Seal": {"output": {"weight": 5}}}`), `{"weight":5}`)
	same(t, "the outer transaction undoes it", pack.Task("Fill").Undo, "fill-abort")
}

const twoPhaseWIDL = `interface Move : Compound_TTask {
	long Execute();
	long Prepare() enabled by [Debit, Prepare] && [Credit, Prepare];
	long Commit();
	long Abort() enabled by [Debit, Abort] || [Credit, Abort];
};
interface Debit : TTask {
	long Execute() enabled by [Move, Execute];
	long Prepare();
	long Commit() enabled by [Move, Commit];
	long Abort() enabled by [Move, Abort];
};
interface Credit : TTask { long Execute() enabled by [Move, Execute]; long Prepare(); long Commit(); long Abort(); };`

func TestPrepareMakesATransactionTwoPhase(t *testing.T) {
	b := compiled(t, widl(twoPhaseWIDL)).Root
	debit := b.Task("Debit")
	same(t, "block", fmt.Sprint(b.Transaction, " ", b.Done.Source), "two-phase Debit.prepared && Credit.prepared")
	same(t, "task", fmt.Sprintln(debit.Handlers, debit.Commit, debit.Undo, debit.Cancel == nil), "[debit] debit-commit debit-abort true\n")
	alone := compiled(t, widl("interface A : TTask { long Prepare(); long Commit(); long Abort(); };")).Root
	same(t, "without a compound task", alone.Transaction, TwoPhase)
}

func TestErrorsInWIDL(t *testing.T) {
	for operations, want := range map[string]string{
		"long Execute() enabled by [C, Done];":                `4: unknown task "C": name an interface of this file`,
		"attribute long total;":                               "4: WIDL does not support attribute: pass the value",
		"readonly attribute long total;":                      "4: WIDL does not support readonly",
		"exception Late { long days; };":                      "4: WIDL does not support exception: declare the operation Fail",
		"long Execute() raises (Late);":                       "4: WIDL does not support raises",
		"}; const long Most = 3;":                             "4: WIDL does not support const: write the value",
		"long Execute() enabled by [A, Commit];":              "4: A has no operation Commit: declare it there, or name another",
		"long Execute() enabled by [A, Done] && m > 1;":       `4: unknown name "m"`,
		"long Execute() enabled by [A, Done] && due > 1;":     "4: type error: > does not apply to (string, number)",
		"long Execute() enabled by [A, Done] && [A, Fail];":   "4: task B is unreachable",
		"long Execute() enabled by [A, Done] or [A, Fail];":   `4: "A.done or A.failed" cannot be read: write && for and`,
		"long Execute() enabled by due == “x”;":               "4: replace the curly quotes",
		"long\u00a0Execute();":                                "4: replace the no-break or invisible space",
		"long Execute() enabled by due == \"x;":               `4: this text has no end: add "`,
		"long Execute(); /* /*":                               "4: this comment has no end: add */",
		"long Execute()\nlong Done();":                        `4: ";" is missing at the end of this line`,
		"long Execute() enabled by ([A, Done])\nlong Done();": `4: ";" is missing at the end of this line`,
		"long Run();":                                            "4: Run has no place here",
		"long Execute(in Thing x);":                              `4: unknown type "Thing": declare a struct before its use`,
		"long Execute(long x);":                                  `4: in, out or inout is expected here, not "long"`,
		"long Execute() at 25:00;":                               `4: "25:00" is not a start time`,
		"long Fail() at 17:00;":                                  "4: at gives a start time, so it can follow only Execute",
		"long Done() enabled by [A, Done];":                      "4: the handler of B ends it",
		"long Execute(in long n); long Done() enabled by n > 1;": "4: the handler of B ends it",
		"long Prepare();":                                        "3: B has Prepare, so it needs Abort too",
		"long Execute() enabled by " + strings.Repeat("!", maxTokens+1) + ";": "4: an expression has at most 1024 words and signs",
	} {
		refused(t, "p.widl:"+want, second(operations))
	}
	for text, want := range map[string]string{
		"// nothing":                                                "1: the file declares no interface",
		"interface A : Task {":                                      "1: the file ends too early",
		"struct S : Typo { long a; };":                              "1: Typo is not a struct",
		"struct S { long a;\nlong a; };":                            "2: S has the field a twice",
		"typedef sequence<long> L;\nstruct S : L { long a; };":      "2: L is not a struct",
		"interface A : Task {};\ninterface A : Task {};":            "2: A is declared twice",
		"interface A : Compound_Task { long Execute(); };":          "1: A has no tasks: enable one by [A, Execute]",
		numbered("interface T%d : Task {};", "\n", maxInterfaces+1): "1025: a file has at most 1024 interfaces",
		twoPhaseWIDL + "\ninterface Tell : Task { long Execute() enabled by [Move, Abort]; };":                                                     "14: Tell is inside Move, so it cannot start when that has ended",
		nestedWIDL + "\ninterface X : Task { long Execute() enabled by [Pick, Done] && [Seal, Done]; };":                                           "12: X and ",
		"interface A : Compound { long Execute() enabled by [B, Execute]; };\ninterface B : Compound { long Execute() enabled by [A, Execute]; };": "1: A is inside itself",
	} {
		refused(t, "p.widl:"+want, widl(text))
	}
}

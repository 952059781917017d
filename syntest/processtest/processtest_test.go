package processtest_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/process"
	"github.com/synservice/synservice/syntest"
	"github.com/synservice/synservice/syntest/processtest"
)

const day = 24 * time.Hour

type handlers = map[string]process.Handler

func open(t testing.TB, hub *syntest.Hub, party agreement.Party, tasks string, with handlers) *processtest.Process {
	t.Helper()
	file := filepath.Join(t.TempDir(), "p.yaml")
	if err := os.WriteFile(file, []byte("process: p\n"+tasks), 0o600); err != nil {
		t.Fatal(err)
	}
	return processtest.Open(t, hub, file, process.Config{Party: party, Handlers: with})
}

// ends checks an instance's state with its output or reason, and how long it took. Real time adds a little to that.
func ends(t *testing.T, i *process.Instance, want string, after time.Duration) {
	t.Helper()
	got, took := fmt.Sprintf("%s %s%s", i.State, i.Output, i.Reason), i.Ended.Sub(i.Began)
	if !strings.Contains(got, want) || took < after || took > after+time.Minute {
		t.Errorf("%s is %s after %v, want %s after %v", i.ID, got, took, want, after)
	}
}

func TestATimerOfThirtyDaysFiresOnItsDay(t *testing.T) {
	hub := syntest.NewHub(t)
	p := open(t, hub, "firm", "tasks: {rest: {sleep: P30D}}", nil)
	p.Start("1", `7`)
	began := time.Now()
	hub.Skip(30*day - time.Minute)
	if i := p.Get("1"); i.State != process.Executing {
		t.Errorf("it is %s a minute early", i.State)
	}
	hub.Skip(time.Minute)
	t.Logf("30 days took %v", time.Since(began))
	ends(t, p.Get("1"), "done 7", 30*day)
}

func TestAnEventCountsOnlyBeforeTheWaitTimesOut(t *testing.T) {
	hub := syntest.NewHub(t)
	p := open(t, hub, "firm", `tasks:
  paid: {wait: paid, timeout: P14D}
  thank: {when: paid.done, set: =paid.output.data}
  remind: {when: paid.timed_out, set: reminded}`, nil)
	p.Start("early", "")
	p.Start("late", "")
	hub.Skip(13 * day)
	p.Post("early", "paid", `120`)
	hub.Skip(2 * day)
	p.Post("late", "paid", `120`)
	ends(t, p.Get("early"), "done 120", 13*day)
	ends(t, p.Get("late"), `done "reminded"`, 14*day)
}

func TestRetriesBackOff(t *testing.T) {
	hub := syntest.NewHub(t)
	p := open(t, hub, "firm", "tasks: {pay: {call: pay, retry: {times: 3, after: 1h, backoff: 2, max: P1D}}}",
		handlers{"pay": processtest.Fails("no funds")})
	p.Start("1", "")
	hub.Skip(time.Minute)
	for hour, want := range []int{1, 2, 2, 3, 3, 3, 3, 4} {
		if got := len(p.Calls("pay")); got != want {
			t.Errorf("%d calls after %d hours, want %d", got, hour, want)
		}
		hub.Skip(time.Hour)
	}
	ends(t, p.Get("1"), "no funds", 7*time.Hour)
}

func TestAPassingFaultIsRepeated(t *testing.T) {
	hub := syntest.NewHub(t)
	back := hub.Now().Add(5 * time.Minute)
	p := open(t, hub, "firm", "tasks: {pay: {call: pay}}", handlers{"pay": func(context.Context, *process.Call) ([]byte, error) {
		if hub.Now().Before(back) {
			return nil, errors.New("the bank is down")
		}
		return []byte(`"paid"`), nil
	}})
	p.Start("1", "")
	if i := p.Wait("1"); i.State != process.Done || i.Ended.Before(back) || i.Ended.After(back.Add(time.Minute)) {
		t.Errorf("it is %s at %v, and the bank was back at %v", i.State, i.Ended, back)
	}
}

func TestACallWithoutAHandlerTimesOut(t *testing.T) {
	p := open(t, syntest.NewHub(t), "firm", "tasks: {pay: {call: pay, timeout: 2h}}", nil)
	p.Start("1", "")
	ends(t, p.Wait("1"), "failed", 2*time.Hour)
}

func TestAHandlerThatHangsIsLeftBehind(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits five seconds for the handler")
	}
	hang := func(ctx context.Context, _ *process.Call) ([]byte, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	p := open(t, syntest.NewHub(t), "firm", "tasks: {pay: {call: pay, timeout: 2h}}", handlers{"pay": hang})
	p.Start("1", "")
	ends(t, p.Wait("1"), "failed", 2*time.Hour)
}

const buying = "tasks: {order: {send: {pip: 3A4, to: seller, document: {item: pump}}}}"

func TestACounterpartIsSilentRefusesOrAnswers(t *testing.T) {
	hub := syntest.NewHub(t)
	seller, p := hub.Counterpart("seller"), open(t, hub, "buyer", buying, nil)
	p.Start("silent", "")
	ends(t, p.Wait("silent"), "failed", day)
	seller.Refuse("3A4", "sold out")
	p.Start("refused", "")
	ends(t, p.Get("refused"), "sold out", 0)
	seller.Answer("3A4", `{"confirmed":true}`)
	p.Start("answered", "")
	ends(t, p.Get("answered"), `done {"confirmed":true}`, 0)
	if c := seller.Conversation("3A4", "silent"); c.State != agreement.StateFailure {
		t.Errorf("the seller's side of the unanswered order is %s", c.State)
	}
}

func selling(delay string) string {
	return `start: {answer: order}
tasks: {order: {answer: {pip: 3A4, tasks: {think: {sleep: ` + delay + `}}, response: {confirmed: true}}}}`
}

func TestACounterpartStartsAnInstance(t *testing.T) {
	hub := syntest.NewHub(t)
	p, buyer := open(t, hub, "seller", selling("3h"), nil), hub.Counterpart("buyer")
	buyer.Send("seller", "3A4", "PO-1", `{"item":"pump"}`)
	ends(t, p.Wait("PO-1"), `done {"item":"pump"}`, 3*time.Hour)
	if c := buyer.Conversation("3A4", "PO-1"); !c.Succeeded() {
		t.Errorf("the buyer's side is %s: %s", c.State, c.Reason)
	}
}

// The PIP allows 24 hours. A clock that jumped to the end of the skip at once would fail both orders.
func TestOneSkipKeepsTheOrderOfSeveralPartiesDeadlines(t *testing.T) {
	for delay, want := range map[string]process.State{"23h58m": process.Done, "24h2m": process.Failed} {
		t.Run(delay, func(t *testing.T) {
			hub := syntest.NewHub(t)
			seller, buyer := open(t, hub, "seller", selling(delay), nil), open(t, hub, "buyer", buying, nil)
			buyer.Start("PO-1", "")
			hub.Skip(30 * day)
			if b, s := buyer.Get("PO-1"), seller.Get("PO-1"); b.State != want || s.State != want {
				t.Errorf("the buyer is %s (%s) and the seller %s (%s), want %s", b.State, b.Reason, s.State, s.Reason, want)
			}
		})
	}
}

// A fatalRecorder notes why a helper has failed the test.
type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatalf(format string, args ...any) {
	r.message = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAWaitWithoutEndFailsTheTestAndSaysWhy(t *testing.T) {
	recorder := &fatalRecorder{TB: t}
	p := open(recorder, syntest.NewHub(t), "firm", "tasks: {paid: {wait: payment}}", nil)
	p.Start("1", "")
	var waiting sync.WaitGroup
	waiting.Go(func() { p.Wait("1") })
	waiting.Wait()
	if !strings.Contains(recorder.message, "for ever") || !strings.Contains(recorder.message, "payment") {
		t.Errorf("the test failed with %q", recorder.message)
	}
}

func TestTheDocsQuoteTheExample(t *testing.T) {
	read := func(file string) string {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	docs := read("../../docs/processes.md")
	_, example, _ := strings.Cut(read("example_test.go"), "\nfunc ")
	for _, quote := range []string{"```yaml\n" + read("testdata/order.yaml") + "```", "```go\nfunc " + example + "```"} {
		if !strings.Contains(docs, quote) {
			t.Errorf("docs/processes.md lacks\n%s", quote)
		}
	}
}

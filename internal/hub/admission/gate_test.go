package admission_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/service"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

var (
	ns   subject.Namespace
	both = []agreement.Party{"buyer", "seller"}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func slow(t *testing.T, why string) {
	if testing.Short() {
		t.Skip("skipped: " + why + " is too slow for -short")
	}
	t.Parallel()
}

func outcome(id, verdict string) string {
	return fmt.Sprintf(`{"id":%q,"parties":["buyer","seller"],"outcome":%q}`, id, verdict)
}

func arrayOf(elements ...string) string { return "[" + strings.Join(elements, ",") + "]" }

// A plain is a NATS client that uses no library of ours.
type plain struct {
	t   *testing.T
	ctx context.Context
	nc  *nats.Conn
	js  jetstream.JetStream
}

func connect(t *testing.T, nc *nats.Conn) plain {
	return plain{t, hubtest.Context(t), nc, must(jetstream.New(nc))}
}

func (p plain) store(subject, body string) (uint64, error) {
	ack, err := p.js.Publish(p.ctx, subject, []byte(body), jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// burst sends all messages before it reads a reply, and returns the acknowledged sequences.
func (p plain) burst(subject string, messages []*nats.Msg) (sequences []uint64) {
	var futures []jetstream.PubAckFuture
	for _, msg := range messages {
		msg.Subject = subject
		futures = append(futures, must(p.js.PublishMsgAsync(msg)))
	}
	for _, future := range futures {
		select {
		case ack := <-future.Ok():
			sequences = append(sequences, ack.Sequence)
		case err := <-future.Err():
			p.t.Fatal(err)
		case <-p.ctx.Done():
			p.t.Fatal("a message got no reply")
		}
	}
	return sequences
}

// refusal looks an outcome up as our clients do, and returns the code of its refusal, or "".
func (p plain) refusal(party, id string, sequence uint64, index int) agreement.Code {
	o := must(agreement.Outcome{ID: id, Parties: both, Outcome: agreement.Success}.Canonical("buyer"))
	request := []payload.Submitted{{ID: id, Key: string(o.Terms().Key()),
		At: machine.Position{Sequence: sequence, Element: index}}}
	var found payload.LookupResult
	hubtest.Eventually(p.t, "the outcome is read", func() bool {
		found = must(rpc.Lookup.AskWithRetry(p.ctx, p.nc, ns.Query(party, string(rpc.Lookup)), request))[0]
		return found.Refusal != nil || found.Open != nil || found.Result != nil || found.Lost
	})
	var r agreement.Refusal
	if found.Lost {
		p.t.Errorf("%s is lost", id)
	} else if found.Refusal != nil {
		must(0, json.Unmarshal(found.Refusal, &r))
	}
	return r.Code
}

func (p plain) stored(q machine.Queue) (messages []machine.Message) {
	stream := must(link.OpenStream(p.ctx, p.js, q.InputStream()))
	must(0, runner.Scan(p.ctx, stream, 1, stream.CachedInfo().State.LastSeq, func(m *jetstream.RawStreamMsg) error {
		messages = append(messages, runner.Decode(q, m))
		return nil
	}))
	return messages
}

func nextRefusal(sub *nats.Subscription) (r agreement.Refusal) {
	must(0, json.Unmarshal(must(sub.NextMsg(hubtest.Timeout)).Data, &r))
	return r
}

func TestEachOutcomeFindsItsOwnRefusalOnOneNode(t *testing.T) {
	slow(t, "looking up 400 outcomes")
	findsRefusals(t, hubtest.Start(t))
}

func TestEachOutcomeFindsItsOwnRefusalInACluster(t *testing.T) {
	slow(t, "a cluster")
	h := hubtest.Cluster(t)
	h.StartService()
	findsRefusals(t, h)
}

func findsRefusals(t *testing.T, h *hubtest.Hub) {
	p := connect(t, h.Connect())
	// Two processes of the buyer contradict each other in every tenth agreement, and the seller uses the same ids.
	var ids []string
	var want []agreement.Code
	var messages []*nats.Msg
	for n := range 200 {
		id := fmt.Sprint("J-", n)
		ids, want = append(ids, id), append(want, "")
		messages = append(messages, &nats.Msg{Data: []byte(outcome(id, "success"))})
		if n%10 == 9 {
			ids, want = append(ids, id), append(want, agreement.CodeConflict)
			messages = append(messages, &nats.Msg{Data: []byte(outcome(" "+id, "failure"))})
		}
	}
	for _, party := range []string{"buyer", "seller"} {
		sequences := p.burst(ns.Outcome(party), messages)
		if stored := int(sequences[len(sequences)-1] - sequences[0] + 1); stored == len(messages) {
			t.Errorf("each of the %d outcomes took a write", stored)
		}
		for i, sequence := range sequences {
			if got := p.refusal(party, ids[i], sequence, 0); got != want[i] {
				t.Errorf("outcome %d of the %s, about %s, has the refusal %q, want %q", i, party, ids[i], got, want[i])
			}
		}
	}

	elements := make([]string, 1300)
	for n := range elements {
		elements[n] = outcome(fmt.Sprint("C-", n), "success")
	}
	conflicts := []int{1, 512, 1023, 1299}
	for _, n := range conflicts {
		elements[n] = outcome(fmt.Sprint("C-", n-1), "failure")
	}
	sequence := must(p.store(ns.Outcome("buyer"), arrayOf(elements...)))
	for _, n := range conflicts {
		id := fmt.Sprint("C-", n-1)
		first, second := p.refusal("buyer", id, sequence, n-1), p.refusal("buyer", id, sequence, n)
		if first != "" || second != agreement.CodeConflict {
			t.Errorf("elements %d and %d of the array have the refusals %q and %q", n-1, n, first, second)
		}
	}
	for _, msg := range p.stored(ns.HubQueue(0)) {
		if len(msg.Elements) > 512 {
			t.Errorf("message %d has %d elements", msg.Sequence, len(msg.Elements))
		}
	}
}

func TestWhatIsStoredReadsAsItWasSent(t *testing.T) {
	t.Parallel()
	p, q := connect(t, hubtest.Broker(t).Connect()), ns.PartyQueue("seller", 1)
	must(0, runner.CreateInput(p.ctx, p.js, q))
	var want []string
	var messages []*nats.Msg
	for n := range 60 {
		msg := &nats.Msg{Data: []byte([]string{`{"a":1}`, `[[1,2]]`, `[{},"x"]`, `{"broken`, `[]`, ``, ` 7 `}[n%7])}
		if n >= 40 {
			msg.Header = nats.Header{"traceparent": {fmt.Sprint("trace-", n/3)}}
		}
		for _, element := range machine.Split(msg.Data) {
			want = append(want, strings.TrimSpace(string(element))+msg.Header.Get("traceparent"))
		}
		messages = append(messages, msg)
	}
	junk := "[" + strings.Repeat("1,", 5000) + "1]"
	messages, want = append(messages, &nats.Msg{Data: []byte(junk)}), append(want, junk)
	p.burst(ns.Mail("seller", "buyer"), messages)

	var got []string
	for _, msg := range p.stored(q) {
		for _, element := range msg.Elements {
			got = append(got, strings.TrimSpace(string(element))+msg.Trace)
		}
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		t.Errorf("stored:\n%.30q\nwant:\n%.30q", got, want)
	}
}

func TestTheBrokersErrorsArePassedOnOrAnnounced(t *testing.T) {
	t.Parallel()
	p, q := connect(t, hubtest.Broker(t).Connect()), ns.EngineQueue("buyer", 1)
	refusals := must(p.nc.SubscribeSync(ns.Refused("buyer")))
	if _, err := p.store(ns.Event("buyer"), `{}`); !errors.Is(err, jetstream.ErrNoStreamResponse) {
		t.Errorf("without a stream: %v", err)
	}
	q.MaxBytes = 1000
	must(0, runner.CreateInput(p.ctx, p.js, q))
	large := fmt.Sprintf(`{"id":"E-1","data":%q}`, strings.Repeat("x", 2000))
	if _, err := p.store(ns.Event("buyer"), large); !errors.As(err, new(*jetstream.APIError)) || runner.RetryAfter(err) != 0 {
		t.Errorf("with a full stream: %v", err)
	}
	must(0, p.nc.Publish(ns.Event("buyer"), []byte(large)))
	if r := nextRefusal(refusals); r.ID != "E-1" || r.RetryAfter == 0 {
		t.Errorf("a publisher that asks for no reply gets %+v", r)
	}
}

func TestAFullQueueRefusesVisiblyAndHoldsUpNobodyElse(t *testing.T) {
	slow(t, "sending 40 MB")
	p := connect(t, hubtest.Start(t).Connect())
	// A subscriber in place of the mailbox never answers, so this lane takes two seconds for each message.
	stuck := ns.Mail("nobody", "buyer")
	must(p.nc.Subscribe(stuck, func(*nats.Msg) {}))
	refusals := must(p.nc.SubscribeSync(ns.Refused("buyer")))
	block := strings.Repeat("x", 1000<<10)
	for range 60 {
		must(0, p.nc.Publish(stuck, []byte(block)))
	}
	replies := must(p.nc.SubscribeSync(p.nc.NewInbox()))
	for range 10 {
		must(0, p.nc.PublishRequest(stuck, replies.Subject, []byte(block)))
	}
	if reply := string(must(replies.NextMsg(hubtest.Timeout)).Data); !strings.Contains(reply, `"retry_after":1`) {
		t.Errorf("the reply is %s", reply)
	}
	for r := nextRefusal(refusals); !strings.Contains(r.Message, "messages on "+stuck+" are not stored"); {
		r = nextRefusal(refusals)
	}
	must(p.store(ns.Outcome("buyer"), outcome("free", "success")))
}

// limited starts a hub on which the buyer has used up its rate for the next minutes.
func limited(t *testing.T) (plain, *broker.Broker) {
	t.Parallel()
	quiet := slog.New(slog.DiscardHandler)
	b := must(broker.Start(hubtest.Context(t), broker.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Logger: quiet}))
	t.Cleanup(b.Close)
	s := must(service.Open(hubtest.Context(t), b.Conn, service.Config{Logger: quiet}))
	var running sync.WaitGroup
	running.Go(func() { must(0, s.Run(t.Context())) })
	t.Cleanup(running.Wait)
	p := connect(t, b.Conn)
	must(0, s.AwaitReady(p.ctx))
	b.Gate().SetRates(map[agreement.Party]int{"buyer": 1})
	debt := strings.Repeat(outcome("first", "success")+",", 300) + outcome("first", "success")
	must(p.store(ns.Outcome("buyer"), arrayOf(debt)))
	return p, b
}

func TestARateHoldsBackOnlyWhatStartsSomething(t *testing.T) {
	p, b := limited(t)
	refusals := must(p.nc.SubscribeSync(ns.Refused("buyer")))
	must(0, p.nc.Publish(ns.Outcome("buyer"), []byte(outcome("unasked", "success"))))
	if r := nextRefusal(refusals); r.Code != agreement.CodeLimit || r.ID != "unasked" || r.RetryAfter < 200 {
		t.Errorf("a publisher that asks for no reply gets %+v", r)
	}
	must(0, runner.CreateInput(p.ctx, p.js, ns.PartyQueue("seller", 1)))
	must(0, runner.CreateInput(p.ctx, p.js, ns.EngineQueue("seller", 1)))
	must(p.store(ns.Outcome("seller"), arrayOf(outcome("open", "success"), outcome("mixed", "success"))))
	mail := func(kind string, attempt int) string {
		return fmt.Sprintf(
			`{"type":%q,"id":"1","pip":"3A4","initiator":"buyer","responder":"seller","attempt":%d,"digest":%q,"terms":{}}`,
			kind, attempt, strings.Repeat("0", 64))
	}
	outcomes, mailbox, engine := ns.Outcome("buyer"), ns.Mail("seller", "buyer"), ns.Link("seller", "buyer")
	for _, c := range []struct {
		subject, body string
		throttled     bool
	}{
		{outcomes, outcome("new", "success"), true},
		{outcomes, outcome("first", "success"), true},
		{outcomes, outcome("open", "success"), false},
		{outcomes, outcome("open", "success"), true}, // it has a result now
		{outcomes, arrayOf(outcome("new", "success"), outcome("mixed", "success")), true},
		{outcomes, `{"id":"1","scope":"pip/3A4/buyer/full/application","parties":["buyer","seller"],"outcome":"success"}`, false},
		{outcomes, "junk", true},
		{mailbox, mail("request", 1), true},
		{mailbox, mail("request", 2), false},
		{mailbox, mail("ack", 1), false},
		{mailbox, "junk", true},
		{engine, `{"kind":"offer"}`, true},
		{engine, `{"kind":"report"}`, false},
	} {
		if _, err := p.store(c.subject, c.body); (runner.RetryAfter(err) > 0) != c.throttled || err != nil && !c.throttled {
			t.Errorf("%s on %s: %v", c.body, c.subject, err)
		}
	}
	seller := must(agreement.NewClient(p.nc, "seller"))
	defer seller.Close()
	for id, want := range map[string]int{"mixed": 2, "new": 0, "unasked": 0} {
		counted := 0
		for _, status := range must(seller.Status(p.ctx, id)) {
			counted += len(status.Outcomes)
		}
		if counted != want {
			t.Errorf("%s has %d outcomes, want %d", id, counted, want)
		}
	}
	if refused := b.Gate().Stats().Refused; refused != 9 {
		t.Errorf("%d messages are counted as refused", refused)
	}
}

func TestAClientRepeatsAThrottledOutcomeAndLetsOthersPass(t *testing.T) {
	if testing.Short() {
		t.Skip("skipped: waiting for a repeat is too slow for -short")
	}
	p, b := limited(t)
	buyer := must(agreement.NewClient(p.nc, "buyer"))
	defer buyer.Close()
	success := func(id string) agreement.Outcome {
		return agreement.Outcome{ID: id, Parties: both, Outcome: agreement.Success}
	}
	refusals := must(p.nc.SubscribeSync(ns.Refused("buyer")))
	held := make(chan error, 1)
	go func() {
		_, err := buyer.Submit(p.ctx, success("held"))
		held <- err
	}()
	nextRefusal(refusals)

	must(p.store(ns.Outcome("seller"), outcome("open", "success")))
	if r := must(buyer.Agree(p.ctx, success("open"))); r.Result != agreement.Success {
		t.Errorf("the open agreement ended as %s", r.Bytes())
	}
	impatient, cancel := context.WithTimeout(p.ctx, 2*time.Second)
	defer cancel()
	if _, err := buyer.Submit(impatient, success("abandoned")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a caller that gives up gets %v", err)
	}
	if len(held) > 0 {
		t.Fatalf("the throttled outcome ended with %v", <-held)
	}
	b.Gate().SetRates(nil)
	must(0, hubtest.Receive(t, "the repeat", held))
}

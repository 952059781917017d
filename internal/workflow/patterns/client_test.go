package patterns_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
	"github.com/synservice/synservice/internal/workflow/patterns"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sees(t *testing.T, c *patterns.Client, want ...string) {
	t.Helper()
	var got []string
	for _, e := range must(c.All(hubtest.Context(t))) {
		got = append(got, fmt.Sprintf("%s/%s=%.8s", e.Author, e.Name, e.Source))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachAuthorChangesOnlyItsOwnPatterns(t *testing.T) {
	t.Parallel()
	ctx, nc := hubtest.Context(t), hubtest.Start(t).Connect()
	buyer, seller := must(patterns.NewClient(nc, "", "buyer")), must(patterns.NewClient(nc, "", "seller"))
	sees(t, buyer)
	must(0, seller.Put(ctx, "Approve", "theirs"))
	must(0, buyer.Put(ctx, "approve", "ours"))
	sees(t, buyer, "buyer/approve=ours", "seller/approve=theirs")
	first := must(buyer.All(ctx))[0]
	must(0, buyer.Put(ctx, "approve", "ours"))
	if again := must(seller.All(ctx))[0]; again != first || first.At.IsZero() {
		t.Errorf("a repeat has turned %v into %v", first, again)
	}
	must(0, buyer.Put(ctx, "approve", "newer"))
	sees(t, seller, "buyer/approve=newer", "seller/approve=theirs")
	for range 2 {
		must(0, buyer.Put(ctx, "approve", ""))
		sees(t, seller, "seller/approve=theirs")
	}
	// A plain publish does not wait for the service to read it, so All must.
	must(nc.Request("syn.pattern.buyer", []byte(`{"version": 1, "name": "approve", "source": "back"}`), hubtest.Timeout))
	sees(t, seller, "buyer/approve=back", "seller/approve=theirs")
}

func TestBadPatternsAreRefusedAndKept(t *testing.T) {
	t.Parallel()
	ctx, nc := hubtest.Context(t), hubtest.Start(t).Connect()
	c := must(patterns.NewClient(nc, "", "buyer"))
	refused := func(name, source string, code agreement.Code) {
		t.Helper()
		err := c.Put(ctx, name, source)
		if r, ok := errors.AsType[*agreement.Refusal](err); !ok || r.Code != code {
			t.Errorf("%s: got %v, want %s", name, err, code)
		}
	}
	refused("a b", "x", agreement.CodeInvalid)
	refused("binary", "\xff", agreement.CodeInvalid)
	refused("large", strings.Repeat("x", 64<<10+1), agreement.CodeLimit)
	must(0, c.Put(ctx, "large", strings.Repeat("x", 64<<10)))
	const malformed = `[{"name": "large"}, {"name": "a", "source": "x", "author": "seller"}, 7]`
	must(nc.Request("syn.pattern.buyer", []byte(malformed), hubtest.Timeout))
	sees(t, c, "buyer/large=xxxxxxxx")
	if kept := must(rpc.Refused.Ask(ctx, nc, "syn.operator.refused", payload.ListRequest{})).Items; len(kept) != 5 {
		t.Errorf("kept %s", kept)
	}

	var more []string
	for n := range 998 {
		more = append(more, fmt.Sprintf(`{"name": "p%d", "source": "x"}`, n))
	}
	must(nc.Request("syn.pattern.buyer", []byte("["+strings.Join(more, ",")+"]"), hubtest.Timeout))
	must(0, c.Put(ctx, "last", "x"))
	refused("extra", "x", agreement.CodeLimit)
	must(0, c.Put(ctx, "last", "replaced"))
	must(0, c.Put(ctx, "last", ""))
	must(0, c.Put(ctx, "extra", "x"))
	if n := len(must(c.All(ctx))); n != 1000 {
		t.Errorf("got %d patterns", n)
	}
}

func TestALargeRegistryComesInPagesAndOnlyOnce(t *testing.T) {
	t.Parallel()
	ctx, nc := hubtest.Context(t), hubtest.Start(t).Connect()
	var want []string
	var c *patterns.Client
	for _, author := range []agreement.Party{"a", "a-b", "b"} {
		c = must(patterns.NewClient(nc, "", author))
		for n := range 7 {
			must(0, c.Put(ctx, fmt.Sprint("p", n), strings.Repeat("x", 60<<10)))
			want = append(want, fmt.Sprintf("%s/p%d=xxxxxxxx", author, n))
		}
	}
	sees(t, c, want...)
	before := nc.Stats().InBytes
	clear(must(c.All(ctx))) // the caller's own copy
	sees(t, c, want...)
	if bytes := nc.Stats().InBytes - before; bytes > 1000 {
		t.Errorf("an unchanged registry took %d bytes", bytes)
	}
	if page := must(rpc.Patterns.Ask(ctx, nc, "syn.query.a.patterns", payload.PatternsRequest{Names: []string{"P3", "absent"}})); len(page.Items) != 3 || page.Next != "" {
		t.Errorf("by name: got %d patterns, and next %q", len(page.Items), page.Next)
	}
	must(0, c.Put(ctx, "z", strings.Repeat("\x01", 64<<10))) // the largest in JSON
	sees(t, c, append(want, "b/z="+strings.Repeat("\x01", 8))...)
}

func TestTheServiceAddsThePatternSubjectToAnOlderLog(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits five seconds for a service that is not there")
	}
	t.Parallel()
	ctx, h := hubtest.Context(t), hubtest.Broker(t)
	nc := h.Connect()
	c := must(patterns.NewClient(nc, "", "buyer"))
	log := runner.Streams(subject.Namespace("").HubQueue(1))[0]
	log.Subjects = slices.DeleteFunc(log.Subjects, func(s string) bool { return s == "syn.pattern.*" })
	must(must(jetstream.New(nc)).CreateStream(ctx, log))
	if err := c.Put(ctx, "approve", "x"); !errors.Is(err, agreement.ErrNoService) {
		t.Errorf("before a service runs: %v", err)
	}
	h.StartService()
	must(0, c.Put(ctx, "approve", "x"))
	sees(t, c, "buyer/approve=x")
}

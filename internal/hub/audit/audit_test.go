package audit_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/hub/audit"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/retention"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/testkit/hubtest"
	"github.com/synservice/synservice/internal/wire/keys"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A hub is a broker on which the test plays the service.
type hub struct {
	inventory.Owner
	t     *testing.T
	inv   *inventory.Inventory
	state *machine.State
	sign  trust.SignFunc
}

func newHub(t *testing.T) *hub {
	inv := inventory.New(hubtest.Broker(t).Connect(), "")
	for _, config := range runner.Streams(inv.Hub().Queue) {
		must(inv.Hub().JS.CreateStream(t.Context(), config))
	}
	return &hub{inv.Hub(), t, inv, machine.NewState(nil), nil}
}

// commit logs one outcome of the buyer's, and commits as if it had read another. For an honest service the two are the same.
func (h *hub) commit(id, logged, read string) {
	outcome := func(fields string) []byte {
		return fmt.Appendf(nil, `{"id": %q, "parties": ["buyer", "seller"], %s}`, id, fields)
	}
	h.commitInput("syn.outcome.buyer", outcome(logged), outcome(read))
}

func (h *hub) commitInput(subject string, logged, read []byte) {
	ctx := h.t.Context()
	ack := must(h.JS.Publish(ctx, subject, logged))
	msg := runner.Decode(h.Queue, must(must(h.Input(ctx)).GetMsg(ctx, ack.Sequence)))
	msg.Elements = [][]byte{read}
	batch := h.state.Begin(decide.Machine{Sign: h.sign})
	must(batch.Read(msg))
	record, _ := batch.Seal()
	must(h.JS.Publish(ctx, h.Queue.Subject("journal"), record.Encode()))
	must(0, h.state.Apply(record))
}

func (h *hub) audit() audit.Report {
	return must(audit.Run(h.t.Context(), h.inv, func(int64, int64) {}))
}

const success, failure = `"outcome": "success"`, `"outcome": "failure"`

func TestAnHonestJournalPassesBeforeAndAfterRetention(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.commit("1", failure, failure)
	h.commit("2", success, success)
	h.commit("3", failure, failure)
	unread := `{"id": "4", "parties": ["buyer", "seller"], ` + failure + `}`
	must(h.JS.Publish(t.Context(), "syn.outcome.buyer", []byte(unread)))
	if r := h.audit(); r.Outcomes != 4 || r.Results != 2 || r.Uncovered != 0 || r.Mismatches != 0 {
		t.Errorf("got %+v", r)
	}
	must(0, must(h.Input(t.Context())).Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	if r := h.audit(); r.Outcomes != 3 || r.Results != 1 || r.Uncovered != 1 || r.Since.IsZero() || r.Mismatches != 0 {
		t.Errorf("after retention: got %+v", r)
	}
}

func TestALossAtTheStartOfTheLogIsToldFromRetention(t *testing.T) {
	t.Parallel()
	h, ctx := newHub(t), t.Context()
	for _, id := range []string{"1", "2", "3"} {
		h.commit(id, failure, failure)
	}
	must(0, retention.Sweep(ctx, h.inv, h.state, must(must(h.Input(ctx)).GetMsg(ctx, 2)).Time))
	if r := h.audit(); r.Results != 2 || r.Uncovered != 1 {
		t.Errorf("after retention: got %+v", r)
	}
	must(0, must(h.Input(ctx)).Purge(ctx))
	must(0, h.RecordStart(ctx, 0)) // as a restart does
	_, err := audit.Run(ctx, h.inv, func(int64, int64) {})
	if !errors.Is(err, machine.ErrDamaged) || !strings.Contains(err.Error(), "messages 2 to 3") {
		t.Errorf("after a loss: got %v", err)
	}
}

func TestAResultThatDoesNotFollowFromTheLogIsFoundOnce(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.commit("invented", success, failure)
	h.commit("altered", failure, failure+`, "reason": "other"`)
	h.commit("honest", failure, failure)
	h.commit("withheld", failure, success)
	want := [][2]string{
		{"invented", "and the log gives no result"}, {"altered", "with other details"}, {"withheld", "the service has no result"},
	}
	r := h.audit()
	matches := func(f audit.Finding, want [2]string) bool {
		return f.ID == want[0] && strings.Contains(f.Mismatch, want[1])
	}
	if r.Mismatches != 3 || !slices.EqualFunc(r.Findings, want, matches) {
		t.Errorf("got %+v", r)
	}
}

func TestASignatureMustBeValidAndByTheKeyOfItsTime(t *testing.T) {
	t.Parallel()
	h, first, second := newHub(t), must(datadir.NewSecret()), must(datadir.NewSecret())
	keyring := trust.NewKeyring(first)
	must(0, keyring.Rotate(second, keys.Link{}))
	register := func(r trust.Record) { h.commitInput("syn.trust", must(r.Encode()), must(r.Encode())) }
	signWith := func(s trust.Secret, suffix string) {
		h.sign = func(_ keys.Public, payload []byte) (string, error) {
			return must(s.Key()).Signing().Sign([]byte(string(payload) + suffix))
		}
	}
	for _, name := range []agreement.Party{"buyer", "seller"} {
		register(trust.Record{Member: &trust.Member{Name: name, Kind: keys.Party}})
	}
	register(trust.Record{Link: &keyring.Chain[0]})
	signWith(first, "")
	h.commit("honest", failure, failure)
	signWith(first, " and more")
	h.commit("invalid", failure, failure)
	signWith(second, "")
	h.commit("early", failure, failure)
	register(trust.Record{Link: &keyring.Chain[1]})
	h.commit("rotated", failure, failure)
	signWith(first, "")
	h.commit("retired", failure, failure)
	var found []string
	for _, f := range h.audit().Findings {
		if strings.Contains(f.Mismatch, "without a valid signature") {
			found = append(found, f.ID)
		}
	}
	if r := h.audit(); r.Results != 5 || r.Mismatches != 3 || fmt.Sprint(found) != "[invalid early retired]" {
		t.Errorf("got %+v", r)
	}
}

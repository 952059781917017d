package protocol_test

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
	"github.com/synservice/synservice/internal/wire/subject"
)

var (
	po1                        = protocol.Ref{ID: "PO-1", PIP: "3A4", Initiator: "buyer", Responder: "seller"}
	order, other, confirmation = sum("order"), sum("other"), sum("confirmation")
)

func sum(document string) protocol.Digest { return protocol.Sum([]byte(document)) }

// A party is one manager alone, for input that a correct counterpart would not send. Each method gives it one input
// about the conversation ref, and checks the effects: messages, outcomes, commands and refusals, with commas between.
type party struct {
	*machine.Memory
	t       *testing.T
	name    agreement.Party
	now     time.Time
	ref     protocol.Ref
	terms   protocol.Terms
	options protocol.Options
	outputs []machine.Output // of the last input
}

func newParty(t *testing.T, name agreement.Party) *party {
	return &party{
		Memory: machine.NewMemory(protocol.Machine{Party: name}), t: t, name: name,
		now: time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), ref: po1, terms: orderTerms(),
	}
}

// singleAction makes the conversation one without a response.
func (p *party) singleAction(mode protocol.Mode) *party {
	p.terms.Mode, p.terms.TimeToPerform = mode, 0
	return p
}

func (p *party) give(from string, data []byte, want string) {
	p.t.Helper()
	at := p.State.Head().Cursor
	p.outputs = must(p.Append(p.now, from, data)).Outputs
	var effects []string
	for _, out := range p.outputs {
		effects = append(effects, describe(out))
	}
	if entry, refused, _ := p.State.Get(deadletter.Key(at)); refused {
		effects = append(effects, "refused as "+string(must(deadletter.Read(entry.Value)).Code))
	}
	if got := strings.Join(effects, ", "); got != want {
		p.t.Errorf("%.300s\ncaused %q, want %q", data, got, want)
	}
}

func describe(out machine.Output) string {
	_, data, _ := protocol.Attachment(out.Data)
	var v struct {
		Type    string `json:"type"`
		Attempt int    `json:"attempt"`
		Scope   string `json:"scope"`
		Outcome string `json:"outcome"`
		Do      string `json:"do"`
		PIP     string `json:"pip"`
	}
	must(0, json.Unmarshal(data, &v))
	switch {
	case v.Type != "":
		return fmt.Sprint(v.Type, " ", v.Attempt)
	case v.Outcome != "":
		return path.Base(v.Scope) + " " + v.Outcome
	}
	return v.Do + " " + v.PIP
}

func (p *party) command(c protocol.Command, want string) {
	p.t.Helper()
	c.Ref = p.ref
	p.give(self, c.Encode(nil), want)
}

func (p *party) start(d protocol.Digest, want string) {
	p.t.Helper()
	p.command(protocol.Command{Verb: protocol.Start, Digest: d, Terms: &p.terms, Options: &p.options}, want)
}

func (p *party) baseVerdict(d protocol.Digest, decision protocol.Decision, want string) {
	p.t.Helper()
	p.command(protocol.Command{Verb: protocol.BaseVerdict, About: d, Decision: decision}, want)
}

func (p *party) contentVerdict(d protocol.Digest, decision protocol.Decision, want string) {
	p.t.Helper()
	p.command(protocol.Command{Verb: protocol.ContentVerdict, About: d, Decision: decision}, want)
}

// mail comes from the other party. A request carries p.terms, and a response answers attempt 1 of the order.
func (p *party) mail(kind protocol.Type, d protocol.Digest, attempt int, want string) {
	p.t.Helper()
	from := p.ref.Initiator
	if from == p.name {
		from = p.ref.Responder
	}
	p.mailFrom(from, kind, d, attempt, want)
}

func (p *party) mailFrom(from agreement.Party, kind protocol.Type, d protocol.Digest, attempt int, want string) {
	p.t.Helper()
	m := protocol.Message{Type: kind, Ref: p.ref, Digest: d, Attempt: attempt, Terms: &p.terms}
	m.Answers = &protocol.RequestRef{Digest: order, Attempt: 1}
	p.give(ns.Mail(string(p.name), string(from)), must(json.Marshal(&m)), want)
}

// result comes from the service. A success is about the documents that the party holds, unless a digest is given.
func (p *party) result(sync protocol.Sync, verdict agreement.Verdict, digest, want string) {
	p.t.Helper()
	r := agreement.Result{Terms: termsOf(p.ref, p.terms.Mode, sync), Result: verdict, Reason: agreement.Timeout}
	if verdict == agreement.Success {
		o := agreement.StoredOutcome{Outcome: verdict, At: p.now, Digest: cmp.Or(digest, p.conversation().OutcomeDigest())}
		r.Reason = agreement.Agreed
		r.Outcomes = map[agreement.Party]agreement.StoredOutcome{p.ref.Initiator: o, p.ref.Responder: o}
	}
	p.give(ns.Mail(string(p.name), subject.Hub), must(json.Marshal(&r)), want)
}

func termsOf(ref protocol.Ref, mode protocol.Mode, sync protocol.Sync) agreement.Terms {
	parties := []agreement.Party{min(ref.Initiator, ref.Responder), max(ref.Initiator, ref.Responder)}
	return agreement.Terms{ID: ref.ID, Scope: ref.Scope(mode, sync), Parties: parties, Rule: agreement.All}
}

func (p *party) entry() machine.Entry {
	entry, _, err := p.State.Get(p.ref.Key())
	return must(entry, err)
}

func (p *party) conversation() *protocol.Conversation {
	if entry := p.entry(); entry.Value != nil {
		return must(protocol.Load(p.name, p.ref.Key(), entry))
	}
	return &protocol.Conversation{}
}

// same compares as printed.
func same(t *testing.T, got any, want string) {
	t.Helper()
	if s := fmt.Sprint(got); s != want {
		t.Errorf("got %.300s, want %.300s", s, want)
	}
}

package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// This file is the reference model's part for credentials, after docs/trust.md. It does not use package trust.

// A ground is why an outcome must be refused, and the code with which it must be kept.
type ground struct {
	code string
	kind eventKind
}

var (
	noDeadline    = &ground{"invalid", newKind("refused: another rule than all, without a deadline")}
	unknownSender = &ground{"forbidden", newKind("refused: the sender is unknown or revoked")}
	unknownParty  = &ground{"unknown-party", newKind("refused: another party is unknown or revoked")}
	barred        = &ground{"forbidden", newKind("refused: the parties may not trade")}
	unsigned      = &ground{"signature", newKind("refused: the sender must sign")}
	altered       = &ground{"signature", newKind("refused: the signature is of another outcome")}
	foreignKey    = &ground{"signature", newKind("refused: the key is not the sender's")}
	expiredKey    = &ground{"signature", newKind("refused: the key has expired")}
	overLimit     = &ground{"limit", newKind("refused: too many open agreements")}
)

type member struct {
	Name       string      `json:"name"`
	Revision   int         `json:"revision"`
	Revoked    bool        `json:"revoked"`
	MustSign   bool        `json:"must_sign"`
	TradesWith []string    `json:"trades_with"`
	Keys       []memberKey `json:"keys"`
	Limits     struct {
		Open int `json:"open"`
	} `json:"limits"`
}

type memberKey struct {
	Signing string    `json:"signing"`
	Until   time.Time `json:"until"`
}

func (m *member) active() bool { return m != nil && !m.Revoked }

func (m *member) bars(other string) bool {
	return other != m.Name && len(m.TradesWith) > 0 && !slices.Contains(m.TradesWith, other)
}

// register takes a record of the registry. Records may come twice, and out of order.
func (r *model) register(data []byte, now time.Time) {
	var record struct {
		Member *member    `json:"member"`
		Link   *memberKey `json:"link"`
	}
	check(json.Unmarshal(data, &record))
	if m := record.Member; m != nil && (r.members[m.Name] == nil || r.members[m.Name].Revision < m.Revision) {
		r.members[m.Name] = m
	}
	if record.Link == nil {
		return
	}
	r.hubKey = record.Link.Signing
	for _, e := range r.all {
		if e.open(now) {
			e.hubKey = r.hubKey
		}
	}
}

// admit returns why an outcome is refused, or nil. e is nil if the outcome would open the agreement.
func (r *model) admit(e *expectation, sender string, o *outcome, now time.Time) *ground {
	from := r.members[sender]
	switch {
	case o.Rule != "all" && o.Deadline.IsZero():
		return noDeadline
	case r.hubKey == "":
		return nil
	case !from.active():
		return unknownSender
	case e != nil && e.counted[sender] != nil: // a repeat gets its first answer
		return nil
	}
	if g := r.checkSignature(from, o, now); g != nil || e != nil {
		return g
	}
	for _, name := range slices.Sorted(slices.Values(o.Parties)) {
		if other := r.members[name]; !other.active() {
			return unknownParty
		} else if from.bars(name) || other.bars(sender) {
			return barred
		}
	}
	open := 0
	for _, other := range r.all {
		if other.opener == sender && other.open(now) {
			open++
		}
	}
	// No schedule has enough conversations to use up their allowance.
	limited := from.Limits.Open > 0 && !strings.HasPrefix(o.Scope, "pip/")
	if limited && open >= from.Limits.Open && (o.Outcome == "success" || o.Rule != "all") {
		return overLimit
	}
	return nil
}

func (r *model) checkSignature(from *member, o *outcome, now time.Time) *ground {
	made := r.signed[o.Signature]
	i := slices.IndexFunc(from.Keys, func(k memberKey) bool { return k.Signing == string(made.key) })
	switch {
	case o.Signature == "" && from.MustSign:
		return unsigned
	case o.Signature == "":
		return nil
	case made.statement != o.statement(from.Name):
		return altered
	case i < 0:
		return foreignKey
	case !from.Keys[i].Until.IsZero() && !now.Before(from.Keys[i].Until):
		return expiredKey
	}
	return nil
}

// opener returns whose limit a first outcome counts against. A responder does not choose its conversations.
func opener(sender string, o *outcome) string {
	if scope := strings.Split(o.Scope, "/"); scope[0] == "pip" && scope[2] != sender {
		return ""
	}
	return sender
}

package agreement

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/wire/terse"
)

const wireVersion = 1

type outcomeJSON struct {
	Version     int     `json:"version,omitzero"`
	ID          string  `json:"id"`
	Scope       string  `json:"scope,omitzero"`
	Parties     []Party `json:"parties"`
	Rule        Rule    `json:"rule,omitzero"`
	Outcome     Verdict `json:"outcome"`
	Timeout     string  `json:"timeout,omitzero"`
	Deadline    string  `json:"deadline,omitzero"`
	Digest      string  `json:"digest,omitzero"`
	Reason      string  `json:"reason,omitzero"`
	Notify      []Party `json:"notify,omitzero"`
	Signature   string  `json:"signature,omitzero"`
	Traceparent string  `json:"traceparent,omitzero"`
	Inferred    string  `json:"inferred,omitzero"`
}

const outcomeFields = "id, parties, outcome, scope, rule, timeout, deadline, digest, reason, notify, " +
	"signature, traceparent, inferred and version"

// MarshalJSON returns o as it is published.
func (o Outcome) MarshalJSON() ([]byte, error) {
	j := terse.Begin(128 + len(o.Scope) + len(o.Digest) + len(o.Reason) + len(o.Signature))
	j.String("id", o.ID)
	j.Optional("scope", o.Scope)
	terse.Strings(&j, "parties", o.Parties)
	if o.Rule != All {
		j.Optional("rule", string(o.Rule))
	}
	j.String("outcome", string(o.Outcome))
	if o.Timeout != 0 {
		j.String("timeout", duration.Duration(o.Timeout).String())
	}
	if !o.Deadline.IsZero() {
		j.Time("deadline", o.Deadline)
	}
	j.Optional("digest", o.Digest)
	j.Optional("reason", o.Reason)
	if o.Notify != nil {
		terse.Strings(&j, "notify", o.Notify)
	}
	j.Optional("signature", o.Signature)
	j.Optional("traceparent", o.Traceparent)
	j.Optional("inferred", o.Inferred)
	return j.End()
}

// UnmarshalJSON reads a published outcome. An unknown field is an error, so that a misspelt timeout is not ignored. An
// error is a [*Refusal].
func (o *Outcome) UnmarshalJSON(data []byte) error {
	j, ok := readTerseOutcome(data)
	if !ok {
		var other *outcomeJSON // stays nil for null
		err := json.Unmarshal(data, &other, json.RejectUnknownMembers(true))
		if err != nil || other == nil || other.Version < 0 || other.Version > wireVersion {
			return explainJSON(data, err)
		}
		j = *other
	}
	*o = Outcome{ID: j.ID, Scope: j.Scope, Parties: j.Parties, Rule: j.Rule, Outcome: j.Outcome, Digest: j.Digest}
	o.Reason, o.Notify, o.Signature, o.Traceparent, o.Inferred = j.Reason, j.Notify, j.Signature, j.Traceparent, j.Inferred
	if err := o.parseTimes(j.Timeout, j.Deadline); err != nil {
		id, _ := ParseID(j.ID)
		return &Refusal{Code: CodeInvalid, Message: err.Error(), ID: id}
	}
	return nil
}

func readTerseOutcome(data []byte) (outcomeJSON, bool) {
	r := terse.Read(data)
	j := outcomeJSON{
		ID: r.String("id"), Scope: r.String("scope"), Parties: terse.ReadStrings[Party](&r, "parties"),
		Rule: Rule(r.String("rule")), Outcome: Verdict(r.String("outcome")), Timeout: r.String("timeout"),
		Deadline: r.String("deadline"), Digest: r.String("digest"), Reason: r.String("reason"),
		Notify: terse.ReadStrings[Party](&r, "notify"), Signature: r.String("signature"), Traceparent: r.String("traceparent"),
		Inferred: r.String("inferred"),
	}
	return j, r.End()
}

func (o *Outcome) parseTimes(timeout, deadline string) (err error) {
	if timeout != "" {
		if o.Timeout, err = duration.Parse(timeout); err != nil {
			return fmt.Errorf("timeout %w", err)
		}
		if o.Timeout == 0 {
			return errTimeout(0)
		}
	}
	if deadline != "" {
		if o.Deadline, err = time.Parse(time.RFC3339, strings.TrimSpace(deadline)); err != nil || o.Deadline.IsZero() {
			return fmt.Errorf("deadline %.40q is not a time with a zone: write it as 2026-03-02T11:00:00Z", deadline)
		}
	}
	return nil
}

// explainJSON turns a decoder's error into the cause and its remedy.
func explainJSON(data []byte, err error) *Refusal {
	var readable struct {
		ID      jsontext.Value `json:"id"`
		Version jsontext.Value `json:"version"`
	}
	_ = json.Unmarshal(data, &readable, jsontext.AllowDuplicateNames(true)) // keeps the fields before the error
	var id string
	if json.Unmarshal(readable.ID, &id) == nil {
		id, _ = ParseID(id)
	}
	refuse := func(code Code, format string, args ...any) *Refusal {
		return &Refusal{Code: code, Message: text.Clip(text.SingleLine(fmt.Sprintf(format, args...)), 400), ID: id}
	}

	strictErr := new(jsontext.Value(data).Clone()).Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](strictErr); ok {
		return refuse(CodeMalformed, "not valid JSON at byte %d (%v): send one object", syntax.ByteOffset, syntax.Err)
	}
	if version := 0; json.Unmarshal(readable.Version, &version) == nil && (version < 0 || version > wireVersion) {
		return refuse(CodeVersion, "version %d is not known here: send version %d, or upgrade the service", version, wireVersion)
	}
	var pointer jsontext.Pointer
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok {
		pointer = semantic.JSONPointer
	}
	field, _, _ := strings.Cut(strings.TrimPrefix(string(pointer), "/"), "/")
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return refuse(CodeUnknownField, "unknown field %.70q: the fields are %s", pointer.LastToken(), outcomeFields)
	case field == "":
		return refuse(CodeMalformed, "an outcome must be a JSON object: send one, or an array of one or more")
	case field == "parties" || field == "notify":
		return refuse(CodeInvalid, `%s must be an array of names, such as ["buyer", "seller"]`, field)
	case field == "timeout":
		return refuse(CodeInvalid, `timeout must be a string with a unit, such as "90s" or "PT2H"`)
	case field == "version":
		return refuse(CodeInvalid, "version must be the number %d", wireVersion)
	default:
		return refuse(CodeInvalid, "%s must be a string: put it in quotes", field)
	}
}

package decide

import (
	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/terse"
)

// result returns the bytes of an [agreement.Result]. An audit writes them again, so they must never change.
func (r *record) result(key machine.Key, reason agreement.Reason, at codec.Time) ([]byte, error) {
	size := 256 + len(key.Group) + len(r.Scope)
	for _, v := range r.Votes {
		size += 96 + len(v.Digest) + len(v.Reason) + len(v.Signature)
	}
	j := terse.Begin(size)
	j.String("key", key.Name)
	j.String("id", key.Group)
	j.Optional("scope", r.Scope)
	terse.Strings(&j, "parties", r.Parties)
	j.String("rule", string(r.Rule))
	if r.FixedDeadline != 0 || r.FixedDigest != "" {
		j.Open("fixed")
		j.Time("deadline", r.FixedDeadline.Time())
		j.Optional("digest", r.FixedDigest)
		j.Close()
	}
	verdict := agreement.Failure
	if reason == agreement.Agreed {
		verdict = agreement.Success
	}
	j.String("result", string(verdict))
	j.String("reason", string(reason))

	var missing []agreement.Party
	j.Open("outcomes")
	for _, party := range r.Parties {
		v, spoke := r.voteOf(party)
		if !spoke {
			missing = append(missing, party)
			continue
		}
		j.Open(string(party))
		j.String("outcome", string(v.Outcome))
		j.Time("at", v.At.Time())
		j.Optional("digest", v.Digest)
		j.Optional("reason", v.Reason)
		j.Optional("signature", v.Signature)
		j.Optional("traceparent", v.Trace)
		j.Close()
	}
	j.Close()
	terse.Strings(&j, "missing", missing)
	j.Time("deadline", r.Deadline.Time())
	j.Time("decided_at", at.Time())
	return j.End()
}

package partnercmd

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/wire/keys"
)

// A proofView is what verify has found. matched names the file for each role.
type proofView struct {
	evidence.Proof
	file      string
	messages  []bridge.Verified
	matched   map[string]string
	hubPinned bool
	stolen    bool              // the hub's key was
	pinnedBy  map[string]string // the file, for each signer
	warnings  []string
}

// holdsWithoutHub reports whether a signature other than the hub's proves something. The user's own success does not.
func (v proofView) holdsWithoutHub(own agreement.Party) bool {
	proves := func(p agreement.Party) bool { return p != own || v.Result.Outcomes[p].Outcome == agreement.Failure }
	signed := func(m bridge.Verified) bool { return m.SignedBy != "" }
	return slices.ContainsFunc(v.Proven, proves) || slices.ContainsFunc(v.messages, signed)
}

// suggestKeys adds a hint to err if the key of a party could prove more.
func (v proofView) suggestKeys(err error) error {
	for party, o := range v.Result.Outcomes {
		if o.Signature != "" && !o.Hosted && !slices.Contains(v.Proven, party) {
			return hint.Wrap(err, "pin the parties' keys with --keys")
		}
	}
	return err
}

// match finds the role of each document, and fails if the result is not about one of them.
func (v proofView) match(names []string, stdin io.Reader) error {
	about := "agreed on"
	if !v.Result.Succeeded() {
		about = "what failed"
	}
	for _, name := range names {
		body, err := documents.ReadFile(name, stdin)
		if err != nil {
			return err
		}
		role, ok := v.Identify(body)
		switch {
		case ok:
			v.matched[role] = name
			continue
		case v.stolen && !v.DocumentsSigned:
			const format = "%s proves nothing about %s: the hub's key was stolen, and no proved signature covers it"
			err = v.suggestKeys(fmt.Errorf(format, v.file, name))
		case len(v.Documents) == 0:
			err = fmt.Errorf("%s holds, but names no document: only a party's evidence of a conversation can", v.file)
		default:
			err = fmt.Errorf("%s does not prove that %s was %s", v.file, name, about)
		}
		if bytes.HasPrefix(body, []byte(`{"evidence":`)) {
			err = hint.Wrap(err, "%s is taken for a document, since its name does not end in %s", name, evidenceSuffix)
		} else if !v.hubPinned {
			err = hint.Wrap(err, "without the hub's key, from --creds or --keys, only what the other firm has signed counts")
		}
		return cli.ExitFailure.With(err)
	}
	return nil
}

func (p *program) printProof(cmd *cobra.Command, proof proofView) error {
	r, matched := proof.Result, proof.matched
	if p.JSON {
		return cli.PrintJSON(cmd.OutOrStdout(), struct {
			agreement.Status
			File           string            `json:"file"`
			Valid          bool              `json:"valid"`
			Proven         []agreement.Party `json:"proven"`
			Documents      map[string]string `json:"documents"`
			Messages       []bridge.Verified `json:"messages,omitempty"`
			ResultVerified bool              `json:"result_verified"`
			StolenKey      bool              `json:"hub_key_stolen,omitzero"`
			Final          bool              `json:"final"`
			PinnedBy       map[string]string `json:"pinned_by"`
			Warnings       []string          `json:"warnings,omitempty"`
		}{
			r.Status(), proof.file, true, proof.Proven, proof.Documents, proof.messages,
			proof.hubPinned && !proof.stolen, proof.stolen, r.Final(), proof.pinnedBy, proof.warnings,
		})
	}
	t := cli.NewTable(cmd.OutOrStdout())
	switch {
	case !proof.hubPinned:
		t.Row("valid messages, and an unverified result: " + cli.ResultLine(r))
	case proof.stolen:
		t.Row("valid signatures, and an unverified result: " + cli.ResultLine(r))
	default:
		t.Row("valid: " + cli.ResultLine(r))
	}
	decided := fmt.Sprintf("at %s under rule %s, by the hub's clock", cli.Time(r.DecidedAt), r.Rule)
	if proof.hubPinned {
		decided += "; the hub's key is from " + proof.pinnedBy[keys.HubName]
	}
	t.Field("decided", decided)
	for _, warning := range proof.warnings {
		t.Field("warning", warning)
	}
	if !proof.hubPinned {
		t.Field("note", "no key of the hub is pinned, so only the messages below are verified, and no outcome or time")
	}
	for _, party := range r.Parties {
		o, counted := r.Outcomes[party]
		outcome := fmt.Sprintf("%s at %s", o.Outcome, cli.Time(o.At))
		switch {
		case !counted:
			t.Field(string(party), "had not spoken, on the hub's word")
		case o.Inferred != "":
			t.Field(string(party), outcome+", inferred by a bridge from "+o.Inferred)
		case o.Hosted:
			t.Field(string(party), outcome+", on the hub's word: the hub hosted it, and the signature is the hub's")
		case slices.Contains(proof.Proven, party):
			t.Field(string(party), outcome+", signed with its pinned key, from "+proof.pinnedBy[string(party)])
		case o.Signature != "":
			t.Field(string(party), outcome+", on the hub's word: pin its key with --keys to prove it")
		default:
			t.Field(string(party), outcome+", on the hub's word: it did not sign")
		}
	}
	for _, m := range proof.messages {
		signed := "not signed, so it proves nothing to others"
		if m.SignedBy != "" {
			signed = fmt.Sprintf("signed with the pinned certificate %q", m.SignedBy)
		}
		t.Field("message", m.What+": "+signed)
	}
	for _, role := range slices.Sorted(maps.Keys(proof.Documents)) {
		if name, given := matched[role]; given {
			t.Field(role, "is "+name)
		} else {
			t.Field(role, "has the digest "+proof.Documents[role])
		}
	}
	return t.Flush()
}

package partnercmd

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/wire/keys"
)

func (p *program) verify() *cobra.Command {
	var keyFiles, certificateFiles []string
	cmd := &cobra.Command{
		Use:   "verify EVIDENCE [DOCUMENT...]",
		Short: "Check evidence offline, against pinned public keys and the documents",
		Long: `Check evidence offline. Keys come from --keys, in files as "partner keys" prints them, and from --creds, which
pins the hub's and your own. It takes one EVIDENCE file, and each DOCUMENT must be one that the result is about.

Evidence from a bridge holds the other firm's signed messages, which need its --certificate.
Exit code 0 means that the evidence holds, whether the result is success or failure. 3 means that it does not.`,
		Example: "  partner verify PO-1.evidence order.xml confirmation.xml --keys buyer.keys --keys seller.keys",
		Args:    cli.ArgsOrMore("EVIDENCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			pinned, err := p.pinned(keyFiles, len(certificateFiles) > 0)
			if err != nil {
				return err
			}
			data, err := readEvidence(args[0], cmd.InOrStdin())
			if err != nil {
				return err
			}
			p.unpinIfHosted(data, pinned)
			proof, err := evidence.Verify(data, pinned)
			if err != nil {
				return cli.ExitFailure.With(fmt.Errorf("%s proves nothing: %w", args[0], err))
			}
			messages, err := verifyMessages(cmd, args[0], proof, certificateFiles)
			if err != nil {
				return err
			}
			covers := func(m bridge.Verified) bool { return m.Covers && m.SignedBy != "" }
			if len(pinned.Hub) == 0 && !slices.ContainsFunc(messages, covers) {
				err := fmt.Errorf("%s proves nothing here: the other firm has signed nothing about the document's bytes", args[0])
				return cli.ExitFailure.With(hint.Wrap(err, "pin the hub's key too, with --creds or --keys"))
			}
			matched, about := map[string]string{}, "agreed on"
			if !proof.Result.Succeeded() {
				about = "what failed"
			}
			for _, name := range args[1:] {
				body, err := documents.ReadFile(name, cmd.InOrStdin())
				if err != nil {
					return err
				}
				role, ok := proof.Identify(body)
				if !ok && len(proof.Documents) == 0 {
					err := fmt.Errorf("%s holds, but names no document: only a party's evidence of a conversation can", args[0])
					return cli.ExitFailure.With(err)
				} else if !ok {
					return cli.ExitFailure.With(fmt.Errorf("%s does not prove that %s was %s", args[0], name, about))
				}
				matched[role] = name
			}
			stolen := p.hasStolenKey(proof.Result, keyFiles)
			return p.printProof(cmd, proofView{proof, messages, matched, len(pinned.Hub) > 0, stolen})
		},
	}
	cmd.Flags().StringArrayVar(&keyFiles, "keys", nil, "`FILE` of pinned public keys; may be repeated")
	cmd.Flags().StringArrayVar(&certificateFiles, "certificate", nil,
		"`FILE` with a certificate of a firm that a bridge reaches; may be repeated")
	return cmd
}

// maxEvidenceBytes has room for what a bridge has sent, what it has received, and the document, each in base64.
const maxEvidenceBytes = 4 * documents.MaxMessageBytes

func readEvidence(name string, stdin io.Reader) ([]byte, error) {
	if name == "-" {
		return documents.ReadFile(name, stdin)
	}
	return files.Read(name, maxEvidenceBytes)
}

// verifyMessages checks a bridge's messages, if the evidence has any.
func verifyMessages(cmd *cobra.Command, name string, proof evidence.Proof, certificateFiles []string) ([]bridge.Verified, error) {
	var pinned []*x509.Certificate
	for _, file := range certificateFiles {
		certificates, err := smime.ReadCertificates(file)
		if err != nil {
			return nil, err
		}
		pinned = append(pinned, certificates...)
	}
	if proof.Bridge == nil && pinned != nil {
		return nil, cli.ExitFailure.With(fmt.Errorf("%s holds no message that a certificate could have signed", name))
	} else if proof.Bridge == nil {
		return nil, nil
	}
	messages, err := bridge.Verify(cmd.Context(), proof, pinned)
	if errors.Is(err, bridge.ErrNoCertificate) {
		return nil, hint.Wrap(cli.Usagef("%s: %w", name, err), "pass --certificate FILE")
	} else if err != nil {
		return nil, cli.ExitFailure.With(fmt.Errorf("%s proves nothing: %w", name, err))
	}
	return messages, nil
}

func (p *program) pinned(keyFiles []string, hasCertificates bool) (agreement.Keys, error) {
	pinned := agreement.Keys{Parties: map[agreement.Party][]agreement.PublicKey{}}
	creds, err := p.Credentials()
	if err != nil {
		return pinned, err
	} else if creds != nil {
		pinned = creds.Keys()
	}
	for _, name := range keyFiles {
		data, err := files.Read(name, files.MaxSettingsBytes)
		if err != nil {
			return pinned, err
		}
		if err := evidence.ReadKeys(data, &pinned); err != nil {
			return pinned, fmt.Errorf("%s, %w", name, err)
		}
	}
	if len(pinned.Hub) == 0 && !hasCertificates {
		return pinned, hint.Wrap(cli.Usagef("no key of the hub is pinned"),
			`pass --creds, or --keys with a file that "partner keys" printed; `+
				"for evidence with a signed AS2 message, --certificate is enough")
	}
	return pinned, nil
}

// hasStolenKey reports whether a result is signed by a key that the credentials, or a file of keys, mark as stolen.
func (p *program) hasStolenKey(r agreement.Result, keyFiles []string) bool {
	file, _ := p.ReadCreds() // pinned has reported all errors
	stolen := file.Doubtful()
	for _, name := range keyFiles {
		data, _ := files.Read(name, files.MaxSettingsBytes)
		stolen = append(stolen, evidence.StolenKeys(data)...)
	}
	unsigned, signature := keys.Detach(r.Bytes())
	signer, err := keys.Verify(signature, unsigned)
	return err == nil && slices.Contains(stolen, signer)
}

// unpinIfHosted drops the keys that --creds has pinned for its own party, if the hub has signed in that party's place.
func (p *program) unpinIfHosted(data []byte, pinned agreement.Keys) {
	creds, _ := p.Credentials() // pinned has reported any error
	if creds == nil {
		return
	}
	if proof, err := evidence.Verify(data, agreement.Keys{Hub: pinned.Hub}); err == nil &&
		proof.Result.Outcomes[creds.Name].Hosted {
		delete(pinned.Parties, creds.Name)
	}
}

// A proofView is what verify has found. matched names the file for each role.
type proofView struct {
	evidence.Proof
	messages  []bridge.Verified
	matched   map[string]string
	hubPinned bool
	stolen    bool // the hub's key was
}

func (p *program) printProof(cmd *cobra.Command, proof proofView) error {
	r, matched := proof.Result, proof.matched
	if p.JSON {
		return cli.PrintJSON(cmd.OutOrStdout(), struct {
			agreement.Status
			Valid          bool              `json:"valid"`
			Proven         []agreement.Party `json:"proven"`
			Documents      map[string]string `json:"documents"`
			Messages       []bridge.Verified `json:"messages,omitempty"`
			ResultVerified bool              `json:"result_verified"`
			StolenKey      bool              `json:"hub_key_stolen,omitzero"`
		}{r.Status(), true, proof.Proven, proof.Documents, proof.messages, proof.hubPinned, proof.stolen})
	}
	t := cli.NewTable(cmd.OutOrStdout())
	t.Row("valid: " + cli.ResultLine(r))
	t.Field("decided", fmt.Sprintf("at %s under rule %s, by the hub's clock", cli.Time(r.DecidedAt), r.Rule))
	if proof.stolen {
		t.Field("warning", "the hub's key that signed this was stolen, so only the parties' own signatures still prove anything")
	}
	if !proof.hubPinned {
		t.Field("note", "no key of the hub is pinned, so only the messages below are verified, and the result is not")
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
			t.Field(string(party), outcome+", signed with its pinned key")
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

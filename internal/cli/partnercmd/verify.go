package partnercmd

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/wire/keys"
)

// evidenceSuffix ends the names of the files that an export writes.
const evidenceSuffix = ".evidence"

func (p *program) verify() *cobra.Command {
	var keyFiles, certificateFiles []string
	cmd := &cobra.Command{
		Use:   "verify EVIDENCE... [DOCUMENT...]",
		Short: "Check evidence offline, against pinned public keys and the documents",
		Long: `Check evidence offline. Keys come from --keys, in files as "partner keys" prints them, and from --creds, which
pins the hub's and your own. Evidence from a bridge holds the other firm's signed messages, which need its --certificate.

EVIDENCE is a file, or a folder that is searched for *.evidence. A further argument is evidence too if it is a folder
or has such a name. Any other is a DOCUMENT. Documents go with one file of evidence, whose result must be about each.

Exit code 0 means that all evidence holds, whether the result is success or failure. 3 means that some does not.`,
		Example: "  partner verify PO-1.evidence order.xml confirmation.xml --keys buyer.keys --keys seller.keys\n" +
			"  partner verify evidence/2026-03 --creds buyer.creds --keys seller.keys",
		Args: cli.ArgsOrMore("EVIDENCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			v, err := p.newVerifier(cmd, keyFiles, certificateFiles)
			if err != nil {
				return err
			}
			if isFolder(args[0]) || slices.ContainsFunc(args[1:], namesEvidence) {
				return v.checkAll(args)
			}
			proof, err := v.check(args[0])
			if err != nil {
				return err
			}
			if err := proof.match(args[1:], cmd.InOrStdin()); err != nil {
				return err
			}
			return p.printProof(cmd, proof)
		},
	}
	cmd.Flags().StringArrayVar(&keyFiles, "keys", nil, "`FILE` of pinned public keys; may be repeated")
	cmd.Flags().StringArrayVar(&certificateFiles, "certificate", nil,
		"`FILE` with a certificate of a firm that a bridge reaches; may be repeated")
	return cmd
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// namesEvidence never goes by the content. Otherwise a document that is itself valid evidence would seem to be agreed.
func namesEvidence(arg string) bool { return hasEvidenceSuffix(arg) || isFolder(arg) }

func hasEvidenceSuffix(name string) bool {
	return strings.EqualFold(filepath.Ext(name), evidenceSuffix)
}

// evidenceFiles replaces each folder by the evidence in and below it.
func evidenceFiles(args []string) (names []string, _ error) {
	for i, arg := range args {
		if i > 0 && !namesEvidence(arg) {
			return nil, cli.Usagef("%s is taken for a document, since its name does not end in %s, "+
				"and documents go with one file of evidence", arg, evidenceSuffix)
		} else if !isFolder(arg) {
			names = append(names, arg)
			continue
		}
		before := len(names)
		err := fs.WalkDir(os.DirFS(arg), ".", func(path string, entry fs.DirEntry, err error) error {
			switch name := filepath.Join(arg, path); {
			case err != nil || entry.IsDir():
			case isFolder(name):
				return hint.Wrap(fmt.Errorf("%s is a link to a folder", path), "name the folders themselves")
			case hasEvidenceSuffix(name):
				names = append(names, name)
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", arg, err)
		} else if len(names) == before {
			return nil, hint.Wrap(fmt.Errorf("%s has no file whose name ends in %s", arg, evidenceSuffix),
				`"partner evidence --month MONTH --out DIR" writes such a folder`)
		}
	}
	return names, nil
}

// A verifier checks evidence against what the user has pinned.
type verifier struct {
	*program
	cmd *cobra.Command
	// mayBeHosted is the party of --creds, unless that has made its own key or --keys pins it too.
	mayBeHosted  agreement.Party
	pinned       agreement.Keys
	stolen       []keys.Public // of the hub
	certificates []*x509.Certificate
	// several means that the certificates may be meant for other files than the one at hand.
	several bool
}

// newVerifier reads each file once, since it may be a pipe.
func (p *program) newVerifier(cmd *cobra.Command, keyFiles, certificateFiles []string) (*verifier, error) {
	v := &verifier{program: p, cmd: cmd, pinned: agreement.Keys{Parties: map[agreement.Party][]agreement.PublicKey{}}}
	if creds, err := p.Credentials(); err != nil {
		return nil, err
	} else if creds != nil {
		file, _ := p.ReadCreds() // Credentials has reported any error
		v.pinned, v.stolen = creds.Keys(), file.Doubtful()
		if !hasOwnKey(file) {
			v.mayBeHosted = creds.Name
		}
	}
	fromCreds := len(v.pinned.Parties[v.mayBeHosted])
	for _, name := range keyFiles {
		data, err := files.Read(name, files.MaxSettingsBytes)
		if err != nil {
			return nil, err
		}
		if err := evidence.ReadKeys(data, &v.pinned); err != nil {
			return nil, fmt.Errorf("%s, %w", name, err)
		}
		v.stolen = append(v.stolen, evidence.StolenKeys(data)...)
	}
	if len(v.pinned.Parties[v.mayBeHosted]) > fromCreds {
		v.mayBeHosted = ""
	}
	for _, name := range certificateFiles {
		certificates, err := smime.ReadCertificates(name)
		if err != nil {
			return nil, err
		}
		v.certificates = append(v.certificates, certificates...)
	}
	if len(v.pinned.Hub) == 0 && len(v.certificates) == 0 {
		return nil, hint.Wrap(cli.Usagef("no key of the hub is pinned"),
			`pass --creds, or --keys with a file that "partner keys" printed; `+
				"for evidence with a signed AS2 message, --certificate is enough")
	}
	return v, nil
}

// checkAll goes on after a file that does not hold, or that cannot be checked.
func (v *verifier) checkAll(args []string) error {
	names, err := evidenceFiles(args)
	if err != nil {
		return err
	}
	v.several = true
	var invalid, unchecked int
	for _, name := range names {
		proof, err := v.check(name)
		if err == nil {
			if err := v.printAmongOthers(proof); err != nil {
				return err
			}
			continue
		}
		if cli.CodeOf(err) == cli.ExitFailure {
			invalid++
		} else {
			unchecked++
		}
		cli.PrintError(v.cmd, err)
		if err := cli.Print(v.cmd, unproven{name, false, strings.ToValidUTF8(err.Error(), "?")}, ""); err != nil {
			return err
		}
	}
	v.cmd.PrintErrf("valid: %d; invalid: %d; not checked: %d\n", len(names)-invalid-unchecked, invalid, unchecked)
	if len(v.pinned.Hub) == 0 {
		v.cmd.PrintErrln("note: no key of the hub is pinned, so only the other firms' messages are verified, and no result")
	}
	if invalid > 0 {
		return cli.ExitFailure
	} else if unchecked > 0 {
		return cli.ExitError
	}
	return nil
}

// An unproven is what --json prints of one among several files that does not hold, or that cannot be checked.
type unproven struct {
	File   string `json:"file"`
	Valid  bool   `json:"valid"`
	Reason string `json:"reason"`
}

func (v *verifier) printAmongOthers(proof proofView) error {
	if v.JSON {
		return v.printProof(v.cmd, proof)
	}
	return cmp.Or(cli.Printf(v.cmd, "%s:\n", text.SingleLine(proof.file)), v.printProof(v.cmd, proof), cli.Printf(v.cmd, "\n"))
}

func (v *verifier) check(name string) (proofView, error) {
	view := proofView{file: name, matched: map[string]string{}, hubPinned: len(v.pinned.Hub) > 0}
	data, err := readEvidence(name, v.cmd.InOrStdin())
	if err != nil {
		return view, err
	}
	if view.Proof, err = evidence.Verify(data, v.keysFor(data)); err != nil {
		if strings.Contains(err.Error(), "not a pinned key") {
			err = hint.Wrap(err, `if keys have been rotated since you pinned them, get the output of "partner keys" again`)
		}
		return view, cli.ExitFailure.With(fmt.Errorf("%s proves nothing: %w", name, err))
	}
	if view.messages, err = v.checkMessages(name, view.Proof); err != nil {
		return view, err
	}
	if !view.hubPinned { // anybody could have written the result, so only what the other firm has signed counts
		maps.DeleteFunc(view.Documents, func(role, _ string) bool {
			signs := func(m bridge.Verified) bool { return m.Covers == role && m.SignedBy != "" }
			return !slices.ContainsFunc(view.messages, signs)
		})
	}
	if !view.hubPinned && len(view.Documents) == 0 {
		err := fmt.Errorf("%s proves nothing here: the other firm has signed nothing about the document's bytes", name)
		return view, cli.ExitFailure.With(hint.Wrap(err, "pin the hub's key too, with --creds or --keys"))
	}
	unsigned, signature := keys.Detach(view.Result.Bytes())
	signer, err := keys.Verify(signature, unsigned)
	view.stolen = err == nil && slices.Contains(v.stolen, signer)
	return view, nil
}

// maxEvidenceBytes has room for what a bridge has sent, what it has received, and the document, each in base64.
const maxEvidenceBytes = 4 * documents.MaxMessageBytes

func readEvidence(name string, stdin io.Reader) ([]byte, error) {
	if name == "-" {
		return documents.ReadFile(name, stdin)
	}
	return files.Read(name, maxEvidenceBytes)
}

// keysFor returns the pinned keys, without those of mayBeHosted if the hub has signed in that party's place.
func (v *verifier) keysFor(data []byte) agreement.Keys {
	pinned := v.pinned
	if v.mayBeHosted == "" {
		return pinned
	}
	proof, err := evidence.Verify(data, agreement.Keys{Hub: pinned.Hub})
	if err == nil && proof.Result.Outcomes[v.mayBeHosted].Hosted {
		pinned.Parties = maps.Clone(pinned.Parties)
		delete(pinned.Parties, v.mayBeHosted)
	}
	return pinned
}

// checkMessages checks a bridge's messages, if the evidence has any.
func (v *verifier) checkMessages(name string, proof evidence.Proof) ([]bridge.Verified, error) {
	inferred := func(party agreement.Party) bool { return bridging.Cited(proof.Result.Outcomes[party].Inferred) != "" }
	if proof.Bridge == nil && v.certificates != nil && (!v.several || slices.ContainsFunc(proof.Result.Parties, inferred)) {
		return nil, cli.ExitFailure.With(fmt.Errorf("%s holds no message that a certificate could have signed", name))
	} else if proof.Bridge == nil {
		return nil, nil
	}
	messages, err := bridge.Verify(v.cmd.Context(), proof, v.certificates)
	if errors.Is(err, bridge.ErrNoCertificate) {
		return nil, hint.Wrap(cli.Usagef("%s: %w", name, err), "pass --certificate FILE")
	} else if err != nil {
		return nil, cli.ExitFailure.With(fmt.Errorf("%s proves nothing: %w", name, err))
	}
	return messages, nil
}

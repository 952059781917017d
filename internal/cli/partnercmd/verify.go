package partnercmd

import (
	"cmp"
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
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/bridging"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/partner/bridge"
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
			pinned, err := p.readPins(keyFiles, certificateFiles)
			if err != nil {
				return err
			}
			v := &verifier{program: p, pins: pinned, cmd: cmd}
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
	pins
	cmd *cobra.Command
	// several means that the certificates may be meant for other files than the one at hand.
	several bool
}

// checkAll goes on after a file that does not hold, or that cannot be checked.
func (v *verifier) checkAll(args []string) error {
	names, err := evidenceFiles(args)
	if err != nil {
		return err
	}
	v.several = true
	var invalid, unchecked, warned int
	for _, name := range names {
		proof, err := v.check(name)
		if err == nil {
			if err := v.printAmongOthers(proof); err != nil {
				return err
			}
			warned += min(len(proof.warnings), 1)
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
	if warned > 0 {
		v.cmd.PrintErrf("valid with a warning: %d\n", warned)
	}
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
	v.addSigners(&view)
	// Somebody else than the hub could have written the result, so a document needs a party's signature.
	if !view.hubPinned || view.stolen && !view.DocumentsSigned {
		maps.DeleteFunc(view.Documents, func(role, _ string) bool {
			signs := func(m bridge.Verified) bool { return m.Covers == role && m.SignedBy != "" }
			return !slices.ContainsFunc(view.messages, signs)
		})
	}
	if !view.hubPinned && len(view.Documents) == 0 {
		err := fmt.Errorf("%s proves nothing here: the other firm has signed nothing about the document's bytes", name)
		return view, cli.ExitFailure.With(hint.Wrap(err, "pin the hub's key too, with --creds or --keys"))
	}
	if view.stolen && !view.holdsWithoutHub(v.own) {
		err := fmt.Errorf("%s proves nothing here: the hub's key was stolen, and no other party's signature is proved", name)
		return view, cli.ExitFailure.With(view.suggestKeys(err))
	}
	if view.Result.Succeeded() && !view.Result.Final() {
		view.warnings = append(view.warnings, "this result says only that the document has arrived, and not that it was accepted")
	}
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

// checkMessages checks a bridge's messages, if the evidence has any.
func (v *verifier) checkMessages(name string, proof evidence.Proof) ([]bridge.Verified, error) {
	inferred := func(party agreement.Party) bool { return bridging.Cited(proof.Result.Outcomes[party].Inferred) != "" }
	if proof.Bridge == nil && v.certificates != nil && (!v.several || slices.ContainsFunc(proof.Result.Parties, inferred)) {
		return nil, cli.ExitFailure.With(fmt.Errorf("%s holds no message that a certificate could have signed", name))
	} else if proof.Bridge == nil {
		return nil, nil
	}
	// Among several firms some may not sign, and the hub's signature then vouches for their messages.
	trusted := bridge.Trust{Certificates: v.certificates, Unsigned: v.several && len(v.pinned.Hub) > 0}
	messages, err := bridge.Verify(v.cmd.Context(), proof, trusted)
	if errors.Is(err, bridge.ErrNoCertificate) {
		return nil, hint.Wrap(cli.Usagef("%s: %w", name, err), "pass --certificate FILE")
	} else if err != nil {
		return nil, cli.ExitFailure.With(fmt.Errorf("%s proves nothing: %w", name, err))
	}
	return messages, nil
}

package partnercmd

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/wire/credsfile"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/payload"
	"github.com/synservice/synservice/internal/wire/rpc"
)

type keyLine struct {
	Name   string `json:"name"`
	Key    string `json:"key"`
	Stolen bool   `json:"stolen,omitzero"`
	// Hosted means that the hub signs for the party, so that its evidence fails if this key is pinned.
	Hosted bool `json:"hosted,omitzero"`
}

func (p *program) keys() *cobra.Command {
	var renew bool
	var trust string
	cmd := &cobra.Command{
		Use:   "keys [PARTY...]",
		Short: "Print public keys to pin: your own and the hub's, or other parties' as the hub has them",
		Long: `Print the public key with which you sign, and the hub's. Give them to your counterparts, for "partner verify".
With names, print every key that those parties have had, as the hub has them, so that old and new evidence verify.
It is safer to get a key from its owner than from the hub. The hub signs for a party that it hosts, so such a party's key
is printed as a comment, which pins nothing. Your own is never a comment if you have made it yourself.

If the operator made your credentials file, it could have kept a copy. --new replaces the signing key in the file with
one that is made here, and that the operator never sees. A running "partner serve" signs with it within a minute.

Commands learn the hub's new keys by themselves. Only after a theft, or a long absence, do you need --trust, with a file from
the operator. Compare the hub's fingerprint with the operator's by telephone.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if creds, err := p.Credentials(); err != nil {
				return err
			} else if creds == nil {
				return cli.ExitUsage.With(hint.Wrap(errors.New("keys come with credentials"), "pass your file with --creds"))
			}
			if trust != "" {
				if err := trustHub(cmd, p.CredsFile(), trust); err != nil {
					return err
				}
			}
			file, err := p.ReadCreds()
			if err != nil {
				return err
			}
			if !renew && len(args) == 0 {
				hosted := trust == "" && p.askHubIfThere(cmd) // --trust shows the fingerprint that it has pinned
				if file, err = p.ReadCreds(); err != nil {
					return err
				}
				return printOwnKeys(cmd, file, hosted)
			}
			return p.withSession(func(s session) error {
				if creds, _ := p.Credentials(); creds.Refresh(cmd.Context(), s.Conn) == nil { // FollowHub reports errors
					if file, err = p.ReadCreds(); err != nil {
						return err
					}
				}
				if renew {
					if err := s.renewKey(cmd.Context(), &file, p.CredsFile()); err != nil {
						return err
					}
					cmd.PrintErrln(`note: a running "partner serve" may sign with the earlier key for another minute`)
				}
				if len(args) == 0 {
					return printOwnKeys(cmd, file, s.hosts(cmd.Context(), file.Name))
				}
				return s.printKeysOf(cmd, file, args)
			})
		},
	}
	cmd.Flags().BoolVar(&renew, "new", false, "make a signing key of your own, register it, and rewrite the credentials file")
	cmd.Flags().StringVar(&trust, "trust", "", `replace the hub's keys by those in a `+"`FILE`"+` from "synservice keys export"`)
	cmd.MarkFlagsMutuallyExclusive("new", "trust")
	return cmd
}

func trustHub(cmd *cobra.Command, credsFile, exported string) error {
	data, err := files.Read(exported, files.MaxSettingsBytes)
	if err != nil {
		return err
	}
	pins, err := keys.ParsePins(data)
	if err == nil {
		_, err = x509.ParseCertificate(pins.CA)
		err = cmp.Or(err, pins.CheckCovered())
	}
	if err != nil {
		return hint.Wrap(fmt.Errorf("%s: %w", exported, err), `the operator writes it with "synservice keys export"`)
	}
	return credsfile.Update(credsFile, func(file *keys.File) (err error) {
		if file.Pins, err = file.Replace(pins); err != nil {
			return hint.Wrap(fmt.Errorf("%s: %w", exported, err), "ask the operator for a new one; %s is unchanged", credsFile)
		}
		cmd.PrintErrf("%s now trusts the keys in %s. Confirm the hub's fingerprint with its operator.\n", credsFile, exported)
		return nil
	})
}

func (s session) askKeys(ctx context.Context, request payload.KeysRequest) ([]string, error) {
	return rpc.Keys.AskWithRetry(ctx, s.Conn, s.ns.Query(string(s.party), string(rpc.Keys)), request)
}

// renewKey registers the new key before it writes the file, since a key that the hub does not know can sign nothing.
func (s session) renewKey(ctx context.Context, file *keys.File, path string) error {
	file.Earlier, file.Signing = append(file.Earlier, file.Signing.Public()), keys.New()
	known, err := s.askKeys(ctx, payload.KeysRequest{Party: file.Name, Add: string(file.Signing.Public())})
	if err != nil {
		return err
	}
	if !slices.Contains(known, string(file.Signing.Public())) {
		return hint.Wrap(errors.New("the hub has not taken the new key"), "ask its operator; the file is unchanged")
	}
	return credsfile.Update(path, func(stored *keys.File) error {
		stored.Earlier, stored.Signing = file.Earlier, file.Signing
		return nil
	})
}

// hosts reports whether the hub hosts a party, which its answer on sealing keys says. It is false if the hub does not say.
func (s session) hosts(ctx context.Context, party string) bool {
	ctx, cancel := context.WithTimeout(ctx, finalQuery)
	defer cancel()
	to := s.ns.Query(string(s.party), string(rpc.SealKey))
	answer, err := rpc.SealKey.Ask(ctx, s.Conn, to, payload.SealKeyRequest{Party: party})
	return err == nil && answer.Hosted
}

// askHubIfThere refreshes the hub's keys and reports whether it hosts this party, in a command that also works without it.
func (p *program) askHubIfThere(cmd *cobra.Command) (hosted bool) {
	if _, err := p.partyIdentity(); err != nil {
		return false // only a party can be hosted
	}
	if err := p.withSession(func(s session) error {
		hosted = s.hosts(cmd.Context(), string(s.party))
		return nil
	}); err != nil {
		cmd.PrintErrf("note: the hub could not be asked, so these keys are only what %s knows\n", p.CredsFile())
	}
	return hosted
}

// hasOwnKey reports whether the file's signing key was made by its party. Then the operator's word must not unpin it.
func hasOwnKey(file keys.File) bool {
	return file.Invitation != "" || file.Signing.Public() != file.Connect.Signing().Public()
}

// printOwnKeys leaves out earlier keys, since a counterpart that pinned them would trust keys that the operator has seen.
func printOwnKeys(cmd *cobra.Command, file keys.File, hosted bool) error {
	if len(file.Earlier) > 0 {
		cmd.PrintErrf("note: older evidence needs the earlier keys too, which \"partner keys %s\" prints\n", file.Name)
	}
	cmd.PrintErr(fingerprints(file))
	if hosted && hasOwnKey(file) {
		hosted = false
		cmd.PrintErrf("warning: the hub hosts %s and signs for it, and such outcomes fail with this key\n", file.Name)
	}
	return printKeys(cmd, append(hubLines(file), keyLine{Name: file.Name, Key: string(file.Signing.Public()), Hosted: hosted})...)
}

func fingerprints(file keys.File) string {
	return fmt.Sprintf("fingerprint of %s: %s\nfingerprint of the hub: %s\n",
		file.Name, keys.Fingerprint(file.Signing.Public()), file.Fingerprint())
}

func hubLines(file keys.File) (lines []keyLine) {
	for _, key := range file.HubKeys() {
		lines = append(lines, keyLine{Name: keys.HubName, Key: string(key), Stolen: slices.Contains(file.Doubtful(), key)})
	}
	return lines
}

func (s session) printKeysOf(cmd *cobra.Command, file keys.File, parties []string) error {
	lines := hubLines(file)
	for _, party := range parties {
		known, err := s.askKeys(cmd.Context(), payload.KeysRequest{Party: party})
		if err != nil {
			return err
		}
		if len(known) == 0 {
			cmd.PrintErrf("note: %s has no key; for a bridge's stand-in, \"partner verify\" needs --certificate\n", party)
		}
		hosted := s.hosts(cmd.Context(), party)
		for _, key := range known {
			lines = append(lines, keyLine{Name: party, Key: key, Hosted: hosted})
		}
	}
	return printKeys(cmd, lines...)
}

func printKeys(cmd *cobra.Command, lines ...keyLine) (err error) {
	for _, line := range lines {
		printed := line.Name + " " + line.Key
		if line.Stolen {
			printed += " " + evidence.StolenComment
		} else if line.Hosted {
			printed = "# " + printed
			cmd.PrintErrf("note: the hub hosts %s and signs for it, so its key is a comment; print it again once it runs "+
				"\"partner serve\"\n", line.Name)
		}
		err = errors.Join(err, cli.Print(cmd, line, "%s\n", printed))
	}
	return err
}

package partnercmd

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/endpoint"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/internal/exchange/seal"
)

// sealFolder is named after the party, so that it outlasts a credentials file with a new name.
func (p *program) sealFolder(id identity) string {
	p.Use("seal-keys")
	named := cmp.Or(p.sealKeys, os.Getenv("SYN_SEAL_KEYS"))
	if named != "" || id.creds == nil {
		return named
	}
	return filepath.Join(filepath.Dir(p.CredsFile()), string(id.party)+".seal")
}

func (p *program) seal() *cobra.Command {
	return group("seal", "Compare, accept and replace the keys for sealed documents",
		`"partner send --seal" encrypts documents for their two parties only. "partner serve" makes the party's key, and each
side pins the other's at first use. The keys are in the folder of --seal-keys: back it up.`,
		p.sealShow(), p.sealAccept(), p.sealNew(), p.sealPublish())
}

func (p *program) withSealer(use func(session, *seal.Sealer) error) error {
	return p.withPartySession(func(s session) error {
		own, err := endpoint.New(s.Conn, s.party, string(s.ns), s.creds)
		if err != nil {
			return err
		}
		return use(s, seal.New(own, seal.Keyring(s.sealKeys)))
	})
}

// A sealLine is a party's key as this machine has it.
type sealLine struct {
	Party       agreement.Party `json:"party"`
	Fingerprint string          `json:"fingerprint"`
	// State is own, pinned, unpinned or changed.
	State string `json:"state"`
}

func printSealKey(cmd *cobra.Command, party agreement.Party, key seal.Key, state string) error {
	return cli.Print(cmd, sealLine{party, key.Fingerprint(), state}, "%s %s %s\n", party, key.Fingerprint(), state)
}

func (p *program) sealShow() *cobra.Command {
	return &cobra.Command{
		Use:   "show [PARTY...]",
		Short: "Print the fingerprint of your own key, or of the keys of counterparts",
		Long: `Without a name, print the fingerprint to read out to a counterpart. The key is made and published if there is none.
With names, print each party's pinned key, and the hub's if that is "unpinned" or has "changed". This pins nothing.`,
		Example: "  partner seal show --creds buyer.creds\n  partner seal show seller --creds buyer.creds",
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withSealer(func(s session, sealer *seal.Sealer) error {
				if len(args) == 0 {
					args = []string{string(s.party)}
				}
				for _, name := range args {
					if err := s.showSealKey(cmd, sealer, name); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
}

func (s session) showSealKey(cmd *cobra.Command, sealer *seal.Sealer, name string) error {
	party, err := agreement.ParseParty(name)
	if err != nil {
		return cli.ExitUsage.With(err)
	}
	if party == s.party {
		key, err := sealer.Publish(cmd.Context())
		if err != nil {
			return err
		}
		return printSealKey(cmd, party, key, "own")
	}
	published, askErr := sealer.Published(cmd.Context(), party)
	pinned, err := sealer.Pinned(party)
	switch err := cmp.Or(askErr, err); {
	case err != nil:
		return err
	case len(pinned) == 0 && published == "":
		return seal.Unpublished(party)
	case len(pinned) == 0:
		return printSealKey(cmd, party, published, "unpinned")
	}
	err = printSealKey(cmd, party, pinned[0], "pinned")
	if err != nil || published == "" || slices.Contains(pinned, published) {
		return err
	}
	return printSealKey(cmd, party, published, "changed")
}

func (p *program) sealAccept() *cobra.Command {
	return &cobra.Command{
		Use:   "accept PARTY FINGERPRINT",
		Short: "Pin a counterpart's first or changed key, if it has the fingerprint that you have been told",
		Long: `Pin the key that the hub has for PARTY, if it has this fingerprint. Get that from PARTY by telephone,
and never through the hub: PARTY reads it from "partner seal show". Documents that have waited for the key then go on.`,
		Example: "  partner seal accept seller H6OC-U4N6-AR35-AUNK-ZEJQ --creds buyer.creds",
		Args:    cli.Args("PARTY", "FINGERPRINT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			party, err := agreement.ParseParty(args[0])
			if err != nil {
				return cli.ExitUsage.With(err)
			}
			return p.withSealer(func(s session, sealer *seal.Sealer) error {
				key, err := sealer.Accept(cmd.Context(), party, args[1])
				if err != nil {
					return err
				}
				err = p.withManager(cmd, s, func(ctx context.Context, m *conversation.Manager) error {
					return m.Dismiss(ctx, protocol.KeyNotice(s.party, party).Key())
				})
				return cmp.Or(err, printSealKey(cmd, party, key, "pinned"))
			})
		},
	}
}

func (p *program) sealNew() *cobra.Command {
	var lost bool
	cmd := &cobra.Command{
		Use:   "new",
		Short: "Make and publish a new key, which every counterpart must then accept",
		Long: `Make and publish a new key. The earlier ones stay in the folder, and open what was sealed for them.
Sealed documents stop until each counterpart has run "partner seal accept". Copy the folder to the party's other machines.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withSealer(func(s session, sealer *seal.Sealer) error {
				key, err := sealer.Renew(cmd.Context(), lost)
				if err != nil {
					return err
				}
				return printSealKey(cmd, s.party, key, "own")
			})
		},
	}
	cmd.Flags().BoolVar(&lost, "lost", false, "replace a published key that this machine lacks; its documents stay unreadable")
	return cmd
}

func (p *program) sealPublish() *cobra.Command {
	return &cobra.Command{
		Use:   "publish",
		Short: "Publish your present key again, if a restore of the hub has brought back one that you have lost",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return p.withSealer(func(s session, sealer *seal.Sealer) error {
				key, err := sealer.Republish(cmd.Context())
				if err != nil {
					return err
				}
				return printSealKey(cmd, s.party, key, "own")
			})
		},
	}
}

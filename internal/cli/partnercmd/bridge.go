package partnercmd

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/partner/policy"
)

func (p *program) bridge() *cobra.Command {
	return group("bridge", "Set up trade with a firm that has installed nothing",
		`Set up trade with a firm that has installed nothing. The bridge itself runs in "partner serve".`, p.bridgeKey(),
		p.bridgeTest())
}

// listenForBridge returns nil without an address.
func listenForBridge(cmd *cobra.Command, config *policy.Policy, address string) (net.Listener, error) {
	if address != "" && config.Bridge == nil {
		return nil, hint.Wrap(cli.Usagef("--bridge is given, and no counterpart has a bridge"),
			"pass --config, and list one there")
	} else if address != "" {
		l, err := cli.Listen(cmd.Context(), address)
		if err != nil {
			return nil, hint.Wrap(err, "choose another address with --bridge")
		}
		return l, nil
	}
	if config.Bridge != nil && (config.Bridge.AS2 != "" || config.Bridge.RNIF.DUNS != "") {
		cmd.PrintErrln("warning: without --bridge, no message, signal or asynchronous MDN can come in over AS2 or RNIF")
	}
	return nil, nil
}

// A keyView is what a partner needs to know of us.
type keyView struct {
	Name        string    `json:"name"`
	Key         string    `json:"key"`
	Certificate string    `json:"certificate"`
	Fingerprint string    `json:"sha256"`
	Until       time.Time `json:"valid_until"`
}

func (p *program) bridgeKey() *cobra.Command {
	var out string
	var bits, years int
	cmd := &cobra.Command{
		Use:     "key AS2-NAME --out STEM",
		Short:   "Make a key and a certificate, and print what to give a partner",
		Example: "  partner bridge key SUPPLIER --out ours",
		Args:    cli.Args("AS2-NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			v := keyView{Name: args[0], Key: out + ".key", Certificate: out + ".crt"}
			if err := as2.CheckName(v.Name); err != nil {
				return cli.ExitUsage.With(err)
			} else if !slices.Contains([]int{2048, 3072, 4096}, bits) || years < 1 || years > 20 {
				return cli.Usagef("--bits must be 2048, 3072 or 4096, and --years 1 to 20")
			}
			for _, name := range []string{v.Key, v.Certificate} {
				if _, err := os.Lstat(name); err == nil {
					return hint.Wrap(fmt.Errorf("%s exists, and partners may still use it", name), "name new files with --out")
				}
			}
			key, err := smime.NewKey(v.Name, bits, time.Until(time.Now().AddDate(years, 0, 0)))
			if err == nil {
				err = key.Write(v.Key, v.Certificate)
			}
			if err != nil {
				return err
			}
			v.Fingerprint, v.Until = smime.Fingerprint(key.Certificate), key.Certificate.NotAfter
			return cli.Print(cmd, v, keyText, v.Name, v.Certificate, v.Until.Format(time.DateOnly), v.Fingerprint, v.Key)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write the files `STEM`.key and STEM.crt")
	cmd.Flags().IntVar(&bits, "bits", 2048, "the size of the RSA key")
	cmd.Flags().IntVar(&years, "years", 3, "how long the certificate is valid")
	cli.Require(cmd, "out")
	return cmd
}

const keyText = `Give your partner:
  AS2 name      %[1]s
  URL           the address of "partner serve --bridge", with the path /as2, or /rnif for RosettaNet
  certificate   %[2]s, for signing and encryption, valid until %[3]s
  its SHA-256   %[4]s
  algorithms    SHA-256 and AES-256-CBC, with a signed, synchronous MDN

Keep %[5]s secret, and put this into the configuration:
bridge:
  as2: %[1]q    # for RNIF, duns: and our DUNS number
  keys:
    - {key: %[5]q, certificate: %[2]q}
`

func (p *program) bridgeTest() *cobra.Command {
	return p.addConfigFlag(&cobra.Command{
		Use:   "test COUNTERPART --config FILE",
		Short: "Test the connection to a counterpart, and say what is wrong",
		Long: `Test the connection to a counterpart, and say what is wrong. Over AS2 it sends a short text file with the
configured layers, and checks the MDN. Over RNIF it checks the certificates and the connection. It needs no hub.
Exit code 3 means that something is wrong.`,
		Args: cli.Args("COUNTERPART"),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := agreement.ParseParty(args[0])
			if err != nil {
				return cli.ExitUsage.With(err)
			}
			config, err := p.policy()
			if err != nil {
				return err
			}
			checks, err := bridge.Probe(cmd.Context(), cmp.Or(config.Bridge, new(bridge.Config)), name)
			if err != nil {
				return err
			}
			row := func(c bridge.Check) []string {
				return []string{map[bool]string{true: "ok", false: "WRONG"}[c.OK], c.What, c.Detail}
			}
			if err := cli.NewListing(cmd, row, "STATE", "WHAT", "DETAIL").Print(checks); err != nil {
				return err
			}
			if slices.ContainsFunc(checks, func(c bridge.Check) bool { return !c.OK }) {
				return cli.ExitFailure
			}
			return nil
		},
	})
}

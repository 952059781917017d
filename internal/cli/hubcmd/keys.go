package hubcmd

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/inventory"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/wire/credsfile"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/subject"
)

// defaultOverlap lets a party that connects only at each month's end learn the new keys.
const defaultOverlap = 35 * 24 * time.Hour

func (p program) keys() *cobra.Command {
	cmd := &cobra.Command{Use: "keys", Short: "Rotate, list and export the hub's own keys"}
	folder := (*datadir.Folder)(cmd.PersistentFlags().String("data", defaultData, "the hub's data `DIR`"))
	cmd.AddCommand(p.rotateKeys(folder), listKeys(folder), exportKeys(folder))
	return cmd
}

const (
	afterRotation = `The hub has new keys, with the fingerprint %s. Back it up now: an earlier backup lacks them.
Parties learn them when they connect before %s. After that, and with release 0.1.0, they need "synservice keys export".
`
	afterTheft = `The hub has new keys, with the fingerprint %s, and all earlier ones are marked as stolen.
Back it up, give every member the output of "synservice keys export", and confirm the fingerprint by telephone.
Then look for members that you have not added, in "synservice changes". Repeat open invitations, and replace your own file.
`
)

func (p program) rotateKeys(folder *datadir.Folder) *cobra.Command {
	var stolen bool
	overlap := duration.Duration(defaultOverlap)
	cmd := &cobra.Command{
		Use:   "rotate --data DIR",
		Short: "Replace the hub's signing key, CA and cluster password",
		Long: `Replace the hub's signing key, CA and cluster password, while it runs. In a cluster, use any node's folder.
The new keys are in force once every node has them. The old key signs them, so parties learn them by themselves.

With --stolen nothing rests on the old keys: they stop working at once, and can reinstate no result. In a cluster, stop all nodes
first, and start the others with --trust-from and a copy of this folder's trust.json.`,
		Args: cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := p.recoverRegistry(cmd, *folder); err != nil {
				return err
			}
			if stolen && folder.Status().Clustered && broker.InUse(string(*folder)) {
				return hint.Wrap(errors.New("a thief could overhear new keys that the nodes give each other"),
					"stop all nodes, and run this again")
			}
			next := keys.Link{AfterTheft: stolen, By: author()}
			if !stolen {
				next.Until = time.Now().Add(max(time.Duration(overlap), 0)).UTC().Truncate(time.Second)
			}
			chain, err := rotate(cmd, *folder, next)
			if err != nil {
				return err
			}
			v := hubKeyViews(chain, len(chain)-1)[len(chain)-1]
			if stolen {
				return cli.Print(cmd, v, afterTheft, v.Fingerprint)
			}
			return cli.Print(cmd, v, afterRotation, v.Fingerprint, cli.Time(next.Until))
		},
	}
	cmd.Flags().Var(&overlap, "overlap", "how long files with only the old CA can still connect")
	cmd.Flags().BoolVar(&stolen, "stolen", false, "the old keys are stolen or lost")
	cmd.MarkFlagsMutuallyExclusive("overlap", "stolen")
	return cmd
}

// recoverRegistry writes a lost trust.json again from a stopped hub's log, which has all but the private keys.
func (p program) recoverRegistry(cmd *cobra.Command, folder datadir.Folder) error {
	r, err := folder.Load()
	if status := folder.Status(); r != nil || err != nil || status.Applied == 0 {
		_, err := loadRegistry(folder)
		return err
	} else if status.Clustered || status.External {
		return hint.Wrap(errors.New("trust.json is missing, and only a running hub can read it from its log"),
			"serve this folder once on loopback, without --tls, and then run this again")
	}
	return p.withFolder(cmd, string(folder), false, func(streams *inventory.Inventory) error {
		hub := inventory.New(streams.Hub().JS.Conn(), subject.Namespace(folder.Status().Namespace)).Hub()
		read, err := runner.Read(cmd.Context(), hub.JS, hub.Queue)
		if err != nil {
			return err
		}
		logged, err := trust.Read(read.State())
		if logged == nil {
			return cmp.Or(err, errors.New("the hub's log has no keys"))
		}
		_, err = folder.Merge(logged)
		return err
	})
}

func rotate(cmd *cobra.Command, folder datadir.Folder, next keys.Link) (keys.Chain, error) {
	secret, err := datadir.NewSecret()
	if err != nil {
		return nil, err
	}
	r, err := folder.Update(func(r *trust.Registry, _ bool) error { return r.Rotate(secret, next) })
	if err != nil {
		return nil, err
	}
	if err := updateOperator(cmd, folder, r.Chain); err != nil {
		cmd.PrintErrln("warning: the operator's file lacks the new keys:", err)
	}
	if err := awaitHub(cmd, folder, func(s datadir.Status) bool { return s.HubKey == secret.Link().Signing }); err != nil {
		waiting := errors.New("the new keys are saved, and the old ones serve until every node has them")
		return nil, cli.ExitPending.With(hint.Wrap(waiting, `do not rotate again: "synservice keys list" shows their state`))
	}
	if !broker.InUse(string(folder)) && !next.AfterTheft {
		cmd.PrintErrln("note: no hub runs in this folder, so the keys take effect at its next start")
	}
	if folder.Status().External {
		cmd.PrintErrln(`warning: this hub uses an existing NATS, which accepts the old key until you give every server ` +
			`the output of "synservice nats-config" and reload it. Then restart the services.`)
	}
	return r.Chain, nil
}

// updateOperator gives the new keys to the operator's own file, which could not connect to learn them without an overlap.
func updateOperator(cmd *cobra.Command, folder datadir.Folder, chain keys.Chain) error {
	name := filepath.Join(string(folder), firstOperator+".creds")
	if _, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
		cmd.PrintErrln(`note: operators' files need the new keys as those of parties do`)
		return nil
	}
	return credsfile.Update(name, func(file *keys.File) (err error) {
		if file.Pins, err = file.Follow(chain, time.Now()); err != nil {
			file.Pins, err = file.Replace(chain.Pins())
		}
		return err
	})
}

// A keyState says what a key is good for.
type keyState string

const (
	keyInForce keyState = "in force"
	keyWaiting keyState = "waits for all nodes"
	keyRetired keyState = "retired"
	keyStolen  keyState = "stolen"
)

type ownerKeyView struct {
	Owner       string      `json:"owner"`
	Signing     keys.Public `json:"signing"`
	Fingerprint string      `json:"fingerprint"`
	State       keyState    `json:"state"`
	MadeByOwner bool        `json:"made_by_owner"`
}

func hubKeyViews(chain keys.Chain, inForce int) (views []ownerKeyView) {
	for i, link := range chain {
		v := ownerKeyView{keys.HubName, link.Signing, chain[:i+1].Pins().Fingerprint(), keyRetired, true}
		switch {
		case i < chain.Stolen():
			v.State = keyStolen
		case i == inForce:
			v.State = keyInForce
		case i > inForce:
			v.State = keyWaiting
		}
		views = append(views, v)
	}
	return views
}

func (v ownerKeyView) row() []string {
	maker := "the operator"
	if v.MadeByOwner && v.Owner != keys.HubName {
		maker = v.Owner
	}
	return []string{v.Owner, v.Fingerprint, string(v.State), maker}
}

func listKeys(folder *datadir.Folder) *cobra.Command {
	return &cobra.Command{
		Use:   "list --data DIR",
		Short: "List the fingerprints of the hub's keys, and of the parties' valid ones",
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := loadRegistry(*folder)
			if err != nil {
				return err
			}
			views := hubKeyViews(r.Chain, r.InForce)
			for _, m := range r.Members {
				if m.Kind != keys.Party {
					continue
				}
				for _, k := range m.ValidKeys(time.Now()) {
					own := k.Connect == "" || k.Invitation != ""
					views = append(views, ownerKeyView{string(m.Name), k.Signing, keys.Fingerprint(k.Signing), keyInForce, own})
				}
			}
			return cli.NewListing(cmd, ownerKeyView.row, "OWNER", "FINGERPRINT", "STATE", "MADE BY").Print(views)
		},
	}
}

func exportKeys(folder *datadir.Folder) *cobra.Command {
	return &cobra.Command{
		Use:   "export --data DIR",
		Short: `Print the hub's public keys and CA, for "partner keys --trust" and "curl --cacert"`,
		Args:  cli.Args(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := loadRegistry(*folder)
			if err != nil {
				return err
			}
			pins := r.Settled().Pins()
			cmd.PrintErrln("fingerprint of the hub:", pins.Fingerprint())
			return cli.Print(cmd, map[string]string{"keys": string(pins.Encode()), "fingerprint": pins.Fingerprint()},
				"%s", pins.Encode())
		},
	}
}

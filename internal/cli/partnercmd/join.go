package partnercmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/wire/credsfile"
	"github.com/synservice/synservice/internal/wire/keys"
	"github.com/synservice/synservice/internal/wire/rpc"
	"github.com/synservice/synservice/internal/wire/subject"
)

// joinWait bounds the wait until the hub lets the new keys in.
const joinWait = 20 * time.Second

func (p *program) join() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "join INVITATION --out FILE",
		Short: "Make your keys on this machine, and register them with the hub that has invited you",
		Long: `Make your keys on this machine, write the file that --creds takes, and give the hub only their public half.
An invitation works once. If the command is interrupted, run it again with the same FILE.
Then compare both fingerprints with the operator by telephone.`,
		Args: cli.Args("INVITATION"),
		RunE: func(cmd *cobra.Command, args []string) error {
			invitation, err := credsfile.Read(args[0])
			if err != nil {
				return err
			} else if keys.Kind(invitation.Kind) != keys.Invitation {
				return hint.Wrap(fmt.Errorf("%s is a credentials file, and no invitation", args[0]),
					`pass it with --creds, or ask the operator to run "synservice party invite"`)
			}
			if err := invitation.CheckCovered(); err != nil {
				return hint.Wrap(fmt.Errorf("%s: %w", args[0], err), "ask the operator for a new invitation")
			}
			own, resumed, err := makeKeys(invitation, out)
			if err != nil {
				return err
			}
			if !resumed || p.logIn(cmd.Context(), out) != nil {
				if err := p.register(cmd.Context(), args[0], invitation, own, out); err != nil {
					return err
				}
			}
			if own, err = credsfile.Read(out); err != nil {
				return err
			}
			return cli.Print(cmd, map[string]string{
				"name": own.Name, "fingerprint": keys.Fingerprint(own.Signing.Public()),
				"hub_fingerprint": own.Fingerprint(),
			}, "%s has joined, and its keys are in %s. Compare these with the operator by telephone:\n%s",
				own.Name, out, fingerprints(own))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the credentials `FILE` to write")
	cli.Require(cmd, "out")
	return cmd
}

// makeKeys writes the file before the hub hears of its keys, so that the invitation is never spent on keys that are lost.
func makeKeys(invitation keys.File, out string) (own keys.File, resumed bool, err error) {
	if _, err := os.Lstat(out); err == nil {
		if own, err = credsfile.Read(out); err == nil && own.Invitation == invitation.Signing.Public() {
			return own, true, nil
		}
		return own, false, hint.Wrap(fmt.Errorf("%s exists, and may be your only key", out), "name a new file with --out")
	}
	own = invitation
	own.Kind, own.Invitation, own.Connect = string(keys.Party), invitation.Signing.Public(), keys.New()
	own.Signing = own.Connect.Signing()
	return own, false, credsfile.Write(out, own)
}

// logIn tries a credentials file, and gives it the keys to which the hub has rotated since the invitation.
func (p *program) logIn(ctx context.Context, file string) error {
	creds, err := agreement.LoadCredentials(file)
	if err != nil {
		return err
	}
	nc, err := p.ConnectAs(creds, "partner join")
	if err != nil {
		return err
	}
	defer nc.Close()
	if err := creds.Refresh(ctx, nc); errors.Is(err, keys.ErrUnproven) {
		return retry.Permanent(err)
	}
	return nil // every later command refreshes again
}

func (p *program) register(ctx context.Context, name string, invitation, own keys.File, out string) error {
	creds, loadErr := agreement.LoadCredentials(name)
	request, signErr := keys.NewJoin(invitation, own)
	if err := cmp.Or(loadErr, signErr); err != nil {
		return err
	}
	nc, err := p.ConnectAs(creds, "partner join")
	if err == nil {
		defer nc.Close()
		_, err = rpc.Join.Ask(ctx, nc, subject.Namespace(own.Namespace).Query(own.Name, string(rpc.Join)), request)
	}
	switch {
	case errors.Is(err, nats.ErrAuthorization) || rpc.IsFinal(err):
		return hint.Wrap(errors.New("the invitation is used, replaced or expired"),
			"remove %s, and ask the operator for a new one; if you have not used it, someone else may have", out)
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return hint.Wrap(fmt.Errorf("the server is not the hub that the invitation names, or has had new keys since: %w",
			err), "remove %s, and ask the operator for a new invitation", out)
	case nc == nil:
		return err
	}
	// The hub closes the invitation's connection once it has the keys, so its answer may be lost.
	patient := retry.Policy{MaxPause: 200 * time.Millisecond, Timeout: joinWait}
	if loginErr := patient.Do(ctx, func() error { return p.logIn(ctx, out) }); loginErr != nil {
		return hint.Wrap(fmt.Errorf("the hub does not let the new keys in yet: %w", cmp.Or(err, loginErr)),
			"keep %s, and run the same command again; a hub on an existing NATS needs its operator to reload that first", out)
	}
	return nil
}

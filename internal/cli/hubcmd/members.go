package hubcmd

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/hub/broker"
	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/keys"
)

const (
	defaultData = "synservice-data"
	// applyWait bounds the wait for a running hub to apply a change.
	applyWait = 20 * time.Second
	// firstOperator is added with the first member, since the hub then demands credentials for queries too.
	firstOperator = "operator"
)

// members builds the commands for one kind of member.
type members struct {
	program
	kind keys.Kind
	dir  *string
}

func (p program) members(kind keys.Kind, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(kind), Short: short, Long: short + `.

These commands work on the hub's data folder, in a cluster on that of any node. A running hub takes each change at once,
but an existing NATS only when it reloads what "synservice nats-config" prints.`}
	m := members{p, kind, cmd.PersistentFlags().String("data", defaultData, "the hub's data `DIR`")}
	cmd.AddCommand(m.add(), m.list(), m.rotate(), m.revoke())
	if kind != keys.Operator {
		cmd.AddCommand(m.set())
	}
	if kind == keys.Party {
		cmd.AddCommand(m.invite())
	}
	return cmd
}

func (m members) folder() datadir.Folder { return datadir.Folder(*m.dir) }

// loadRegistry fails if the folder has no registry.
func loadRegistry(folder datadir.Folder) (*trust.Registry, error) {
	r, err := folder.Load()
	if err == nil && r == nil {
		err = hint.Wrap(fmt.Errorf("the hub in %s has no members", string(folder)),
			`check --data, or add one with "synservice party add"`)
	}
	return r, err
}

type memberEdit func(*trust.Registry, *trust.Member) error

// change edits one member, and waits until a running hub has applied the change.
func (m members) change(cmd *cobra.Command, arg string, adding bool, edit memberEdit) error {
	name, err := agreement.ParseParty(arg)
	if err != nil {
		return cli.ExitUsage.With(err)
	}
	if !adding {
		if _, err := loadRegistry(m.folder()); err != nil {
			return err
		}
	}
	first := false
	r, err := editRegistry(m.folder(), func(r *trust.Registry, created bool) error {
		member, err := m.find(r, name, adding)
		if err != nil {
			return err
		}
		first = created && (m.kind != keys.Operator || name != firstOperator)
		if first && name == firstOperator {
			return cli.Usagef("the name %s is kept for the hub's operator: choose another", name)
		}
		r.Touch(member)
		r.Merge(member)
		if err := edit(r, member); err != nil || !first {
			return err
		}
		operator := &trust.Member{Name: firstOperator, Kind: keys.Operator, Revision: member.Revision}
		r.Merge(operator)
		return m.issue(r, operator, m.operatorFile())
	})
	if err != nil {
		return err
	}
	if first {
		cmd.PrintErrf("From now on the hub in %s demands credentials. Yours are in %s: pass them with --creds.\n",
			*m.dir, m.operatorFile())
	}
	return awaitMembers(cmd, m.folder(), r)
}

func (m members) operatorFile() string { return filepath.Join(*m.dir, firstOperator+".creds") }

func (m members) find(r *trust.Registry, name agreement.Party, adding bool) (*trust.Member, error) {
	member := r.Find(name)
	switch {
	case member == nil && adding:
		return &trust.Member{Name: name, Kind: m.kind, Limits: trust.DefaultLimits}, nil
	case member == nil:
		return nil, hint.Wrap(fmt.Errorf("there is no %s %s", m.kind, name), `"synservice %s list" shows them`, m.kind)
	case member.Kind != m.kind:
		return nil, fmt.Errorf("the name %s is that of a member of kind %s", name, member.Kind)
	case adding && !member.Revoked && member.StandInFor == "":
		return nil, hint.Wrap(fmt.Errorf("%s %s exists", m.kind, name), `"synservice %s rotate" gives it a new file`, m.kind)
	}
	return member, nil
}

func awaitMembers(cmd *cobra.Command, folder datadir.Folder, r *trust.Registry) error {
	return awaitHub(cmd, folder, func(s datadir.Status) bool { return s.Applied >= r.Revision() })
}

// awaitHub waits until a hub that runs in a folder has confirmed a change.
func awaitHub(cmd *cobra.Command, folder datadir.Folder, confirmed func(datadir.Status) bool) error {
	if !pollHub(cmd, folder, applyWait, func() bool { return confirmed(folder.Status()) }) {
		return hint.Wrap(errors.New("the change is saved, and the running hub has not confirmed it"),
			"look at the hub's log; it takes the change as soon as it can")
	}
	return nil
}

// pollHub reports whether done has become true within a limit. If no hub runs in the folder, there is nothing to wait for.
func pollHub(cmd *cobra.Command, folder datadir.Folder, limit time.Duration, done func() bool) bool {
	if !broker.InUse(string(folder)) {
		return true
	}
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > limit || cmd.Context().Err() != nil {
			return false
		}
	}
	return true
}

// issue writes a member's file before the registry names its key, so that every valid key is in some file.
func (m members) issue(r *trust.Registry, member *trust.Member, out string) error {
	return m.write(r, out, func(server, namespace string) ([]byte, error) { return r.Issue(member, server, namespace) })
}

func (m members) write(r *trust.Registry, out string, encode func(server, namespace string) ([]byte, error)) error {
	note := m.folder().Status()
	ns, err := m.Namespace()
	if err != nil {
		return err
	}
	data, err := encode(cmp.Or(r.URL, note.URL), cmp.Or(string(ns), note.Namespace))
	if err != nil {
		return err
	}
	return files.WriteSecret(out, data)
}

// report prints a member after a change. reloadNeeded is for a change that is not in force yet.
func (m members) report(cmd *cobra.Command, name string, reloadNeeded bool, message string) error {
	r, err := loadRegistry(m.folder())
	if err != nil {
		return err
	}
	party, _ := agreement.ParseParty(name)
	v := newMemberView(r.Find(party))
	v.ReloadNeeded = reloadNeeded
	return cli.Print(cmd, v, "%s %s: %s\n", m.kind, party, message)
}

// reportAccounts reports a change to the broker's accounts. An existing NATS applies that only when it reloads,
// so there it prints meanwhile, which says what holds until then, in place of message.
func (m members) reportAccounts(cmd *cobra.Command, name, meanwhile, message string) error {
	if !m.folder().Status().External {
		return m.report(cmd, name, false, message)
	}
	cmd.PrintErrf("warning: this hub uses an existing NATS. Give every server the output of "+
		"\"synservice nats-config --data %s\", and reload it; after an add, twice.\n", *m.dir)
	return m.report(cmd, name, true, "saved, but not in force until the NATS servers reload; "+meanwhile)
}

func mayAdd(member *trust.Member, out string, again bool) error {
	if _, err := os.Lstat(out); err == nil {
		return hint.Wrap(fmt.Errorf("%s exists, and may be another member's only key", out), "name a new file with --out")
	}
	if member.Revoked && !again {
		const risk = "%s was revoked, and whoever gets that name can read its results and documents"
		return hint.Wrap(fmt.Errorf(risk, member.Name), "choose another name, or pass --again if it is the same organisation")
	}
	return nil
}

func (m members) add() *cobra.Command {
	var out, url, standInFor string
	var s settings
	var ifMissing, again bool
	cmd := &cobra.Command{
		Use:   "add NAME --data DIR --out FILE",
		Short: "Add a member, and write the file that its --creds takes",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if m.kind == keys.Party && (out == "") == (standInFor == "") {
				return cli.Usagef("give either --out, for a party with its own credentials, or --stand-in-for")
			}
			if name, _ := agreement.ParseParty(args[0]); ifMissing {
				if r, _ := m.folder().Load(); r != nil && r.Find(name) != nil {
					return m.report(cmd, args[0], false, "was added before")
				}
			}
			err := m.change(cmd, args[0], true, func(r *trust.Registry, member *trust.Member) error {
				if err := mayAdd(member, out, again); err != nil {
					return err
				}
				if err := setStandIn(r, member, standInFor); err != nil {
					return err
				}
				member.Revoked, member.Added, r.URL = false, member.Revision, cmp.Or(withScheme(url), r.URL)
				if err := s.apply(cmd, r, member); err != nil || out == "" {
					return err
				}
				return m.issue(r, member, out)
			})
			switch {
			case err != nil:
				return err
			case standInFor != "":
				return m.reportAccounts(cmd, args[0], "the bridge cannot run it until then",
					"added, for the bridge of "+standInFor)
			case out == "":
				return m.reportAccounts(cmd, args[0], "its readers get no live results until then", "added")
			}
			return m.reportAccounts(cmd, args[0], out+" cannot connect until then", "added; give it "+out+", and keep no copy")
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the credentials `FILE` to write")
	cmd.Flags().StringVar(&url, "url", "", urlUsage)
	cmd.Flags().BoolVar(&ifMissing, "if-missing", false, "do nothing if the name has ever been added, for scripts")
	cmd.Flags().BoolVar(&again, "again", false, "admit a revoked name again, with all of its history")
	cli.AllowEmpty(cmd, "url")
	s.add(cmd, m.kind)
	switch m.kind {
	case keys.Topic: // a topic needs no file, since its readers have their own
		cli.AllowEmpty(cmd, "out")
	case keys.Party:
		cmd.Flags().StringVar(&standInFor, "stand-in-for", "",
			"add a stand-in, which only this `PARTY`'s bridge runs and trades with; add it again with --out when its firm joins")
	case keys.Listener, keys.Operator:
		cli.Require(cmd, "out")
	}
	return cmd
}

func (m members) set() *cobra.Command {
	var s settings
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Change a member's permissions and limits",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !slices.ContainsFunc(settingFlags, cmd.Flags().Changed) {
				return cli.Usagef("no setting is given")
			}
			apply := func(r *trust.Registry, member *trust.Member) error { return s.apply(cmd, r, member) }
			if err := m.change(cmd, args[0], false, apply); err != nil {
				return err
			}
			if slices.ContainsFunc(accountFlags, cmd.Flags().Changed) {
				return m.reportAccounts(cmd, args[0], "they apply the old settings until then", "changed")
			}
			return m.report(cmd, args[0], false, "changed")
		},
	}
	s.add(cmd, m.kind)
	return cmd
}

func (m members) rotate() *cobra.Command {
	var out string
	overlap := duration.Duration(7 * 24 * time.Hour)
	cmd := &cobra.Command{
		Use:   "rotate NAME --out FILE",
		Short: "Write a new credentials file, or an invitation if it has joined by one; the old ones work until the overlap ends",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			until := time.Now().Add(max(time.Duration(overlap), 0))
			inviting, expires := false, time.Now().Add(defaultInvitationLife)
			if err := m.change(cmd, args[0], false, func(r *trust.Registry, member *trust.Member) error {
				if member.Revoked {
					return hint.Wrap(fmt.Errorf("%s is revoked", member.Name), `"synservice %s add --again" admits it again`, m.kind)
				}
				if member.StandInFor != "" {
					return hint.Wrap(fmt.Errorf("%s is a stand-in, and has no keys of its own", member.Name),
						`when its firm joins, run "synservice party add %s --out FILE"`, member.Name)
				}
				if inviting = member.MakesOwnKeys(); inviting {
					member.Retire(until)
					return m.writeInvitation(r, member, out, expires)
				}
				if slices.ContainsFunc(member.ValidKeys(time.Now()), func(k trust.Key) bool { return k.Connect == "" }) {
					cmd.PrintErrf("note: %s signs with a key of its own, and should run \"partner keys --new\" on the new file\n", member.Name)
				}
				member.Retire(until)
				return m.issue(r, member, out)
			}); err != nil {
				return err
			}
			if inviting {
				return m.reportAccounts(cmd, args[0], "they must reload again after it has joined",
					"it makes its own keys, so it is "+invited(out, expires)+"; its earlier files work until "+cli.Time(until))
			}
			meanwhile := out + " cannot connect until then, and its earlier files can until a reload after " + cli.Time(until)
			return m.reportAccounts(cmd, args[0], meanwhile, "give it "+out+"; its earlier files work until "+cli.Time(until))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "the credentials `FILE` to write")
	cmd.Flags().Var(&overlap, "overlap", "how long the old files still work; 0 if one was stolen")
	cli.Require(cmd, "out")
	return cmd
}

func (m members) revoke() *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Revoke a member's keys, and close its connections; its results and its data stay",
		Args:  cli.Args("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := m.change(cmd, args[0], false, func(r *trust.Registry, member *trust.Member) error {
				another := func(o *trust.Member) bool { return o.Kind == keys.Operator && !o.Revoked && o.Name != member.Name }
				if m.kind == keys.Operator && !member.Revoked && !slices.ContainsFunc(r.Members, another) {
					const last = "%s is the last operator, and nobody could back up or audit the hub without one"
					return hint.Wrap(fmt.Errorf(last, member.Name),
						`add another first, or replace a stolen file with "synservice operator rotate --overlap 0"`)
				}
				member.Retire(time.Now())
				member.Revoked, member.Invitation = true, nil
				return nil
			}); err != nil {
				return err
			}
			return m.reportAccounts(cmd, args[0], "it can still connect, read and write there until then", "revoked")
		},
	}
}

const urlUsage = "the hub's `URL` for members, which is remembered: tls://HOST:PORT, or nats://HOST:PORT without TLS"

// withScheme makes a bare address demand TLS.
func withScheme(urls string) string {
	list := strings.FieldsFunc(urls, func(r rune) bool { return r == ',' || r == ' ' || r < ' ' })
	for i, url := range list {
		if !strings.Contains(url, "://") {
			list[i] = "tls://" + url
		}
	}
	return strings.Join(list, ",")
}

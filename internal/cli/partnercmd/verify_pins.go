package partnercmd

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/hint"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/cli"
	"github.com/synservice/synservice/internal/exchange/evidence"
	"github.com/synservice/synservice/internal/wire/keys"
)

// pins are the keys and certificates that the user trusts.
type pins struct {
	pinned       agreement.Keys
	stolen       []keys.Public // of the hub
	certificates []*x509.Certificate
	// sources has the first file that pins each key. Any file can pin a key under any name, so the user must be told.
	sources map[namedKey]string
	// creds is the file of --creds, if there is one, and own is its party.
	creds string
	own   agreement.Party
	// mayBeHosted is the party of --creds, unless that has made its own key or --keys pins it too.
	mayBeHosted agreement.Party
}

// A namedKey is a key of a party, or of [keys.HubName].
type namedKey struct {
	name string
	key  keys.Public
}

// readPins reads each file once, since it may be a pipe.
func (p *program) readPins(keyFiles, certificateFiles []string) (pins, error) {
	all := pins{pinned: agreement.Keys{Parties: map[agreement.Party][]agreement.PublicKey{}}, sources: map[namedKey]string{}}
	if creds, err := p.Credentials(); err != nil {
		return all, err
	} else if creds != nil {
		file, _ := p.ReadCreds() // Credentials has reported any error
		all.pinned, all.stolen, all.creds, all.own = creds.Keys(), file.Doubtful(), p.CredsFile(), creds.Name
		all.noteSource(all.creds)
		if !hasOwnKey(file) {
			all.mayBeHosted = creds.Name
		}
	}
	fromCreds := len(all.pinned.Parties[all.mayBeHosted])
	for _, name := range keyFiles {
		if err := all.readKeys(name); err != nil {
			return all, err
		}
	}
	if len(all.pinned.Parties[all.mayBeHosted]) > fromCreds {
		all.mayBeHosted = ""
	}
	for _, name := range certificateFiles {
		certificates, err := smime.ReadCertificates(name)
		if err != nil {
			return all, err
		}
		all.certificates = append(all.certificates, certificates...)
	}
	if len(all.pinned.Hub) == 0 && len(all.certificates) == 0 {
		return all, hint.Wrap(cli.Usagef("no key of the hub is pinned"),
			`pass --creds, or --keys with a file that "partner keys" printed; `+
				"for evidence with a signed AS2 message, --certificate is enough")
	}
	return all, nil
}

func (p *pins) readKeys(name string) error {
	data, err := files.Read(name, files.MaxSettingsBytes)
	if err != nil {
		return err
	}
	if err := evidence.ReadKeys(data, &p.pinned); err != nil {
		return hint.Wrap(fmt.Errorf("%s, %w", name, err), `--keys takes the output of "partner keys"`)
	}
	p.stolen = append(p.stolen, evidence.StolenKeys(data)...)
	p.noteSource(name)
	return nil
}

// noteSource records a file as the source of the pinned keys that have none yet.
func (p *pins) noteSource(file string) {
	note := func(name string, list []agreement.PublicKey) {
		for _, key := range list {
			if named := (namedKey{name, keys.Public(key)}); p.sources[named] == "" {
				p.sources[named] = file
			}
		}
	}
	note(keys.HubName, p.pinned.Hub)
	for party, list := range p.pinned.Parties {
		note(string(party), list)
	}
}

// keysFor returns the pinned keys, without those of mayBeHosted if the hub has signed in that party's place.
func (p *pins) keysFor(data []byte) agreement.Keys {
	pinned := p.pinned
	if p.mayBeHosted == "" {
		return pinned
	}
	proof, err := evidence.Verify(data, agreement.Keys{Hub: pinned.Hub})
	if err == nil && proof.Result.Outcomes[p.mayBeHosted].Hosted {
		pinned.Parties = maps.Clone(pinned.Parties)
		delete(pinned.Parties, p.mayBeHosted)
	}
	return pinned
}

// addSigners says in a view which files pin the keys that have signed, and warns of those that are in doubt.
func (p *pins) addSigners(view *proofView) {
	r := view.Result
	unsigned, signature := keys.Detach(r.Bytes())
	hub, _ := keys.Verify(signature, unsigned) // it is empty if the result is not signed
	signers := []namedKey{{keys.HubName, hub}}
	for _, party := range view.Proven {
		o := r.Outcomes[party]
		key, _ := keys.Verify(o.Signature, agreement.Statement(r.Key, party, o.Outcome, o.Digest)) // it is proven
		signers = append(signers, namedKey{string(party), key})
	}
	if view.stolen = slices.Contains(p.stolen, hub); view.stolen {
		view.warnings = append(view.warnings,
			"the hub's key that signed this was stolen, so only the parties' own signatures still prove anything")
	}
	view.pinnedBy = map[string]string{}
	for _, signer := range signers {
		source := p.sources[signer]
		if source == "" {
			continue
		}
		view.pinnedBy[signer.name] = source
		if p.creds != "" && source != p.creds && (signer.name == keys.HubName || signer.name == string(p.own)) {
			const format = "%s does not know the key with which %s has signed this: only %s pins it"
			view.warnings = append(view.warnings, fmt.Sprintf(format, p.creds, signer.name, source))
		}
	}
}

package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/partner/rnif"
	"github.com/synservice/synservice/pip"
)

type contactYAML struct {
	Name      string `yaml:"name"`
	Email     string `yaml:"email"`
	Telephone string `yaml:"telephone"`
}

type rnifYAML struct {
	DUNS      string               `yaml:"duns"`
	Location  string               `yaml:"location"`
	URL       secretYAML           `yaml:"url"`
	Usage     string               `yaml:"usage"`
	Sign      string               `yaml:"sign"`
	Encrypt   string               `yaml:"encrypt"`
	Encrypted string               `yaml:"encrypted-part"`
	Base64    bool                 `yaml:"base64"`
	Names     map[string]pip.Names `yaml:"names"`
}

func (r *parser) rnif(link yamlfile.Place, y linkYAML, ours *bridge.Config) *rnif.Partner {
	at, n := link.Key("rnif"), y.RNIF
	p := &rnif.Partner{
		Business: rnif.Business{DUNS: rnif.DUNS(strings.TrimSpace(n.DUNS)), Location: strings.TrimSpace(n.Location)},
		URL:      strings.TrimSpace(r.secret(at.Key("url"), n.URL)), Usage: rnif.Production, Base64: n.Base64,
		Names: map[pip.Code]pip.Names{},
	}
	r.check(at.Key("duns"), p.DUNS.Check())
	r.checkURL(at.Key("url"), p.URL, "https://b2b.acme.example/rnif")
	if r.oneOf(at.Key("usage"), n.Usage, "production", "test") == "test" {
		p.Usage = rnif.Test
	}
	for _, code := range slices.Sorted(maps.Keys(n.Names)) {
		definition, err := r.catalogue.Lookup(pip.Code(code))
		r.check(at.Key("names").Key(code), err)
		if err == nil {
			p.Names[definition.Code] = n.Names[code]
		}
	}
	hasKey, pinned := len(ours.Keys) > 0, len(y.Certificates) > 0
	p.RequireSigned, p.RequireEncrypted = r.required(link, y)
	p.Sign, p.Cipher = r.layers(at, n.Sign, n.Encrypt, hasKey, pinned && hasKey)
	if part := r.oneOf(at.Key("encrypted-part"), n.Encrypted, string(rnif.Payload), string(rnif.Container)); p.Cipher != "" {
		p.Encryption = rnif.Encryption(part)
	}
	for _, key := range []string{"edi-id", "counts", "acknowledge", "contrl-8-accepts"} {
		if link.Key(key).Exists() {
			r.check(link.Key(key), fmt.Errorf("%s has no meaning over RNIF, whose own signals count: remove it", key))
		}
	}
	switch err := ours.RNIF.DUNS.Check(); {
	case err != nil:
		r.check(at, fmt.Errorf("our own number is needed, as duns in the section bridge at the top: %w", err))
	case ours.RNIF.DUNS == p.DUNS:
		r.check(at.Key("duns"), errors.New("that is our own DUNS number"))
	case !hasKey && (p.Sign != "" || p.Cipher != "" || p.RequireEncrypted):
		r.check(at, errNoKeys)
	case !pinned && (p.Cipher != "" || p.RequireSigned):
		r.check(at, errNoCertificates)
	}
	return p
}

package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/edi"
	"github.com/synservice/synservice/internal/base/smime"
	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/partner/as2"
	"github.com/synservice/synservice/internal/partner/bridge"
	"github.com/synservice/synservice/internal/partner/rnif"
)

type bridgeYAML struct {
	AS2      string             `yaml:"as2"`
	DUNS     string             `yaml:"duns"`
	Location string             `yaml:"location"`
	Contact  contactYAML        `yaml:"contact"`
	URL      string             `yaml:"url"`
	Keys     []keyYAML          `yaml:"keys"`
	TLS      keyYAML            `yaml:"tls"`
	EDI      yamlfile.OneOrMore `yaml:"edi-id"`
}

type keyYAML struct {
	Key          string     `yaml:"key"`
	Certificate  string     `yaml:"certificate"`
	PKCS12       string     `yaml:"pkcs12"`
	Password     secretYAML `yaml:"password"`
	PasswordFile string     `yaml:"password-file"` // short for password: {file: NAME}
}

type linkYAML struct {
	AS2   as2YAML  `yaml:"as2"`
	RNIF  rnifYAML `yaml:"rnif"`
	Files struct {
		In  string `yaml:"in"`
		Out string `yaml:"out"`
	} `yaml:"files"`
	Certificates    yamlfile.OneOrMore `yaml:"certificates"`
	EDI             yamlfile.OneOrMore `yaml:"edi-id"`
	Require         []string           `yaml:"require"`
	Counts          string             `yaml:"counts"`
	Acknowledge     string             `yaml:"acknowledge"`
	ReceivedAccepts bool               `yaml:"contrl-8-accepts"`
}

type as2YAML struct {
	Name      string     `yaml:"name"`
	URL       secretYAML `yaml:"url"`
	MDNURL    secretYAML `yaml:"mdn-url"`
	Sign      string     `yaml:"sign"`
	Encrypt   string     `yaml:"encrypt"`
	Compress  string     `yaml:"compress"`
	Base64    bool       `yaml:"base64"`
	MDN       string     `yaml:"mdn"`
	SignedMDN *bool      `yaml:"signed-mdn"`
}

// bridge returns nil if no counterpart has a bridge.
func (r *parser) bridge(root yamlfile.Place, f file) *bridge.Config {
	at, y := root.Key("bridge"), f.Bridge
	config := &bridge.Config{AS2: y.AS2, URL: y.URL, EDI: y.EDI, Counterparts: map[agreement.Party]bridge.Counterpart{}}
	config.RNIF.DUNS, config.RNIF.Location = rnif.DUNS(strings.TrimSpace(y.DUNS)), strings.TrimSpace(y.Location)
	config.RNIF.Contact = rnif.Contact(y.Contact)
	for i, key := range y.Keys {
		config.Keys = append(config.Keys, r.key(at.Key("keys").Index(i), key))
	}
	if at.Key("tls").Exists() {
		config.TLS = r.key(at.Key("tls"), keyYAML{Key: y.TLS.Key, Certificate: y.TLS.Certificate})
	}
	if y.URL != "" {
		r.checkURL(at.Key("url"), y.URL, "https://as2.supplier.example/as2")
	}
	users := map[string]string{} // of each AS2 name, DUNS number and folder
	for _, written := range slices.Sorted(maps.Keys(f.Counterparts)) {
		at := root.Key("counterparts").Key(written).Key("bridge")
		if !at.Exists() {
			continue
		}
		name, err := agreement.ParseParty(written)
		if err != nil {
			r.check(at, errors.New("a bridge leads to one counterpart, which needs a name"))
		}
		c := r.link(at, f.Counterparts[written].Bridge, config)
		config.Counterparts[name] = c
		claims := []string{"the folder " + filepath.Clean(c.In), "the folder " + filepath.Clean(c.Out)}
		if c.AS2 != nil {
			claims = []string{"the AS2 name " + c.AS2.Name}
		} else if c.RNIF != nil {
			claims = []string{strings.TrimSpace(fmt.Sprint("the DUNS number ", c.RNIF.DUNS, " ", c.RNIF.Location))}
		}
		for _, claim := range claims {
			if other, taken := users[claim]; taken && claim != "the folder ." {
				r.check(at, fmt.Errorf("%s is in use for %s already", claim, other))
			}
			users[claim] = written
		}
	}
	if len(config.Counterparts) == 0 {
		return nil
	}
	return config
}

func (r *parser) key(at yamlfile.Place, y keyYAML) bridge.KeyFiles {
	if pem := y.Key != "" && y.Certificate != ""; pem == (y.PKCS12 != "") || !pem && y.Key+y.Certificate != "" {
		r.check(at, errors.New("give a key and a certificate, or under keys a pkcs12 file"))
	}
	if y.PasswordFile != "" && y.Password != (secretYAML{}) {
		r.check(at, errors.New("give password or password-file, and not both"))
	} else if y.PasswordFile != "" {
		y.Password.file = y.PasswordFile
	}
	return bridge.KeyFiles{
		Key: r.path(y.Key), Certificate: r.path(y.Certificate), PKCS12: r.path(y.PKCS12),
		Password: r.secret(at.Key("password"), y.Password),
	}
}

// oneOf returns a setting in lower case, or the first choice if it is empty. It returns "" for "none".
func (r *parser) oneOf(at yamlfile.Place, written string, choices ...string) string {
	choice := cmp.Or(strings.ToLower(strings.TrimSpace(written)), choices[0])
	if !slices.Contains(choices, choice) {
		r.check(at, fmt.Errorf("%.40q is not known here: use %s", written, strings.Join(choices, " or ")))
	} else if choice == "none" {
		return ""
	}
	return choice
}

func (r *parser) link(at yamlfile.Place, y linkYAML, ours *bridge.Config) bridge.Counterpart {
	c := bridge.Counterpart{
		In: r.path(y.Files.In), Out: r.path(y.Files.Out), ReceivedAccepts: y.ReceivedAccepts, EDI: y.EDI,
		ReceiptCounts: r.oneOf(at.Key("counts"), y.Counts, "acknowledgement", "receipt") == "receipt",
		Acknowledge:   edi.Form(r.oneOf(at.Key("acknowledge"), y.Acknowledge, "997", "999", "none")),
	}
	for _, file := range y.Certificates {
		c.Certificates = append(c.Certificates, r.path(file))
	}
	switch files := at.Key("files"); {
	case len(slices.DeleteFunc([]string{"as2", "rnif", "files"}, func(key string) bool { return !at.Key(key).Exists() })) != 1:
		r.check(at, errors.New("name one transport: as2, rnif or files"))
	case at.Key("rnif").Exists():
		c.RNIF = r.rnif(at, y, ours)
	case !files.Exists():
		c.AS2 = r.as2(at, y, ours)
	case c.In == "" || c.Out == "":
		r.check(files, errors.New("files needs the folders in and out"))
	case c.ReceiptCounts:
		r.check(at.Key("counts"), errors.New("files have no receipt, so only an acknowledgement can count"))
	}
	return c
}

func (r *parser) as2(link yamlfile.Place, y linkYAML, ours *bridge.Config) *as2.Partner {
	at, a := link.Key("as2"), y.AS2
	p := &as2.Partner{
		Name: a.Name, Base64: a.Base64, URL: strings.TrimSpace(r.secret(at.Key("url"), a.URL)),
		ReceiptURL: strings.TrimSpace(r.secret(at.Key("mdn-url"), a.MDNURL)),
	}
	r.check(at.Key("name"), as2.CheckName(a.Name))
	r.checkURL(at.Key("url"), p.URL, "https://as2.acme.example/in")
	if p.ReceiptURL != "" {
		r.checkURL(at.Key("mdn-url"), p.ReceiptURL, "https://as2.acme.example/mdn")
	}
	hasKey, pinned := len(ours.Keys) > 0, len(y.Certificates) > 0
	p.RequireSigned, p.RequireEncrypted = r.required(link, y)
	p.Sign, p.Encrypt = r.layers(at, a.Sign, a.Encrypt, hasKey, pinned)
	p.Compress = as2.Compression(r.oneOf(at.Key("compress"), a.Compress, "none", string(as2.BeforeSigning),
		string(as2.AfterSigning)))
	p.Async, p.RequireSignedMDN = r.oneOf(at.Key("mdn"), a.MDN, "sync", "async") == "async", *cmp.Or(a.SignedMDN, &pinned)
	switch {
	case as2.CheckName(ours.AS2) != nil:
		r.check(at, fmt.Errorf("our own name is needed, as as2 in the section bridge at the top: %w", as2.CheckName(ours.AS2)))
	case !hasKey && (p.Sign != "" || p.RequireEncrypted):
		r.check(at, errNoKeys)
	case !pinned && (p.Encrypt != "" || p.RequireSigned || p.RequireSignedMDN):
		r.check(at, errNoCertificates)
	case p.Async && ours.URL == "":
		r.check(at.Key("mdn"), errors.New("an asynchronous MDN needs our own url, in the section bridge at the top"))
	}
	return p
}

var (
	errNoKeys = errors.New(
		`signing and decrypting need keys, in the section bridge at the top: "partner bridge key" makes one`)
	errNoCertificates = errors.New(
		"verifying and encrypting need the counterpart's certificates: list their files under certificates")
)

func (r *parser) required(link yamlfile.Place, y linkYAML) (signed, encrypted bool) {
	if y.Require == nil {
		return true, true
	}
	for i, written := range y.Require {
		layer := r.oneOf(link.Key("require").Index(i), written, "signed", "encrypted")
		signed, encrypted = signed || layer == "signed", encrypted || layer == "encrypted"
	}
	return signed, encrypted
}

// layers returns how we send. Without a key or a certificate, the layer that would need it is off unless it is asked for.
func (r *parser) layers(at yamlfile.Place, sign, encrypt string, hasKey, pinned bool) (d smime.Digest, c smime.Cipher) {
	if hasKey || sign != "" {
		d = r.digest(at.Key("sign"), sign)
	}
	if pinned || encrypt != "" {
		c = smime.Cipher(r.oneOf(at.Key("encrypt"), encrypt, string(smime.AES256), string(smime.AES128), "none"))
	}
	return d, c
}

// digest keeps the spelling, since some partners know only one.
func (r *parser) digest(at yamlfile.Place, written string) smime.Digest {
	d := smime.Digest(cmp.Or(strings.TrimSpace(written), "sha-256"))
	if strings.EqualFold(string(d), "none") {
		return ""
	} else if d.Hash() == 0 || strings.ContainsAny(string(d), ` "`) {
		r.check(at, fmt.Errorf("%.40q is not known here: use sha-256, sha-384, sha-512, sha1 or none", written))
	}
	return d
}

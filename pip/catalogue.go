package pip

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/yamlfile"
)

//go:embed catalogue.yaml
var builtinYAML []byte

// A Catalogue is a set of PIPs.
type Catalogue struct {
	pips []*PIP
}

var builtin = sync.OnceValue(func() *Catalogue {
	c, err := new(Catalogue).Extend(builtinYAML, "")
	if err != nil {
		panic("pip: the embedded catalogue is broken: " + err.Error())
	}
	return c
})

// Builtin returns the PIPs that ship with SynService. All callers share them, so copy a PIP before changing it.
func Builtin() *Catalogue { return builtin() }

// Lookup finds a PIP by its code, in either letter case.
func (c *Catalogue) Lookup(code Code) (*PIP, error) {
	if i := c.index(code); i >= 0 {
		return c.pips[i], nil
	}
	var known []Code
	for _, p := range c.pips {
		known = append(known, p.Code)
	}
	return nil, fmt.Errorf("unknown PIP %s: use %s", quote(string(code)), oneOf(known))
}

func (c *Catalogue) index(code Code) int {
	return slices.IndexFunc(c.pips, func(p *PIP) bool { return strings.EqualFold(string(p.Code), string(code)) })
}

// All returns the PIPs in the order of their definitions.
func (c *Catalogue) All() []*PIP { return slices.Clone(c.pips) }

// Extend returns a new catalogue with c's PIPs and the entries under the top-level key "pips" of a YAML file. It
// ignores other top-level keys. An entry with a known code changes only the keys that it has, and an entry with a new
// code defines a PIP.
//
// Extend compiles the schemas, and resolves relative paths to them against dir. Each error reads "line N: cause: remedy".
func (c *Catalogue) Extend(file []byte, dir string) (*Catalogue, error) {
	entries, root, err := yamlfile.Decode[catalogueFile](file)
	if err := cmp.Or(err, root.CheckLookalikes()); err != nil {
		return nil, err
	}
	extended := &Catalogue{pips: c.All()}
	given := map[Code]bool{}
	var errs []error
	for i, entry := range entries.PIPs {
		at := root.Key("pips").Index(i)
		code, err := entry.code(at)
		switch {
		case err != nil:
		case given[code]:
			err = at.Errorf("PIP %s has a second entry here: merge the two", code)
		default:
			given[code] = true
			err = extended.put(code, entry, at, dir)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return extended, nil
}

func (c *Catalogue) put(code Code, entry *definition, at yamlfile.Place, dir string) error {
	i := c.index(code)
	if i < 0 {
		i = len(c.pips)
		c.pips = append(c.pips, &PIP{Code: code, Limits: defaultLimits})
	}
	changed := *c.pips[i]
	c.pips[i] = &changed
	return entry.apply(&changed, at, dir)
}

// These bounds repeat those that a conversation enforces, so that an error in a definition is reported with its line,
// and not at the first send.
const (
	maxRetries = 15
	minLimit   = time.Millisecond
	maxLimit   = 365 * 24 * time.Hour
)

// defaultLimits leave a person one day to validate a document, and have RosettaNet's number of retries.
var defaultLimits = Limits{TimeToValidate: 24 * time.Hour, Retries: 3}

// failurePIP is the Notification of Failure. Its documents are fixed, because conversation managers generate them.
const failurePIP Code = "0A1"

type catalogueFile struct {
	PIPs   []*definition        `yaml:"pips"`
	Others map[string]yaml.Node `yaml:",inline"`
}

// A definition is the YAML form of a PIP. A zero field means that the key is absent.
type definition struct {
	Code           string            `yaml:"code"`
	Name           string            `yaml:"name"`
	Initiator      string            `yaml:"initiator"`
	Responder      string            `yaml:"responder"`
	TimeToAck      string            `yaml:"time-to-ack"`
	TimeToPerform  string            `yaml:"time-to-perform"`
	TimeToValidate string            `yaml:"time-to-validate"`
	Retries        string            `yaml:"retries"` // as an int, 1.5 would be read as 1
	Request        *actionDefinition `yaml:"request"`
	Response       *actionDefinition `yaml:"response"`
	RNIF           Names             `yaml:"rnif"`
}

func (d *definition) code(at yamlfile.Place) (Code, error) {
	if d == nil || d.Code == "" {
		return "", at.Errorf("this PIP has no code: add one, such as code: 3A4")
	}
	code, err := ParseCode(d.Code)
	return code, at.Key("code").Wrap(err)
}

// apply changes p, which is either a known PIP or has only a code and the default limits.
func (d *definition) apply(p *PIP, at yamlfile.Place, dir string) (err error) {
	changesDocuments := p.request != nil && (d.Request != nil || d.Response != nil)
	if p.Code == failurePIP && changesDocuments {
		return at.Errorf("the documents of PIP %s are fixed, since they are sent automatically: change only its limits", p.Code)
	}
	p.Name, p.Initiator, p.Responder = cmp.Or(d.Name, p.Name), cmp.Or(d.Initiator, p.Initiator), cmp.Or(d.Responder, p.Responder)
	p.names = d.RNIF.or(p.names)
	if err := d.applyLimits(&p.Limits, at); err != nil {
		return err
	}
	p.request, err = d.Request.apply(p.request, p.Code, at.Key("request"), dir)
	if err != nil {
		return err
	}
	p.response, err = d.Response.apply(p.response, p.Code, at.Key("response"), dir)
	return cmp.Or(err, p.checkComplete(at))
}

func (d *definition) applyLimits(l *Limits, at yamlfile.Place) error {
	for _, limit := range []struct {
		key, given string
		value      *time.Duration
	}{
		{"time-to-ack", d.TimeToAck, &l.TimeToAck},
		{"time-to-perform", d.TimeToPerform, &l.TimeToPerform},
		{"time-to-validate", d.TimeToValidate, &l.TimeToValidate},
	} {
		if limit.given == "" {
			continue
		}
		value, err := duration.Parse(limit.given)
		if err != nil {
			return at.Key(limit.key).Wrap(err)
		}
		if value < minLimit || value > maxLimit {
			return at.Key(limit.key).Errorf("%s is %s: use 1ms to 365 days", limit.key, limit.given)
		}
		*limit.value = value
	}
	blamed := "time-to-ack"
	if d.Retries != "" {
		n, err := strconv.Atoi(d.Retries)
		if err != nil || n < 0 || n > maxRetries {
			return at.Key("retries").Errorf("retries is %s: use a whole number from 0 to %d", quote(d.Retries), maxRetries)
		}
		l.Retries, blamed = n, "retries"
	}
	if sends := l.Retries + 1; l.TimeToAck > maxLimit/time.Duration(sends) {
		return at.Key(blamed).Errorf("%d sends that wait %s each take more than 365 days: lower time-to-ack or retries",
			sends, duration.Duration(l.TimeToAck))
	}
	return nil
}

func (p *PIP) checkComplete(at yamlfile.Place) error {
	var missing []string
	for _, key := range []struct {
		name  string
		given bool
	}{
		{"name", p.Name != ""}, {"initiator", p.Initiator != ""}, {"responder", p.Responder != ""},
		{"time-to-ack", p.Limits.TimeToAck > 0}, {"request", p.request != nil},
	} {
		if !key.given {
			missing = append(missing, key.name)
		}
	}
	switch performs := p.Limits.TimeToPerform > 0; {
	case missing != nil:
		return at.Errorf("PIP %s is new, and has no %s: complete it, or correct the code", p.Code, oneOf(missing))
	case performs && !p.TwoAction():
		return at.Key("time-to-perform").Errorf("PIP %s has a time-to-perform and no response: give it both, or neither", p.Code)
	case !performs && p.TwoAction():
		return at.Key("response").Errorf("PIP %s has a response and no time-to-perform: give it both, or neither", p.Code)
	}
	return nil
}

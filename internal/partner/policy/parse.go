package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/duration"
	"github.com/synservice/synservice/internal/base/files"
	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

type file struct {
	PIPs         yaml.Node                  `yaml:"pips"` // the catalogue reads these
	Counterparts map[string]counterpartYAML `yaml:"counterparts"`
	Bridge       bridgeYAML                 `yaml:"bridge"`
	WfXML        wfxmlYAML                  `yaml:"wfxml"`
	Engine       engineYAML                 `yaml:",inline"`
}

type counterpartYAML struct {
	Receive map[string]receiveYAML `yaml:"receive"`
	Send    map[string]sendYAML    `yaml:"send"`
	Bridge  linkYAML               `yaml:"bridge"`
	Seal    bool                   `yaml:"seal"`
	Mix     bool                   `yaml:"mix-with-processes"`
}

type handlingYAML struct {
	Rules      []string              `yaml:"rules"`
	Schematron yamlfile.OneOrMore    `yaml:"schematron"`
	Strict     bool                  `yaml:"strict"`
	Folders    bool                  `yaml:"folders"`
	Command    string                `yaml:"command"`
	URL        secretYAML            `yaml:"url"`
	Headers    map[string]secretYAML `yaml:"headers"`
	Approval   bool                  `yaml:"approval"`
}

type receiveYAML struct {
	Sync           []string          `yaml:"sync"`
	TimeToAck      boundsYAML        `yaml:"time-to-ack"`
	TimeToPerform  boundsYAML        `yaml:"time-to-perform"`
	TimeToValidate boundsYAML        `yaml:"time-to-validate"`
	Duplicates     string            `yaml:"duplicates"`
	Notify         []agreement.Party `yaml:"notify"`
	Handling       handlingYAML      `yaml:",inline"`
}

type boundsYAML struct {
	Min string `yaml:"min"`
	Max string `yaml:"max"`
}

type sendYAML struct {
	Sync            string            `yaml:"sync"`
	TimeToAck       string            `yaml:"time-to-ack"`
	TimeToPerform   string            `yaml:"time-to-perform"`
	TimeToValidate  string            `yaml:"time-to-validate"`
	Notify          []agreement.Party `yaml:"notify"`
	AwaitCorrection bool              `yaml:"await-correction"`
	Duplicates      string            `yaml:"duplicates"`
	Handling        handlingYAML      `yaml:",inline"`
}

// Load reads a configuration file. Without a name it returns the defaults.
func Load(name string) (*Policy, error) { return load(name, false) }

// LoadWithoutSecrets is Load for a command that calls no handler and serves nothing. It reads no secret from a file or from
// the environment, so that a user who does not have them can run it.
func LoadWithoutSecrets(name string) (*Policy, error) { return load(name, true) }

func load(name string, skipSecrets bool) (*Policy, error) {
	if name == "" {
		return &Policy{Catalogue: pip.Builtin()}, nil
	}
	data, err := files.Read(name, files.MaxSettingsBytes)
	if err != nil {
		return nil, err
	}
	p, err := (&parser{dir: filepath.Dir(name), skipSecrets: skipSecrets}).parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", name, err)
	}
	p.file = name
	return p, nil
}

// A parser collects all errors, so that one run reports them all.
type parser struct {
	catalogue   *pip.Catalogue
	dir         string // of the file
	skipSecrets bool
	errs        []error // may hold nil, which errors.Join drops
}

func (r *parser) check(at yamlfile.Place, err error) { r.errs = append(r.errs, at.Wrap(err)) }

// path finds a file that the configuration names. An empty name stays empty.
func (r *parser) path(name string) string {
	if name == "" || filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.dir, name)
}

func (r *parser) checkURL(at yamlfile.Place, written, example string) {
	if u, err := url.Parse(written); err != nil || !isHTTP(u) || u.Host == "" {
		r.check(at, fmt.Errorf("this is not an HTTP URL: write it as %s", example))
	}
}

func (r *parser) parse(data []byte) (*Policy, error) {
	f, root, err := yamlfile.Decode[file](data)
	if err != nil {
		return nil, err
	}
	r.catalogue, err = pip.Builtin().Extend(data, r.dir) // this also refuses lookalike characters anywhere in the file
	if err != nil {
		return nil, err
	}
	p := &Policy{Catalogue: r.catalogue}
	at := root.Key("counterparts")
	if at.Exists() { // even if it is empty: a list that was commented out must not let everyone in
		p.counterparts = parseSection(r, at, f.Counterparts, agreement.ParseParty, r.counterpart)
	}
	p.Bridge = r.bridge(root, f)
	p.Engine = r.engine(root, f.Engine)
	if at := root.Key("wfxml"); at.Exists() {
		p.WfXML = r.wfxml(at, f.WfXML)
	}
	return p, errors.Join(r.errs...)
}

// parseSection parses a mapping whose keys are names or the wildcard.
func parseSection[K ~string, Y, V any](
	r *parser, at yamlfile.Place, entries map[string]Y, name func(string) (K, error), value func(yamlfile.Place, Y) V,
) map[K]V {
	parsed := map[K]V{}
	// Keys are parsed in the file's order, so that of two that differ only in letter case, the second gets the error.
	inOrder := func(a, b string) int { return cmp.Or(at.Key(a).Compare(at.Key(b)), cmp.Compare(a, b)) }
	for _, written := range slices.SortedFunc(maps.Keys(entries), inOrder) {
		key, err := K(wildcard), error(nil)
		if written != wildcard {
			key, err = name(written)
		}
		if _, twice := parsed[key]; twice && err == nil {
			err = fmt.Errorf("%s is listed twice: letter case does not matter", key)
		}
		r.check(at.Key(written), err)
		parsed[key] = value(at.Key(written), entries[written])
	}
	return parsed
}

func (r *parser) code(written string) (pip.Code, error) {
	p, err := r.catalogue.Lookup(pip.Code(written))
	if err != nil {
		return "", err
	}
	return p.Code, nil
}

func (r *parser) counterpart(at yamlfile.Place, y counterpartYAML) counterpart {
	if y.Seal && at.Key("bridge").Exists() {
		r.check(at.Key("seal"), errors.New("a bridge keeps documents readable at the hub, so they cannot be sealed: remove seal"))
	}
	return counterpart{
		seal: y.Seal, mix: y.Mix,
		receive: parseSection(r, at.Key("receive"), y.Receive, r.code, r.receiveSettings),
		send:    parseSection(r, at.Key("send"), y.Send, r.code, r.sendSettings),
	}
}

func (r *parser) receiveSettings(at yamlfile.Place, y receiveYAML) receiveSettings {
	out := receiveSettings{
		Handling: r.handling(at, y.Handling), ack: r.bounds(at.Key("time-to-ack"), y.TimeToAck),
		perform:    r.bounds(at.Key("time-to-perform"), y.TimeToPerform),
		validate:   r.bounds(at.Key("time-to-validate"), y.TimeToValidate),
		duplicates: r.duplicates(at.Key("duplicates"), y.Duplicates), notify: r.listeners(at.Key("notify"), y.Notify),
	}
	if y.Sync != nil && len(y.Sync) == 0 {
		r.check(at.Key("sync"), errors.New("no mode is accepted: name one, or remove this PIP"))
	}
	for i, written := range y.Sync {
		mode, err := conversation.ParseMode(written)
		r.check(at.Key("sync").Index(i), err)
		out.modes = append(out.modes, mode)
	}
	return out
}

func (r *parser) duplicates(at yamlfile.Place, written string) conversation.Duplicates {
	policy, err := conversation.ParseDuplicates(written)
	r.check(at, err)
	return policy
}

func (r *parser) listeners(at yamlfile.Place, names []agreement.Party) []agreement.Party {
	for i, name := range names {
		_, err := agreement.ParseParty(string(name))
		r.check(at.Index(i), err)
	}
	if len(names) > agreement.MaxNotify {
		r.check(at, fmt.Errorf("there are %d listeners, and the limit is %d", len(names), agreement.MaxNotify))
	}
	return names
}

func (r *parser) bounds(at yamlfile.Place, y boundsYAML) bounds {
	b := bounds{r.duration(at.Key("min"), y.Min), r.duration(at.Key("max"), y.Max)}
	if b.most != 0 && b.least > b.most {
		r.check(at, errors.New("min is above max"))
	}
	return b
}

func (r *parser) duration(at yamlfile.Place, written string) time.Duration {
	if written == "" {
		return 0
	}
	d, err := duration.Parse(written)
	if err == nil && (d < protocol.MinLimit || d > protocol.MaxLimit) {
		err = fmt.Errorf("%s is not between 1ms and 365 days", written)
	}
	r.check(at, err)
	return d
}

func (r *parser) sendSettings(at yamlfile.Place, y sendYAML) sendSettings {
	mode, err := conversation.ParseMode(y.Sync)
	r.check(at.Key("sync"), err)
	if y.Sync == "" { // a retry then keeps its own
		mode = ""
	}
	if mode == conversation.None && len(y.Notify) > 0 {
		r.check(at.Key("notify"), errors.New("sync none has no result that listeners could get"))
	}
	return sendSettings{r.handling(at, y.Handling), conversation.Request{
		Sync: mode, Notify: r.listeners(at.Key("notify"), y.Notify), AwaitCorrection: y.AwaitCorrection,
		Duplicates:     r.duplicates(at.Key("duplicates"), y.Duplicates),
		TimeToAck:      r.duration(at.Key("time-to-ack"), y.TimeToAck),
		TimeToPerform:  r.duration(at.Key("time-to-perform"), y.TimeToPerform),
		TimeToValidate: r.duration(at.Key("time-to-validate"), y.TimeToValidate),
	}}
}

// shellQuoted matches the quoted text and the comments of a command, where the shell gives no character a meaning.
var shellQuoted = regexp.MustCompile(`(?s)'[^']*'|"(\\.|[^"\\])*"|(^|\s)#[^\n]*`)

func (r *parser) handling(at yamlfile.Place, y handlingYAML) Handling {
	rules, err := pip.ParseRuleSets(y.Rules...)
	r.check(at.Key("rules"), err)
	for i, file := range y.Schematron {
		set, err := pip.Schematron(r.path(file))
		r.check(at.Key("schematron").Index(i), err)
		rules = append(rules, set)
	}
	if y.Strict {
		rules = append(rules, pip.Strict)
	}
	address, headers := r.secret(at.Key("url"), y.URL), r.secrets(at.Key("headers"), y.Headers)
	h := Handling{rules, y.Folders, strings.TrimSpace(y.Command), strings.TrimSpace(address), headers, y.Approval}
	// An empty command or URL must not fall back to the default handler, which accepts the document.
	for key, value := range map[string]string{"command": h.Command, "url": h.URL} {
		if value == "" && at.Key(key).Exists() {
			r.check(at.Key(key), fmt.Errorf("%s is empty: fill it in, or remove the line", key))
		}
	}
	r.errs = append(r.errs, at.Key("url").CheckInvisibles(), at.Key("headers").CheckInvisibles())
	if remedy := yamlfile.LookalikeHint(shellQuoted.ReplaceAllString(h.Command, "")); remedy != "" {
		r.check(at.Key("command"), fmt.Errorf("%s, or put it in quotes inside the command if it is meant as text", remedy))
	}
	hasCommand, hasURL := h.Command != "", h.URL != ""
	if hasCommand && hasURL || h.Folders && (hasCommand || hasURL) {
		r.check(at, errors.New("more than one handler is named: keep one of folders, command and url"))
	}
	if hasURL {
		r.checkURL(at.Key("url"), h.URL, "https://erp.example/orders")
	}
	for name, value := range h.Headers {
		if !hasURL || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			r.check(at.Key("headers").Key(name),
				errors.New("a header needs a url, a name without spaces, and a value on one line"))
		}
	}
	return h
}

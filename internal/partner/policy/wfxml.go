package policy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// WfXML configures the Wf-XML endpoint, through which outside systems run transactions on objects.
type WfXML struct {
	Users   map[string]string // bcrypt hashes or plain passwords, by user name
	Type    string            // of the objects that transactions work on
	Field   string            // the field that holds an object's state
	Path    string            // where the endpoint is served
	URL     *url.URL          // where a proxy offers the endpoint, or nil
	Actions map[string]Action // by name, in lower case

	observers []*url.URL
}

// An Action says what a transaction does to its target object: which process runs, and which state the object gets.
type Action struct {
	Process string `yaml:"process"`
	Success string `yaml:"success"`
	Failure string `yaml:"failure"`
	Creates bool   `yaml:"creates"`
}

type wfxmlYAML struct {
	Users     map[string]secretYAML `yaml:"users"`
	Observers []string              `yaml:"observers"`
	Type      string                `yaml:"type"`
	Field     string                `yaml:"state-field"`
	Path      string                `yaml:"path"`
	URL       string                `yaml:"url"`
	Actions   map[string]Action     `yaml:"actions"`
}

// ParseAddress parses an HTTP URL, and refuses one that servers might interpret in different ways.
func ParseAddress(written string) (*url.URL, error) {
	u, err := url.Parse(written)
	if err != nil || !isHTTP(u) || u.Hostname() == "" {
		return nil, errors.New("this is not an HTTP URL: write it as https://erp.example/observer")
	}
	if u.User != nil || strings.Contains(written, "#") {
		return nil, errors.New("this URL has a user or a fragment: leave it out")
	}
	// Servers differ in what they take for "..": some decode first, some drop ";...", and some read \ as /.
	for segment := range strings.FieldsFuncSeq(u.Path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if name, _, _ := strings.Cut(segment, ";"); name == "." || name == ".." {
			return nil, errors.New(`this URL has "." or ".." in its path: write the path that it stands for`)
		}
	}
	return u, nil
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// SameOrigin reports whether two addresses have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool {
	port := func(u *url.URL) string {
		return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	}
	//nolint:staticcheck // EqualFold would take "ſ" for "s"
	return a.Scheme == b.Scheme && strings.ToLower(a.Hostname()) == strings.ToLower(b.Hostname()) && port(a) == port(b)
}

// segments splits a URL's path before decoding it, so that %2F does not separate two segments.
func segments(u *url.URL) []string {
	parts := strings.Split(strings.TrimSuffix(u.EscapedPath(), "/"), "/")
	for i, part := range parts {
		parts[i], _ = url.PathUnescape(part) // EscapedPath is always valid
	}
	return parts
}

// Allows reports whether an observer, from [ParseAddress], is at or below a configured address.
func (w *WfXML) Allows(observer *url.URL) bool {
	path := segments(observer)
	return slices.ContainsFunc(w.observers, func(allowed *url.URL) bool {
		prefix := segments(allowed)
		return SameOrigin(allowed, observer) && len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
	})
}

func (r *parser) wfxml(at yamlfile.Place, y wfxmlYAML) *WfXML {
	w := &WfXML{Field: cmp.Or(strings.TrimSpace(y.Field), "state"), Path: "/wfxml"}
	r.errs = append(r.errs, at.CheckInvisibles())
	var err error
	w.Type, err = plan.ParseName(y.Type)
	if y.Type == "" {
		err = errors.New("name the type of the objects that Wf-XML works on")
	}
	r.check(at.Key("type"), err)
	// A list that was commented out must not let everyone in.
	if at.Key("users").Exists() && len(y.Users) == 0 {
		r.check(at.Key("users"), errors.New("users is empty: name one, or remove the line"))
	}
	w.Users = r.secrets(at.Key("users"), y.Users)
	for name, password := range w.Users {
		unusable := strings.Contains(name, ":") || strings.ContainsFunc(name+password, unicode.IsControl)
		if name == "" || password == "" || unusable {
			r.check(at.Key("users").Key(name), errors.New("a user needs a name without a colon, and a password on one line"))
		}
		if IsPasswordHash(password) && !wholeHash.MatchString(password) {
			r.check(at.Key("users").Key(name), errors.New(`this hash is damaged: make one with "partner hash-password"`))
		}
	}
	if len(y.Observers) == 0 {
		r.check(at.Key("observers"), errors.New("list the addresses that may be notified: every transaction needs an observer"))
	}
	for i, written := range y.Observers {
		w.observers = append(w.observers, r.address(at.Key("observers").Index(i), written))
	}
	if at.Key("path").Exists() {
		w.Path = strings.TrimSpace(y.Path)
		r.check(at.Key("path"), checkEndpointPath(w.Path))
	}
	if at.Key("url").Exists() {
		w.URL = r.address(at.Key("url"), y.URL)
	}
	if len(y.Actions) == 0 {
		r.check(at.Key("actions"), errors.New("name at least one action"))
	}
	w.Actions = parseSection(r, at.Key("actions"), y.Actions, plan.ParseName, r.action)
	if _, all := w.Actions[wildcard]; all {
		r.check(at.Key("actions").Key(wildcard), errors.New("name each action"))
	}
	return w
}

var (
	// endpointPath matches paths that no client or router would rewrite.
	endpointPath = regexp.MustCompile(`^/([\w~-][\w.~-]*(/|$))*$`)
	// takenPaths are the first segments of the API's, the console's and the probes' routes.
	takenPaths = []string{"v1", "openapi.json", "static", "login", "logout", "healthz", "readyz"}
)

func checkEndpointPath(path string) error {
	if !endpointPath.MatchString(path) {
		return errors.New("write a path such as /b2b/wfxml, of letters, digits and - _ . ~")
	}
	if first, _, _ := strings.Cut(path[1:], "/"); slices.Contains(takenPaths, first) {
		return fmt.Errorf("/%s is served already: choose another path", first)
	}
	return nil
}

func (r *parser) address(at yamlfile.Place, written string) *url.URL {
	u, err := ParseAddress(strings.TrimSpace(written))
	if err == nil && strings.ContainsAny(written, "?*") {
		err = errors.New("write a scheme, a host and a path, without a query or a wildcard")
	}
	r.check(at, err)
	return u
}

func (r *parser) action(at yamlfile.Place, a Action) Action {
	runs := at.Key("process").Exists()
	if runs {
		var err error
		a.Process, err = plan.ParseName(a.Process)
		r.check(at.Key("process"), err)
	}
	switch {
	case a.Success == "":
		r.check(at, errors.New("an action needs success: the state that its target gets"))
	case runs && a.Failure == "":
		r.check(at, errors.New("an action with a process needs failure: the state that its target gets if the process fails"))
	case !runs && a.Failure != "":
		r.check(at.Key("failure"), errors.New("an action without a process cannot fail: name its process, or remove the line"))
	}
	return a
}

package policy

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/yamlfile"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/patterns"
	"github.com/synservice/synservice/internal/workflow/plan"
)

// Engine is the part of the configuration that concerns the process engine.
type Engine struct {
	Definitions []*plan.Definition
	Handlers    map[string]Handler
	Timeouts    []engine.TimeoutRule
	Gateways    map[agreement.Party]patterns.Gateway
}

// SetCommand makes a shell command the handler with the given name.
func (e *Engine) SetCommand(name, command string) {
	if e.Handlers == nil {
		e.Handlers = map[string]Handler{}
	}
	e.Handlers[name] = Handler{Handling: Handling{Command: command}}
}

// A Handler is a command or a URL that a process's tasks can call.
type Handler struct {
	Handling
	Slots int // how many calls may run at once; zero for the default
}

type engineYAML struct {
	Processes []string               `yaml:"processes"`
	Handlers  map[string]handlerYAML `yaml:"handlers"`
	Timeouts  []timeoutYAML          `yaml:"timeouts"`
	Gateways  map[string]gatewayYAML `yaml:"gateways"`
}

type handlerYAML struct {
	Command string                `yaml:"command"`
	URL     secretYAML            `yaml:"url"`
	Headers map[string]secretYAML `yaml:"headers"`
	Slots   int                   `yaml:"slots"`
}

type timeoutYAML struct {
	If string `yaml:"if"`
	Do string `yaml:"do"`
}

type gatewayYAML struct {
	Accept   []string `yaml:"accept"`
	Hand     []string `yaml:"hand"`
	Patterns bool     `yaml:"patterns"`
	Timeout  string   `yaml:"timeout"`
}

func (r *parser) engine(root yamlfile.Place, y engineYAML) (e Engine) {
	names := map[string]bool{}
	for i, name := range y.Processes {
		d, err := plan.LoadFile(os.Open, r.path(name))
		if err == nil {
			err = d.CheckPIPs(r.catalogue)
			if names[d.Name] {
				err = fmt.Errorf("process %s is listed twice", d.Name)
			}
			e.Definitions, names[d.Name] = append(e.Definitions, d), true
		}
		r.check(root.Key("processes").Index(i), err)
	}
	e.Handlers = parseSection(r, root.Key("handlers"), y.Handlers, calls.ParseName, r.handler)
	for i, written := range y.Timeouts {
		rule := engine.TimeoutRule{If: written.If, Do: strings.ToLower(strings.TrimSpace(written.Do))}
		r.check(root.Key("timeouts").Index(i), rule.Check())
		e.Timeouts = append(e.Timeouts, rule)
	}
	e.Gateways = parseSection(r, root.Key("gateways"), y.Gateways, agreement.ParseParty, r.gateway)
	if _, anyone := e.Gateways[wildcard]; anyone {
		r.check(root.Key("gateways").Key(wildcard), errors.New("name each gateway: nobody is let in by default"))
	}
	return e
}

func (r *parser) handler(at yamlfile.Place, y handlerYAML) Handler {
	if !at.Key("command").Exists() && !at.Key("url").Exists() {
		r.check(at, errors.New("a handler needs a command or a url"))
	}
	if at.Key("slots").Exists() && (y.Slots < 1 || y.Slots > calls.MaxSlots) {
		r.check(at.Key("slots"), fmt.Errorf("slots must be from 1 to %d", calls.MaxSlots))
	}
	return Handler{r.handling(at, handlingYAML{Command: y.Command, URL: y.URL, Headers: y.Headers}), y.Slots}
}

func (r *parser) gateway(at yamlfile.Place, y gatewayYAML) patterns.Gateway {
	timeout := r.duration(at.Key("timeout"), y.Timeout)
	g, err := patterns.Gateway{Accept: y.Accept, Hand: y.Hand, Patterns: y.Patterns, Timeout: timeout}.Canonical()
	r.check(at, err)
	return g
}

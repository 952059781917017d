package pip

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// defaultTimeToValidate gives a clerk a working day.
const defaultTimeToValidate = 24 * time.Hour

// A definition is a PIP as YAML has it.
type definition struct {
	Code           string        `yaml:"code"`
	Name           string        `yaml:"name"`
	Initiator      string        `yaml:"initiator"`
	Responder      string        `yaml:"responder"`
	TimeToAck      time.Duration `yaml:"time-to-ack"`
	TimeToPerform  time.Duration `yaml:"time-to-perform"`
	TimeToValidate time.Duration `yaml:"time-to-validate"`
	Retries        int           `yaml:"retries"`
	Request        *action       `yaml:"request"`
	Response       *action       `yaml:"response"`
}

// An action says which documents one direction accepts, with a field for each family.
type action struct {
	UBL  map[string][]string `yaml:"ubl"` // the required children of each root
	JSON *jsonShape          `yaml:"json"`
}

type jsonShape struct {
	Required []string `yaml:"required"` // members of the outermost object
}

// accepted describes the action's documents to a person.
func (a *action) accepted() []string {
	var names []string
	for _, root := range slices.Sorted(maps.Keys(a.UBL)) {
		names = append(names, "a UBL "+root)
	}
	if a.JSON != nil {
		names = append(names, "a JSON object")
	}
	return names
}

func parseCatalogue(text string) (*Catalogue, error) {
	var file struct {
		PIPs []definition `yaml:"pips"`
	}
	dec := yaml.NewDecoder(strings.NewReader(text))
	dec.KnownFields(true)
	if err := dec.Decode(&file); err != nil {
		return nil, err
	}
	c := new(Catalogue)
	for _, def := range file.PIPs {
		p, err := def.pip()
		if err != nil {
			return nil, fmt.Errorf("PIP %s: %w", def.Code, err)
		}
		if _, err := c.Lookup(p.Code); err == nil {
			return nil, fmt.Errorf("PIP %s is defined twice: remove one definition", p.Code)
		}
		c.pips = append(c.pips, p)
	}
	return c, nil
}

func (d definition) pip() (*PIP, error) {
	code, err := ParseCode(d.Code)
	switch {
	case err != nil:
		return nil, err
	case d.Name == "" || d.Initiator == "" || d.Responder == "":
		return nil, errors.New("give it a name, an initiator and a responder")
	case d.TimeToAck <= 0:
		return nil, errors.New("give it a positive time-to-ack, such as 2h")
	case d.TimeToPerform < 0 || d.TimeToValidate < 0 || d.Retries < 0:
		return nil, errors.New("a limit is negative: use a positive one, or leave it out")
	case (d.Response != nil) != (d.TimeToPerform > 0):
		return nil, errors.New("give it both a response and a time-to-perform, or neither")
	case d.Request == nil || d.Request.accepted() == nil:
		return nil, errors.New("its request accepts no document: add ubl or json")
	case d.Response != nil && d.Response.accepted() == nil:
		return nil, errors.New("its response accepts no document: add ubl or json")
	}
	return &PIP{
		Code: code, Name: d.Name, Initiator: d.Initiator, Responder: d.Responder,
		Limits: Limits{
			TimeToAck:      d.TimeToAck,
			TimeToPerform:  d.TimeToPerform,
			TimeToValidate: cmp.Or(d.TimeToValidate, defaultTimeToValidate),
			Retries:        d.Retries,
		},
		request: d.Request, response: d.Response,
	}, nil
}

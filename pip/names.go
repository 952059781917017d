package pip

import (
	"cmp"
	"regexp"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// Names are what RosettaNet's transport, RNIF, calls a PIP and its parts. They vary with the PIP's version, and gateways
// compare them exactly.
type Names struct {
	Version          string `yaml:"version"`
	Activity         string `yaml:"activity"`
	InitiatorRole    string `yaml:"initiator-role"`
	InitiatorService string `yaml:"initiator-service"`
	ResponderRole    string `yaml:"responder-role"`
	ResponderService string `yaml:"responder-service"`
	RequestAction    string `yaml:"request-action"`
	ResponseAction   string `yaml:"response-action"`
	// These describe a document that is not RosettaNet's own, such as UBL. They are empty unless they are set.
	Standard        string `yaml:"standard"`
	StandardVersion string `yaml:"standard-version"`
	Binding         string `yaml:"binding"`
}

func (n Names) or(o Names) Names {
	return Names{
		cmp.Or(n.Version, o.Version), cmp.Or(n.Activity, o.Activity),
		cmp.Or(n.InitiatorRole, o.InitiatorRole), cmp.Or(n.InitiatorService, o.InitiatorService),
		cmp.Or(n.ResponderRole, o.ResponderRole), cmp.Or(n.ResponderService, o.ResponderService),
		cmp.Or(n.RequestAction, o.RequestAction), cmp.Or(n.ResponseAction, o.ResponseAction),
		cmp.Or(n.Standard, o.Standard), cmp.Or(n.StandardVersion, o.StandardVersion), cmp.Or(n.Binding, o.Binding),
	}
}

// Names completes the names that have been agreed with a counterpart: from the key "rnif" of the definition, and then from
// the PIP's name, its roles and its RosettaNet documents.
func (p *PIP) Names(agreed Names) Names {
	title := cases.Title(language.English, cases.NoLower)
	n := agreed.or(p.names).or(Names{
		Version: "V02.00", Activity: p.Name, InitiatorRole: title.String(p.Initiator), ResponderRole: title.String(p.Responder),
		RequestAction: p.request.rnifName(p.Name), ResponseAction: p.response.rnifName(p.Name + " Response"),
	})
	return n.or(Names{InitiatorService: n.InitiatorRole + " Service", ResponderService: n.ResponderRole + " Service"})
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

// rnifName spells out the root element, so that PurchaseOrderRequest gives "Purchase Order Request Action".
func (a *action) rnifName(fallback string) string {
	if a == nil {
		return ""
	}
	for _, root := range a.roots {
		if root.family == familyRosettaNet {
			return strings.ReplaceAll(wordStart.ReplaceAllString(root.name, "$1 $2"), " And ", " and ") + " Action"
		}
	}
	return fallback + " Action"
}

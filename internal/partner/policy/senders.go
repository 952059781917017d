package policy

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/text"
)

// LogSenders logs who may send which PIPs, so that a configuration that admits everyone comes as no surprise.
func (p *Policy) LogSenders(log *slog.Logger) {
	const anyone, remedy = "anyone may send any PIP", "list who may send under counterparts, in the file that --config names"
	switch {
	case p.file == "":
		log.Info(anyone+", since there is no configuration file", "hint", remedy)
	case p.counterparts == nil:
		log.Warn(anyone+", since the configuration file has no key counterparts", "file", p.file, "hint", remedy)
	case len(p.counterparts) == 0:
		log.Warn("nobody may send, since the list of counterparts is empty", "file", p.file, "hint", remedy)
	default:
		log.Info("who may send", "senders", p.senders(), "file", p.file)
	}
}

// senders returns a text such as "acme: 3A4, 3A9; anyone else: 3A2".
func (p *Policy) senders() string {
	var all []string
	for _, party := range slices.Sorted(maps.Keys(p.counterparts)) {
		if party != wildcard {
			all = append(all, string(party)+": "+p.counterparts[party].accepted())
		}
	}
	rest := "nothing"
	if c, listed := p.counterparts[wildcard]; listed {
		rest = c.accepted()
	}
	if all == nil {
		return "anyone: " + rest
	}
	return strings.Join(append(all, "anyone else: "+rest), "; ")
}

func (c counterpart) accepted() string {
	if _, all := c.receive[wildcard]; all {
		return "any PIP"
	}
	return cmp.Or(text.Join(slices.Sorted(maps.Keys(c.receive)), ", "), "only 0A1")
}

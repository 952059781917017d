package policy

import (
	"log/slog"
	"maps"
	"regexp"
	"slices"
)

var (
	hashStart = regexp.MustCompile(`^\$2[aby]\$\d\d\$`)
	wholeHash = regexp.MustCompile(`^\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}$`)
)

// IsPasswordHash reports whether a Wf-XML user's entry is a bcrypt hash. Release 0.1.0 had only plain passwords.
func IsPasswordHash(entry string) bool { return hashStart.MatchString(entry) }

// LogPlainPasswords warns of each Wf-XML user whose password is not a hash.
func (p *Policy) LogPlainPasswords(log *slog.Logger) {
	if p.WfXML == nil {
		return
	}
	for _, user := range slices.Sorted(maps.Keys(p.WfXML.Users)) {
		if !IsPasswordHash(p.WfXML.Users[user]) {
			log.Warn("a Wf-XML password is stored as plain text", "user", user, "file", p.file,
				"hint", `replace it with the output of "partner hash-password"`)
		}
	}
}

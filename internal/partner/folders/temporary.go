package folders

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// unfinishedWord is what programs add to the name of a file that they are still writing, or of a lock or a backup.
	unfinishedWord = `(te?mp\d*|part|partial|filepart|in[-_]?progress|incomplete|unfinished|writing|_?copying_?|` +
		`transferring|upload(ing)?|(cr|op)?download(ing)?|crswap|sw[opx]|lock|lck|bak|\$\$\$)`
	// documentExt is an extension that a program may extend with a suffix of its own.
	documentExt = `\.(xml|json|pdf|edi)`
)

var (
	temporaryName = regexp.MustCompile(strings.Join([]string{
		`^\.|^~\$|~$|^#.*#$`,             // hidden files, and those of editors
		`(?i:\.` + unfinishedWord + `$)`, // x.inprogress
		`(?i:\.tmp\d*[-_.])`,             // x.tmp-123, x.tmp.json
		`(?i:` + documentExt + `[-_.]` + unfinishedWord + `[-_.]?\d*$)`, // X.XML.PART1
		// These two count only in lower case, since INV.PART.1 and HR.TEMP.xml are more likely ids.
		`\.` + unfinishedWord + `[-_.]\d+$`,       // x.part.001
		`\.` + unfinishedWord + documentExt + `$`, // x.partial.xml
	}, "|"))

	// suffixedName has a word or random letters after a document's extension, as x.xml.Ab3dE9 has.
	suffixedName = regexp.MustCompile(`(?i)` + documentExt + `([.:].*[a-z]|[_-][a-z]+\d*$)`)
	// finishedName ends as a document, an archive or a signed file does, such as x.xml.p7m.
	finishedName = regexp.MustCompile(`(?i)\.(xml|json|pdf|edi|x12|txt|csv|bin|zip|gz|p7m|p7s|pgp|gpg|asc)$`)
	// numberedName is an id that only happens to contain an extension's letters, such as ACME.EDI.INV-8.
	numberedName = regexp.MustCompile(`\.(XML|JSON|PDF|EDI)[-_.][-_.A-Z]*\d[-_.A-Z\d]*(\.[a-z][a-z\d]*)?$`)
)

// ignored reports whether a name is that of an unfinished file, or of one that an editor or a file manager has left.
func ignored(file string) bool {
	suffixed := suffixedName.MatchString(file) && !finishedName.MatchString(file) && !numberedName.MatchString(file)
	return suffixed || temporaryName.MatchString(file) || housekeeping(file)
}

// housekeeping reports whether a file belongs to the operating system or to git. It is ignored without a warning.
func housekeeping(file string) bool {
	file = strings.ToLower(file)
	// Windows records where a download came from in a stream, which becomes a file of its own on Linux.
	return strings.HasSuffix(file, "zone.identifier") ||
		slices.Contains([]string{"thumbs.db", "desktop.ini", ".ds_store", ".gitkeep", ".keep"}, file)
}

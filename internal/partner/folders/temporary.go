package folders

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// Programs give these endings to files that they have not finished, and to their locks and spare copies.
	unfinished = regexp.MustCompile(`(~|\.(te?mp\d*|part\d*|partial|filepart|in[-_]?progress|incomplete|unfinished|writing|_?copying_?|` +
		`transferring|upload(ing)?|(cr|op)?download(ing)?|crswap|sw[opx]|lock|lck|bak|\$\$\$))$`)
	// Others add a word of their own, or random letters, to the document's whole name.
	extended = regexp.MustCompile(`\.(xml|json|pdf|edi)(\..*[a-z]|[_-][a-z]+\d*$)`)
	// These endings make a finished document, whatever stands before them.
	finished = regexp.MustCompile(`\.(xml|json|pdf|edi|x12|txt|csv|bin|zip|gz|p7m|p7s|pgp|gpg|asc)$`)
)

// ignored names are those of unfinished files, and of what editors and file managers leave behind.
func ignored(file string) bool {
	file = strings.ToLower(file)
	return strings.HasPrefix(file, ".") || strings.HasPrefix(file, "~$") || housekeeping(file) ||
		strings.HasPrefix(file, "#") && strings.HasSuffix(file, "#") ||
		unfinished.MatchString(file) || extended.MatchString(file) && !finished.MatchString(file)
}

// housekeeping files are nobody's documents, so nobody needs to hear that they are left alone.
func housekeeping(file string) bool {
	return slices.Contains([]string{"thumbs.db", "desktop.ini", ".ds_store", ".gitkeep", ".keep"}, strings.ToLower(file))
}

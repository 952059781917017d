package yamlfile

import (
	"errors"
	"fmt"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A CharacterError reports a lookalike: a character that resembles an ASCII one, or is invisible. These come with text
// that is pasted from a web page or a word processor.
type CharacterError struct {
	line      int
	character rune
}

func (e *CharacterError) Error() string {
	_, remedy := lookalike(e.character)
	return fmt.Sprintf("line %d: %s (it is %U)", e.line, remedy, e.character)
}

// lookalike returns the ASCII character that r resembles, or -1 if r is invisible. The remedy is "" if r is no lookalike.
func lookalike(r rune) (plain rune, remedy string) {
	switch {
	case r >= ' ' && r <= '~', r == '\t', r == '\n', r == '\r':
		return r, ""
	case unicode.IsSpace(r):
		return ' ', "replace the no-break or invisible space with a plain one"
	case unicode.In(r, unicode.Cf, unicode.Cc):
		return -1, "remove the invisible character"
	case strings.ContainsRune("“”„", r):
		return '"', `replace the curly quotes with " or '`
	case strings.ContainsRune("‘’‚", r):
		return '\'', `replace the curly quotes with " or '`
	case strings.ContainsRune("‐‑‒–—−•", r):
		return '-', "replace the typographic dash or bullet with a plain -"
	case strings.ContainsRune("：，－［］｛｝", r):
		plain = r - ('：' - ':')
		return plain, fmt.Sprintf("replace the full-width %c with a plain %c", r, plain)
	}
	return r, ""
}

// LookalikeHint says what to do about the first lookalike in s, or returns "" if s has none.
func LookalikeHint(s string) string {
	for _, r := range s {
		if _, remedy := lookalike(r); remedy != "" {
			return remedy
		}
	}
	return ""
}

var (
	lineBreak   = regexp.MustCompile(`\r\n?|\n`)
	leadingLine = regexp.MustCompile(`^line (\d+):`)
)

func lineOf(err error) (line int) {
	if m := leadingLine.FindStringSubmatch(err.Error()); m != nil {
		line, _ = strconv.Atoi(m[1])
	}
	return line
}

// findLookalike returns a CharacterError in place of err, the error of read(source), if a lookalike has caused it. A
// lookalike may be harmless text, so it counts as the cause only if read gets further once it is replaced.
func findLookalike(err error, source string, read func(string) error) error {
	// Replacing harmless quotes or dashes can cause a new error, so the first trials leave those as they are.
	for _, kept := range []string{"“”„‘’‚‐‑‒–—−•：，－［］｛｝", "“”„‘’‚", ""} {
		replace := func(r rune) rune {
			if plain, _ := lookalike(r); !strings.ContainsRune(kept, r) {
				return plain
			}
			return r
		}
		var offsets []int
		for offset, r := range source {
			if replace(r) != r {
				offsets = append(offsets, offset)
			}
		}
		failsIfReplacedFrom := func(i int) bool {
			got := read(source[:offsets[i]] + strings.Map(replace, source[offsets[i]:]))
			return got != nil && lineOf(got) <= lineOf(err)
		}
		if len(offsets) == 0 || failsIfReplacedFrom(0) {
			continue
		}
		cause := offsets[sort.Search(len(offsets), failsIfReplacedFrom)-1]
		r, _ := utf8.DecodeRuneInString(source[cause:])
		return &CharacterError{1 + len(lineBreak.FindAllStringIndex(source[:cause], -1)), r}
	}
	return err
}

const invisible = `[^\P{Z} ]|\p{Cf}`

// misread matches unquoted text with a lookalike where YAML's syntax was meant: at either end, after a colon, before a
// comment, or as the quotes around it. The one group that matches is that character.
var misread = regexp.MustCompile(`^(` + invisible + `)|(` + invisible + `)(?:$| *#)|` +
	`:(` + invisible + `)|^([“”„‘’])[^“”„]*[“”‘’]$`)

// CheckLookalikes refuses unquoted text, at this place or below it, that YAML reads differently from how it looks.
// Decode does not check this, so that files which were stored earlier stay readable.
func (p Place) CheckLookalikes() error {
	return p.refuseCharacters(func(scalar *yaml.Node) string {
		m := misread.FindStringSubmatch(scalar.Value)
		if scalar.Style != 0 || m == nil {
			return ""
		}
		return strings.Join(m[1:], "")
	})
}

var anyInvisible = regexp.MustCompile(invisible)

// CheckInvisibles refuses a no-break space or an invisible character anywhere in the text at this place or below it, even
// in quotes. It is for values that a program compares exactly, such as URLs and passwords.
func (p Place) CheckInvisibles() error {
	return p.refuseCharacters(func(scalar *yaml.Node) string { return anyInvisible.FindString(scalar.Value) })
}

// refuseCharacters returns an error for each scalar at or below p for which find returns a character.
func (p Place) refuseCharacters(find func(scalar *yaml.Node) string) error {
	if p.node == nil {
		return nil
	}
	var errs []error
	if p.node.Kind == yaml.ScalarNode {
		if r, size := utf8.DecodeRuneInString(find(p.node)); size > 0 {
			errs = append(errs, &CharacterError{p.node.Line, r})
		}
	}
	for _, part := range p.node.Content {
		errs = append(errs, Place{node: part}.refuseCharacters(find))
	}
	return errors.Join(errs...)
}

// CheckLookalikes is [Place.CheckLookalikes] for a whole file.
func CheckLookalikes(data []byte) error {
	_, root, err := Decode[yaml.Node](data)
	if err != nil {
		return err
	}
	return root.CheckLookalikes()
}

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

// This file finds the characters that come with text pasted from a web page or a word processor.

// A CharacterError blames a character that looks like a plain one, or cannot be seen.
type CharacterError struct {
	line      int
	character rune
}

func (e *CharacterError) Error() string {
	_, remedy := lookalike(e.character)
	return fmt.Sprintf("line %d: %s (it is %U)", e.line, remedy, e.character)
}

// lookalike returns what r stands for, or -1 for nothing. The remedy is "" for an ordinary character.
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

// Remedy says what to do about the first lookalike in s, or gives "" if s has none.
func Remedy(s string) string {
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

// blame replaces err, which read gave for source, if a lookalike causes it. Such a character may also be
// harmless text, so the proof is that read gets further with the plain one.
func blame(err error, source string, read func(string) error) error {
	// Plain quotes in place of harmless curly ones can make a new mistake, so the first trial leaves those alone.
	for _, spared := range []string{"“”„‘’‚‐‑‒–—−•：，－［］｛｝", "“”„‘’‚", ""} {
		mend := func(r rune) rune {
			if plain, _ := lookalike(r); !strings.ContainsRune(spared, r) {
				return plain
			}
			return r
		}
		var suspects []int
		for offset, r := range source {
			if mend(r) != r {
				suspects = append(suspects, offset)
			}
		}
		failsIfMendedFrom := func(i int) bool {
			got := read(source[:suspects[i]] + strings.Map(mend, source[suspects[i]:]))
			return got != nil && lineOf(got) <= lineOf(err)
		}
		if len(suspects) == 0 || failsIfMendedFrom(0) {
			continue
		}
		culprit := suspects[sort.Search(len(suspects), failsIfMendedFrom)-1]
		r, _ := utf8.DecodeRuneInString(source[culprit:])
		return &CharacterError{1 + len(lineBreak.FindAllStringIndex(source[:culprit], -1)), r}
	}
	return err
}

const invisible = `[^\P{Z} ]|\p{Cf}`

// misread matches unquoted text in which a lookalike stands where YAML's syntax was meant: at an end, after
// a colon, before a comment, or as the quotes around it. Its first group that matches is that character.
var misread = regexp.MustCompile(`^(` + invisible + `)|(` + invisible + `)(?:$| *#)|:(` + invisible + `)|^([“”„‘’])[^“”„]*[“”‘’]$`)

// Lookalikes refuses unquoted text, at this place or below it, that YAML reads otherwise than it looks.
// Decode does not, so that what was stored earlier stays readable.
func (p Place) Lookalikes() error {
	return p.refuseCharacters(func(scalar *yaml.Node) string {
		m := misread.FindStringSubmatch(scalar.Value)
		if scalar.Style != 0 || m == nil {
			return ""
		}
		return strings.Join(m[1:], "")
	})
}

var anyInvisible = regexp.MustCompile(invisible)

// Invisibles refuses a no-break space or an invisible character anywhere in the text at this place or below it, even
// in quotes. It is for values that a program compares exactly, such as URLs and passwords.
func (p Place) Invisibles() error {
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

// Lookalikes is [Place.Lookalikes] for a whole file.
func Lookalikes(data []byte) error {
	_, root, err := Decode[yaml.Node](data)
	if err != nil {
		return err
	}
	return root.Lookalikes()
}

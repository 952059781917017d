package yamlfile_test

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/synservice/synservice/internal/base/yamlfile"
)

type file struct {
	Name  string `yaml:"name"`
	Items []struct {
		Count int      `yaml:"count"`
		Tags  []string `yaml:"tags"`
	} `yaml:"items"`
}

const clean = "name: Müller\nitems:\n  - count: 1\n  - tags: [a]\n    count: 2\n"

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, saved := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16, clean + "---\n"} {
		got, root, err := yamlfile.Decode[file]([]byte(saved))
		if err != nil || got.Name != "Müller" || len(got.Items) != 2 {
			t.Fatalf("%q gave %+v, %v", saved, got, err)
		}
		if err := root.Key("items").Index(1).Key("count").Errorf("too many"); err.Error() != "line 5: too many" {
			t.Errorf("%q: %v", saved, err)
		}
	}
}

func TestErrorsNameTheirLine(t *testing.T) {
	for source, want := range map[string]string{
		"name: a\nitems:\n  - cuont: 1":                                `line 3: unknown key "cuont": use count, tags`,
		"name: a\nitems:\n  - tags: a":                                 "line 3: a list, such as [a, b], is expected here",
		"name: a\nitems:\n  - count: x":                                "line 3: a whole number is expected here",
		"name: a\nname: b":                                             `line 2: mapping key "name" already defined at line 1`,
		"name: a\nitems:\n\t- count: 1":                                "line 3: found character that cannot start any token: indent with spaces",
		"name: a\nitems:\n  - count: 1\n  - count: 2\n tags: [a]\n#\n": "line 5: did not find expected key: check the indentation",
		"items:\n  - count: 1\n  - count: 2\n  tags: [a]":              "line 4: did not find expected '-' indicator: check the indentation",
		"name: a: b":                     "line 1: mapping values are not allowed",
		"name: a\n---\nname: b":          "line 2: a second document",
		"items: []\nname: M\xfcller":     "line 2: the file is neither UTF-8",
		"name: a\nitems:\n  - tags: [*]": "line 3: did not find expected alphabetic or numeric character: put a *",
	} {
		if _, _, err := yamlfile.Decode[file]([]byte(source)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", source, err, want)
		}
	}
}

func TestALookalikeIsNamedAsTheCause(t *testing.T) {
	const space, nothing = "replace the no-break or invisible space", "remove the invisible character"
	for source, want := range map[string]string{
		"name:\u00a0a\nitems: []":                                         "line 1: " + space,
		"name: a\nitems:\n  - count: 1\n\u00a0   tags: [a]":               "line 4: " + space,
		"name: a\nitems:\n\u00a0\u00a0- count: 1\n\u00a0\u00a0- count: 2": "line 3: " + space,
		"name: a\nitems:\n  -\u00a0count: 1":                              "line 3: " + space,
		"name: a\u00a0b\nitems:\n  - count: 1\u202f":                      "line 3: " + space,
		"name: “a” b\nitems:\n\u3000\u3000- count: 1":                     "line 3: " + space,
		"items: []\nname: a\u00a0":                                        "line 2: " + space,
		"items: []\nname: a\u00a0# the name":                              "line 2: " + space,
		"items: []\nna\u00adme: a":                                        "line 2: " + nothing + " (it is U+00AD)",
		"items: []\nname: a\u200b":                                        "line 2: " + nothing,
		"items: []\nname: a\n\x1a":                                        "line 3: " + nothing,
		"items: []\rname: a\x01":                                          "line 2: " + nothing,
		"items: []\nname: a\x00":                                          "line 2: there is an invisible NUL",
		"items: []\nname: “a”":                                            "line 2: replace the curly quotes",
		"items: []\nname: “a: b”":                                         "line 2: replace the curly quotes",
		"name: a\nitems:\n  – count: 1":                                   "line 3: replace the typographic dash",
		"items: []\nname： a":                                              "line 2: replace the full-width ：",

		"name: a\u00a0b – “c”\nitems:\n  - cuont: 1":              `line 3: unknown key "cuont"`,
		"name: a\u00a0b\nitems:\n  - count: 1\n tags: [a\u00a0b]": "line 4: did not find expected key: check the indentation",
		"\xff\xfea\x00:\x00 \x00\x00\xd8\n\x00":                   "line 1: the file starts as UTF-16",
	} {
		_, root, err := yamlfile.Decode[file]([]byte(source))
		if err == nil {
			err = root.CheckLookalikes()
		}
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", source, err, want)
		}
	}
}

func TestAHarmlessLookalikeIsAccepted(t *testing.T) {
	for _, name := range []string{"Müller’s 10\u00a0kg – “net” weight", "\"\u00a0a\u200b\"", "|\n  \u00a0a:\u00a0b", "a # \u00a0"} {
		_, root, err := yamlfile.Decode[file]([]byte("name: " + name))
		if err != nil || root.CheckLookalikes() != nil {
			t.Errorf("%q gave %v, %v", name, err, root.CheckLookalikes())
		}
	}
}

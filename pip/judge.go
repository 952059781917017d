package pip

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/base/schematron"
)

// schematronPrefix starts the name of a rule set that is a file.
const schematronPrefix = "schematron:"

// Schematron returns the rule set in a file: a Schematron that is compiled to XSLT, as the standards publish theirs. It
// applies to XML. Its fatal assertions are findings, and the others are warnings.
//
// It needs Java and Saxon-HE, which start with the first document and then stay. If they are missing or crash, validation
// gives a plain error.
func Schematron(file string) (RuleSet, error) {
	path := resolve("", file)
	if _, err := schematron.Load(path); err != nil {
		return "", err
	}
	return RuleSet(schematronPrefix + path), nil
}

// File is the path of a [Schematron], and "" for any other set.
func (s RuleSet) File() string {
	if path, ok := strings.CutPrefix(string(s), schematronPrefix); ok {
		return path
	}
	return ""
}

// Remarks are what content validation has to say of a document besides findings.
type Remarks struct {
	// Skipped names the rule sets that have judged nothing. A Schematron goes by its file's name. Several count as one
	// set, since each may be for another type of document.
	Skipped []string
	// Warnings are the failed assertions of a Schematron that are not fatal. There are at most 20.
	Warnings []Finding
}

// Validate performs content validation with the given rule sets. It returns nil or an [*InvalidError], except that an
// unknown set or a missing tool gives a plain error, which says nothing about the document.
func (d *Document) Validate(sets ...RuleSet) error {
	_, err := d.Judge(context.Background(), nil, sets...)
	return err
}

// Judge is [Document.Validate] and, unless request is nil, [Document.Answers]. It also returns the remarks.
func (d *Document) Judge(ctx context.Context, request *Document, sets ...RuleSet) (Remarks, error) {
	if err := checkSets(sets...); err != nil || len(sets) == 0 && request == nil {
		return Remarks{}, err
	}
	var r report
	if d.content != nil {
		r.text = d.content.text()
	}
	remarks, err := d.judge(ctx, &r, request, sets)
	return remarks, cmp.Or(err, r.err())
}

func (d *Document) judge(ctx context.Context, r *report, request *Document, sets []RuleSet) (remarks Remarks, err error) {
	judged := []RuleSet{Strict}
	if d.content != nil && len(sets) > 0 {
		judged = append(judged, d.content.validate(r, sets)...)
	}
	if d.awaitsResponse || request != nil && d.content != nil && d.answers(r, request) {
		judged = append(judged, Answers)
	}
	var files []string
	for _, set := range sets {
		if set.File() != "" {
			files = append(files, set.File())
		} else if !slices.Contains(judged, set) {
			judged, remarks.Skipped = append(judged, set), append(remarks.Skipped, string(set))
		}
	}
	if err := d.applySchematrons(ctx, r, files, &remarks); err != nil {
		return remarks, err
	}
	if len(remarks.Skipped) > 0 && slices.Contains(sets, Strict) {
		r.addAt(string(Strict), "", "a document that each rule set can judge", "nothing in it for "+oneOf(remarks.Skipped))
	}
	return remarks, nil
}

func (d *Document) applySchematrons(ctx context.Context, r *report, files []string, remarks *Remarks) error {
	source, isXML := d.source.(*xmlSource)
	var names []string
	var warnings report
	judged := false
	for i, file := range files {
		names = append(names, filepath.Base(file))
		if !isXML || slices.Index(files, file) < i {
			continue
		}
		rules, err := schematron.Load(file)
		if err != nil {
			return err
		}
		found, err := rules.Apply(ctx, source.text)
		if err != nil {
			return err
		}
		judged = judged || found.Judged
		for _, a := range found.Failed {
			to := &warnings
			if a.Fatal {
				to = r
			}
			to.addAt(clip(a.ID), clip(a.Location), a.Text, "")
		}
	}
	if !judged {
		remarks.Skipped = append(remarks.Skipped, names...)
	}
	remarks.Warnings = warnings.invalid.Findings
	return nil
}

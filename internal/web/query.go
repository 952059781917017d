package web

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
)

// CheckQuery returns the first error in a raw query. Parsers drop what they cannot read, and that changes the request:
// a lost "after" repeats a feed, a lost filter admits others' results, and a lost "tx" makes a private write public.
// An empty value is most often a variable that was not set, so only the parameters in mayBeEmpty can have one.
func CheckQuery(raw string, known, mayBeEmpty []string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("%w: percent-encode each value, and join parameters with &", err)
	}
	for pair := range strings.FieldsFuncSeq(raw, func(r rune) bool { return r == '&' }) {
		name, _, hasValue := strings.Cut(pair, "=")
		switch value := query.Get(name); {
		case !slices.Contains(known, name):
			return fmt.Errorf("unknown parameter %.40q: the parameters are %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		case len(query[name]) > 1:
			return fmt.Errorf("%s is given more than once: give it once, and a list with commas", name)
		case !hasValue || strings.TrimSpace(value) == "" && !slices.Contains(mayBeEmpty, name):
			return fmt.Errorf("%s is empty: give it a value, or leave it out", name)
		case !utf8.ValidString(value):
			return fmt.Errorf("%s is not UTF-8: percent-encode the bytes of its UTF-8 form", name)
		}
	}
	return nil
}

// StrictQueries is middleware that applies [CheckQuery] with the parameters that each operation declares.
func StrictQueries(api huma.API, mayBeEmpty ...string) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		var known []string
		for _, p := range ctx.Operation().Parameters {
			if p.In == "query" {
				known = append(known, p.Name)
			}
		}
		if err := CheckQuery(ctx.URL().RawQuery, known, mayBeEmpty); err != nil {
			_ = huma.WriteErr(api, ctx, http.StatusUnprocessableEntity, err.Error()) // an error means that the caller has gone
			return
		}
		next(ctx)
	}
}

package wfxml

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/synservice/synservice/internal/partner/policy"
)

// A key is the URL that names the process definition, or, if it has a transaction and a target, one instance.
type key struct {
	endpoint            string
	transaction, target string
}

func (k key) String() string {
	if k.transaction == "" {
		return k.endpoint
	}
	// Not every decoder takes "+" for a space.
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	return k.endpoint + "?procid=" + escape(k.transaction) + "&target=" + escape(k.target)
}

// readKey checks that a request's key is the URL that it was posted to: directly, or through the configured proxy.
func readKey(written string, r *http.Request, config *policy.WfXML) (key, error) {
	u, err := policy.ParseAddress(written)
	if err != nil {
		return key{}, badKey.because("Key: %v", err)
	}
	endpoint, public := &url.URL{Scheme: "http", Host: r.Host, Path: config.Path}, config.URL
	if r.TLS != nil {
		endpoint.Scheme = "https"
	}
	isAt := func(at *url.URL) bool {
		return policy.SameOrigin(u, at) && strings.TrimPrefix(u.Path, "/") == strings.TrimPrefix(at.Path, "/")
	}
	if public != nil && (isAt(public) || !isAt(endpoint)) {
		endpoint = public
	}
	query, keyErr := url.ParseQuery(u.RawQuery)
	posted, postedErr := url.ParseQuery(r.URL.RawQuery)
	sameQuery := keyErr == nil && postedErr == nil && maps.EqualFunc(query, posted, slices.Equal)
	if !isAt(endpoint) || !sameQuery {
		want := strings.TrimSuffix(endpoint.String()+"?"+r.URL.RawQuery, "?")
		return key{}, badKey.because("Key must be the URL that the request is posted to, which is %s", want)
	}
	k := key{endpoint.String(), query.Get("procid"), query.Get("target")}
	onceEach := len(query) == 2 && len(query["procid"]) == 1 && len(query["target"]) == 1
	if len(query) > 0 && (!onceEach || k.transaction == "" || k.target == "") {
		return key{}, badKey.because("an instance's key has procid and target, once each, and the definition's has no query")
	}
	return k, nil
}

package pages

import (
	"cmp"
	"context"
	"errors"
	"mime"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/charset"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

const (
	// maxShownBytes bounds what a page reads from the hub. A larger document can only be downloaded.
	maxShownBytes = 8 << 20
	// maxShownText is about what a person still reads of a document's source.
	maxShownText = 16 << 10
	// readWait keeps a page quick while the hub is away.
	readWait = 5 * time.Second
)

// A shownDocument is a document as a page has it.
type shownDocument struct {
	pip.Overview
	Action pip.Direction
	Info   conversation.DocumentInfo
	// Source is the start of its text, if it has no lines to show. Problem says why something is missing.
	Source, Problem string
}

// A shownKey has the party, so that nobody sees a document by naming its digest.
type shownKey struct {
	party  agreement.Party
	digest string
	pip    pip.Code
	action pip.Direction
}

// maxShown is how many documents are cached, so that a live page need not read its own again at each update.
const maxShown = 16

func (p Party[I]) documents(ctx context.Context, c *conversation.Conversation) (all []shownDocument) {
	for action, info := range []conversation.DocumentInfo{pip.Request: c.Request, pip.Response: c.Response} {
		if info.Digest == "" {
			continue
		}
		key := shownKey{p.Name, info.Digest, c.PIP, pip.Direction(action)}
		d, cached := p.shown.Get(key)
		if !cached {
			d = shownDocument{Action: key.action, Info: info}
			describe := func(ctx context.Context) error { return p.describe(ctx, c, &d) }
			limited, cancel := context.WithTimeout(ctx, readWait)
			err := p.reader().Within(limited, int64(min(info.Size, maxShownBytes)), describe)
			cancel()
			if err != nil {
				d.Problem = "It cannot be read now: " + err.Error()
			} else {
				p.shown.Add(key, d)
			}
		}
		all = append(all, d)
	}
	return all
}

func (p Party[I]) describe(ctx context.Context, c *conversation.Conversation, d *shownDocument) error {
	definition, err := cmp.Or(p.Catalogue, pip.Builtin()).Lookup(c.PIP)
	if err != nil {
		return err
	}
	d.Kind = definition.Kind(d.Action)
	if d.Info.Size > maxShownBytes {
		d.Problem = "It is too large to show here."
		return nil
	}
	body, err := c.Document(ctx, d.Action)
	if err != nil {
		return err
	}
	document, err := definition.Check(ctx, d.Action, body)
	switch {
	case errors.As(err, new(*pip.InvalidError)):
		d.Problem = err.Error()
	case err != nil:
		return err
	default:
		d.Overview = document.Overview()
	}
	if len(d.Lines) == 0 {
		d.Source = sourceOf(body)
	}
	return nil
}

// sourceOf returns the start of a document's text, or "" if it is not text.
func sourceOf(body []byte) string {
	source, err := charset.Decode(body)
	if err != nil || !utf8.ValidString(source) || pip.Extension(body) == "pdf" {
		return ""
	}
	if value := jsontext.Value(source); len(source) < maxShownText && value.Indent(jsontext.WithIndent("  ")) == nil {
		source = string(value)
	}
	return strings.Clone(text.Sanitize(text.Clip(source, maxShownText)))
}

// download answers the request, unless it returns an error.
func (p Party[I]) download(w http.ResponseWriter, r *http.Request) error {
	c, err := p.conversation(r)
	if err != nil {
		return err
	}
	action := map[string]pip.Direction{"response": pip.Response}[r.URL.Query().Get("action")]
	body, extension, err := p.reader().Fetch(r.Context(), c, action)
	if err != nil {
		return err
	}
	defer body.Close()
	name := strings.NewReplacer("/", "_", `\`, "_").Replace(c.FirstID)
	if action == pip.Response {
		name += ".response"
	}
	setSecurityHeaders(w)
	w.Header().Set("Content-Disposition",
		mime.FormatMediaType("attachment", map[string]string{"filename": name + "." + extension}))
	body.ServeHTTP(w, r)
	return nil
}

// reader counts the party's share of memory, also where its pages only show.
func (p Party[I]) reader() *web.Clerk { return &web.Clerk{Party: p.Name} }

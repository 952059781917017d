package pages

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/exchange/documents"
	"github.com/synservice/synservice/internal/web"
	"github.com/synservice/synservice/pip"
)

const (
	// maxUpload leaves room for a form's other fields beside the largest document.
	maxUpload = pip.MaxDocumentBytes + 1<<20
	// uploadMemory is how much of an upload is held in memory while it arrives. The rest goes to a temporary file.
	uploadMemory = 1 << 20
	// nameCookie remembers a typed name for a year. It proves nothing, unlike the name of a token.
	nameCookie, nameLife = "synservice-name", 365 * 24 * 60 * 60
)

// The errors of a form. Their texts are for the visitor.
type (
	forbidden string
	badInput  string
)

func (e forbidden) Error() string { return string(e) }
func (e badInput) Error() string  { return string(e) }

// A Form is what every form of a page needs.
type Form struct {
	// Token shows that a form is from this site and this session. Another site cannot read it.
	Token string
	Name  string
	// Named means that the token has a name, so that the form need not ask for one.
	Named bool
}

type formKey struct{}

// FormOf returns the form of a request for a page.
func FormOf(r *http.Request) Form {
	f, _ := r.Context().Value(formKey{}).(Form)
	f.Name = cmp.Or(r.PostForm.Get("name"), f.Name) // of a form that was refused
	return f
}

func (s *Site[V]) withForm(r *http.Request) *http.Request {
	mac := hmac.New(sha256.New, []byte(s.formKey))
	mac.Write([]byte(cookie(r).Value))
	f := Form{Token: hex.EncodeToString(mac.Sum(nil)), Named: web.UserOf(r.Context()).Name != ""}
	if c, err := r.Cookie(nameCookie); err == nil {
		f.Name, _ = url.QueryUnescape(c.Value)
	}
	return r.WithContext(context.WithValue(r.Context(), formKey{}, f))
}

// An action does what a posted form asks for, and returns the address of the page that shows the effect.
type action[V any] func(view V, ctx context.Context, r *http.Request) (next string, _ error)

// post runs an action for a form on a page. If that is refused, it shows the page again, with the reason.
func (s *Site[V]) post(page func(visit[V]), act action[V]) func(visit[V]) {
	return func(v visit[V]) {
		next, err := runAction(v, act)
		if v.r.MultipartForm != nil {
			_ = v.r.MultipartForm.RemoveAll() // the server does that only for the request that it made itself
		}
		if err != nil {
			v.refusal = err
			page(v)
			return
		}
		http.Redirect(v.w, v.r, next, http.StatusSeeOther)
	}
}

func runAction[V any](v visit[V], act action[V]) (next string, _ error) {
	if v.user.Party == "" && !web.Local(v.r) {
		return "", forbidden("Without credentials, only a browser on the server's own machine can act here.")
	}
	if v.r.ContentLength < 0 {
		return "", badInput("The form does not say how long it is.")
	}
	release, err := web.SpoolerOf(v.user.Party).Reserve(min(v.r.ContentLength, maxUpload))
	defer release()
	if err != nil {
		return "", fmt.Errorf("%w: try again shortly", err)
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxUpload)
	if err := v.r.ParseMultipartForm(uploadMemory); errors.As(err, new(*http.MaxBytesError)) {
		return "", badInput(documents.ErrTooLarge.Error())
	} else if err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return "", badInput("The form has not arrived whole. Send it again.")
	}
	if !web.SameSecret(v.r.PostFormValue("form"), FormOf(v.r).Token) {
		return "", forbidden("The form is out of date, or is not from this console. Check the page, and send it again.")
	}
	name := text.Clip(text.SingleLine(v.r.PostFormValue("name")), 100)
	if name != "" {
		c := cookie(v.r)
		c.Name, c.Value, c.MaxAge = nameCookie, url.QueryEscape(name), nameLife
		http.SetCookie(v.w, c)
	}
	next, err = act(v.view, conversation.WithActor(v.r.Context(), v.user.Actor(name, "somebody", "console")), v.r)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the hub has not confirmed it, and it may still take effect: look again before you repeat it")
	}
	return next, err
}

package pages

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

type sendPage struct {
	Form   Form
	To, ID string
	PIP    pip.Code
	PIPs   []*pip.PIP
	// Known are the parties of the latest conversations, as suggestions.
	Known       []agreement.Party
	SkipsTotals bool
}

// invoicePIP is the first choice, since an invoice is what a supplier sends most.
const invoicePIP = "3C3"

// compose also has the fields of a form that was refused.
func (p Party[I]) compose(r *http.Request) (string, sendPage, error) {
	if p.Clerk == nil {
		return "", sendPage{}, errOnlyShows
	}
	field := func(name string) string { return cmp.Or(r.PostForm.Get(name), r.URL.Query().Get(name)) }
	page := sendPage{
		Form: FormOf(r), To: field("to"), ID: field("id"), PIP: pip.Code(cmp.Or(field("pip"), invoicePIP)),
		SkipsTotals: r.PostForm.Has("form") && !r.PostForm.Has("totals"),
		PIPs:        slices.DeleteFunc(p.Clerk.Catalogue.All(), func(d *pip.PIP) bool { return d.Code == protocol.FailurePIP }),
	}
	scanned := 0
	for item, err := range p.Ledger.EndedBefore(0) {
		scanned++
		if err != nil || scanned > LongList {
			break
		} else if !slices.Contains(page.Known, item.With) {
			page.Known = append(page.Known, item.With)
		}
	}
	return "Send a document", page, nil
}

func (p Party[I]) send(ctx context.Context, r *http.Request) (string, error) {
	to, toErr := agreement.ParseParty(r.PostFormValue("to"))
	code, codeErr := pip.ParseCode(r.PostFormValue("pip"))
	file, err := upload(r)
	switch {
	case err != nil:
		return "", err
	case toErr != nil || codeErr != nil:
		return "", badInput(cmp.Or(toErr, codeErr).Error())
	case file == nil:
		return "", badInput("Choose the file to send.")
	}
	request, err := p.Clerk.NewRequest(to, code)
	request.ID, request.Document = strings.TrimSpace(r.PostFormValue("id")), file
	if r.PostFormValue("totals") != "" {
		request.Rules = append(slices.Clip(request.Rules), pip.Amounts)
	}
	return p.start(ctx, request, err)
}

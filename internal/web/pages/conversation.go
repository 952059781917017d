package pages

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

type conversationPage[I any] struct {
	*conversation.Conversation
	Steps     []step
	Documents []shownDocument
	// Related are the other attempts, and the other documents of its order.
	Related   Table[*conversation.Conversation]
	Instances Table[I]
	Choices   choices
	Form      Form
	// CanInvoice means that it is an order which this party has received and agreed on.
	CanInvoice bool
}

// Query names the conversation in an address.
func (p conversationPage[I]) Query() template.URL { return template.URL(query(p.Ref)) }

func query(ref conversation.Ref) string {
	return fmt.Sprintf("id=%s&pip=%s&initiator=%s&responder=%s", url.QueryEscape(ref.ID), ref.PIP, ref.Initiator, ref.Responder)
}

// address is that of a conversation's page.
func address(ref conversation.Ref) string { return "/conversation?" + query(ref) }

// conversation returns the one that a request's address names.
func (p Party[I]) conversation(r *http.Request) (*conversation.Conversation, error) {
	const unknown NotFound = "There is no such conversation."
	get := r.URL.Query().Get
	want, err := protocol.Ref{
		ID: get("id"), PIP: pip.Code(get("pip")), Initiator: agreement.Party(get("initiator")),
		Responder: agreement.Party(get("responder")),
	}.Canonical()
	if err != nil {
		return nil, unknown
	}
	c, err := p.Ledger.Get(conversation.Ref(want))
	if errors.Is(err, conversation.ErrUnknown) {
		return nil, unknown
	}
	return c, err
}

func (p Party[I]) read(r *http.Request) (_ string, page conversationPage[I], _ error) {
	c, err := p.conversation(r)
	if err != nil {
		return "", page, err
	}
	page = conversationPage[I]{
		Conversation: c, Steps: diagram(c, p.Name), Documents: p.documents(r.Context(), c), Form: FormOf(r),
		Choices:    choicesOf(p.clerkFor(r, "POST /conversation"), c),
		CanInvoice: p.clerkFor(r, "GET /send") != nil && c.Kind == pip.Order && c.With == c.Initiator && c.Succeeded(),
	}
	related, err := p.Ledger.Search(cmp.Or(c.RefersTo, c.Number, c.FirstID))
	if err != nil {
		return "", page, err
	}
	related = slices.DeleteFunc(related, func(o *conversation.Conversation) bool { return o.With != c.With })
	if len(related) > 1 {
		page.Related.Rows = related[max(len(related)-maxTimeline, 0):]
	}
	if p.Instances != nil {
		page.Instances, err = p.Instances(c.ID, false)
	}
	return c.Kind.Title() + " " + cmp.Or(c.Number, c.ID), page, err
}

// Package payload holds the JSON messages that clients and the SynService exchange, other than outcomes and results.
package payload

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/internal/queue/machine"
)

// Submitted names an outcome that the broker has stored.
type Submitted struct {
	ID  string           `json:"id"`
	Key string           `json:"key"`
	At  machine.Position `json:"at"`
}

// A Fate says what became of a Submitted. At most one field is set; none if the service has not read it yet.
type Fate struct {
	Result  jsontext.Value `json:"result,omitzero"`
	Open    jsontext.Value `json:"open,omitzero"`
	Refusal jsontext.Value `json:"refusal,omitzero"`
	// Lost means that the service has read that far and knows nothing of it: the hub was restored from a backup.
	Lost bool `json:"lost,omitzero"`
}

// StatusRequest asks for the agreements with an id.
type StatusRequest struct {
	ID    string `json:"id"`
	After string `json:"after,omitempty"`
}

// ListRequest asks for agreements, or for refused input.
type ListRequest struct {
	State string `json:"state,omitempty"`
	After string `json:"after,omitempty"`
}

// A Page is part of a list. Next, if set, is the After of the request for the rest.
type Page struct {
	Items []jsontext.Value `json:"items"`
	Next  string           `json:"next,omitempty"`
}

// FeedRequest asks for the results after a position.
type FeedRequest struct {
	After uint64 `json:"after"`
	// Topic names another feed than the asker's own.
	Topic string `json:"topic,omitempty"`
}

// A FeedPage holds the results from position After+1 on. Last is the position at which the feed ends now.
type FeedPage struct {
	Results []jsontext.Value `json:"results"`
	Last    uint64           `json:"last"`
}

// A Mark is a named position in a feed.
type Mark struct {
	Name     string `json:"name"`
	Position uint64 `json:"position"`
}

// MailboxRequest asks the service to make sure that a party can be written to.
type MailboxRequest struct {
	// Engine asks for the streams of the party's process engine too.
	Engine bool   `json:"engine,omitzero"`
	Party  string `json:"party"`
	// Notify is checked too, so that a misspelt listener shows before anything is sent.
	Notify []string `json:"notify,omitempty"`
}

// KeysRequest asks for a party's signing keys. With Add, the asker first registers a new one of its own.
type KeysRequest struct {
	Party string `json:"party"`
	Add   string `json:"add,omitempty"`
}

// Placement says how a party's streams are to be created.
type Placement struct {
	Replicas int `json:"replicas"`
}

// FetchRequest asks the service to copy a large document, addressed to the asker, into the asker's own store.
type FetchRequest struct {
	From   string `json:"from"`
	Digest string `json:"digest"`
}

// InputRequest asks for the bytes of an element of the outcome log, from an offset on.
type InputRequest struct {
	At     machine.Position `json:"at"`
	Offset int              `json:"offset"`
}

// A Part is some of those bytes.
type Part struct {
	Data []byte `json:"data"`
	More bool   `json:"more,omitzero"`
}

// Package payload holds the JSON messages that clients and the SynService exchange, other than outcomes and results.
package payload

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/synservice/synservice/internal/queue/machine"
)

// Submitted names an outcome that the broker has stored.
type Submitted struct {
	ID  string           `json:"id"`
	Key string           `json:"key"`
	At  machine.Position `json:"at"`
}

// A LookupResult is the status of a submitted outcome. At most one field is set; none if the service has not read it yet.
type LookupResult struct {
	Result  jsontext.Value `json:"result,omitzero"`
	Open    jsontext.Value `json:"open,omitzero"`
	Refusal jsontext.Value `json:"refusal,omitzero"`
	// Lost means that the service has read past the outcome's position without finding it, as after a restore.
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
	// Topic selects a topic's feed in place of the client's own.
	Topic string `json:"topic,omitempty"`
	// Epochs says that the reader takes positions from [FeedPage.First]. Only then do they stay valid across a restore.
	Epochs bool `json:"epochs,omitzero"`
}

// A FeedPage holds the results from position After+1 on, or else from First. Last is the position at which the feed ends now.
type FeedPage struct {
	Results []jsontext.Value `json:"results"`
	Last    uint64           `json:"last"`
	// Epoch is the epoch in which the results joined the feed. First is set with it, since positions jump at a restore.
	Epoch uint64 `json:"epoch,omitzero"`
	First uint64 `json:"first,omitzero"`
}

// A Bookmark is a named position in a feed.
type Bookmark struct {
	Name     string `json:"name"`
	Position uint64 `json:"position"`
}

// MailboxRequest asks the service to create a party's streams, if they are missing.
type MailboxRequest struct {
	// Engine asks for the streams of the party's process engine too.
	Engine bool   `json:"engine,omitzero"`
	Party  string `json:"party"`
	// Notify is checked too, so that a misspelt listener shows before anything is sent.
	Notify []string `json:"notify,omitempty"`
	// Start asks for leave to start one conversation now, within the client's rate.
	Start bool `json:"start,omitzero"`
	// Bridge says that the party is to be a stand-in of the client, and asks for the streams of the client's bridge too.
	Bridge bool `json:"bridge,omitzero"`
}

// KeysRequest asks for a party's signing keys. With Add, the client first registers a new one of its own.
type KeysRequest struct {
	Party string `json:"party"`
	Add   string `json:"add,omitempty"`
}

// Hosting answers a party that runs its own manager from now on.
type Hosting struct {
	// WasHosted means that the hub has run it at some time, and Moved that the hub did so until this question.
	WasHosted bool `json:"was_hosted,omitzero"`
	Moved     bool `json:"moved,omitzero"`
}

// Placement says how a party's streams are to be created.
type Placement struct {
	Replicas int `json:"replicas"`
	// AtLimit asks the client to start no conversation now, since it has as many open agreements as it may.
	AtLimit bool `json:"at_limit,omitzero"`
	// Rate is how many conversations the client may start in a second, or 0 for any number.
	Rate int `json:"rate,omitzero"`
	// AboveRate denies a request's Start.
	AboveRate bool `json:"above_rate,omitzero"`
	// Bridge confirms a request's Bridge, which release 0.1.0 ignores.
	Bridge bool `json:"bridge,omitzero"`
}

// FetchRequest asks the service to copy a large document that is addressed to the client into the client's store.
type FetchRequest struct {
	From   string `json:"from"`
	Digest string `json:"digest"`
}

// InputRequest asks for the bytes of an element of the outcome log, from an offset on.
type InputRequest struct {
	At     machine.Position `json:"at"`
	Offset int              `json:"offset"`
}

// An InputPart answers an InputRequest. More means that further bytes follow.
type InputPart struct {
	Data []byte `json:"data"`
	More bool   `json:"more,omitzero"`
}

// A PatternChange stores the sender's pattern under a name. An empty Source removes the pattern.
type PatternChange struct {
	Version int    `json:"version,omitzero"`
	Name    string `json:"name"`
	// Source is required, so that a writer that forgets it removes nothing.
	Source *string `json:"source"`
}

// A Pattern is an item of a PatternPage.
type Pattern struct {
	Author string    `json:"author"`
	Name   string    `json:"name"`
	Source string    `json:"source"`
	At     time.Time `json:"at"`
}

// PatternsRequest asks for the patterns that the client may see, in order of author and name.
type PatternsRequest struct {
	// Names, if there are any, leaves out patterns with other names.
	Names []string `json:"names,omitempty"`
	After string   `json:"after,omitempty"`
	// Known is the Revision of an answer that the client has cached.
	Known string `json:"known,omitempty"`
}

// A PatternPage has no items if it is Unchanged, which means that the Known revision still holds.
type PatternPage struct {
	Page
	// Revision identifies the set of patterns that the client may see. Revisions can only be compared for equality.
	Revision  string `json:"revision"`
	Unchanged bool   `json:"unchanged,omitzero"`
}

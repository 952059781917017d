package payload

import "time"

// A PatternChange stores its sender's pattern of a name, or with an empty Source removes it.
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

// PatternsRequest asks for the patterns that the asker may see, in order of author and name.
type PatternsRequest struct {
	// Names, if there are any, leaves out patterns with other names.
	Names []string `json:"names,omitempty"`
	After string   `json:"after,omitempty"`
	// Known is the Revision of an answer that the asker has kept.
	Known string `json:"known,omitempty"`
}

// A PatternPage has no items if it is Unchanged, which means that the Known revision still holds.
type PatternPage struct {
	Page
	// Revision stands for all that the asker may see. It has no order.
	Revision  string `json:"revision"`
	Unchanged bool   `json:"unchanged,omitzero"`
}

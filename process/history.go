package process

import (
	"context"
	"time"

	"github.com/synservice/synservice/internal/workflow/engine"
)

// A What says what a [Record] tells of. Later releases may add values. A person's "take", "save" and "leave" are there too.
type What string

// What happens to an instance or a task.
const (
	WhatBegan      What = "began"
	WhatDone       What = "done"
	WhatFailed     What = "failed"
	WhatTimedOut   What = "timed_out"
	WhatRetrying   What = "retrying" // an attempt has failed, and another follows
	WhatEvent      What = "event"
	WhatTurnedAway What = "turned-away" // an event of the wrong type
	WhatIncident   What = "incident"
	WhatUndone     What = "undone"
	WhatCommitted  What = "committed"
	WhatCancelled  What = "cancelled"
	WhatRetry      What = "retry"
	WhatSkip       What = "skip"
	WhatDiscard    What = "discard"
	WhatMigrate    What = "migrate"
	WhatKept       What = "kept" // in a rerun, its earlier end stands
)

// A Record is one line of an instance's history.
type Record struct {
	At   time.Time `json:"at"`
	What What      `json:"what"`
	// Task is a [Task.Path]. It is empty for the instance itself.
	Task    string `json:"task,omitempty"`
	Round   int    `json:"round,omitzero"`
	Attempt int    `json:"attempt,omitzero"`
	// Detail is a reason, or the start of an input, an output or an event.
	Detail string `json:"detail,omitempty"`
	// By is the person or the program that has caused it by a command.
	By string `json:"by,omitempty"`
}

// History returns all that has happened to an instance, oldest first. Release 0.1.0 recorded nothing.
func (e *Engine) History(ctx context.Context, ref Ref) ([]Record, error) {
	if _, err := e.Get(ctx, ref); err != nil {
		return nil, err
	}
	return e.PeekHistory(ref)
}

// PeekHistory is to History what [Engine.Peek] is to Get. An unknown instance has no records.
func (e *Engine) PeekHistory(ref Ref) (all []Record, _ error) {
	c, err := canonical(ref)
	if err != nil {
		return nil, err
	}
	group, err := e.host().Runner().State().Group(c.HistoryGroup())
	if err != nil {
		return nil, err
	}
	records, err := engine.ReadHistory(group)
	for _, r := range records {
		all = append(all, Record{r.At.Time(), What(r.What), r.Task, r.Round, r.Attempt, r.Detail, r.By})
	}
	return all, err
}

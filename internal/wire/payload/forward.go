package payload

import "github.com/go-json-experiment/json/jsontext"

// MaxForwarded bounds the messages of a ForwardRequest. Each is a synced write, and the asker waits for all.
const MaxForwarded = 16

// A ForwardRequest holds actions and signals for one mailbox.
type ForwardRequest struct {
	To       string           `json:"to"`
	Messages []jsontext.Value `json:"messages"`
}

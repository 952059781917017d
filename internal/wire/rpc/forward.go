package rpc

import "github.com/synservice/synservice/internal/wire/payload"

// Forward has the hub deliver a party's mail, and add the documents from that party's store. The answer is how many of the
// messages, from the first on, are stored in the mailbox.
const Forward Query[payload.ForwardRequest, int] = "forward"

// Package exchange is conversations and their documents. Package protocol is the state machine of a conversation
// manager, which the public package conversation runs. Package bridging is that of a bridge.
//
// It may import base, queue and wire.
package exchange

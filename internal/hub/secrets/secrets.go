// Package secrets carries the hub's private keys between its nodes, and into backups, without storing them in a stream.
package secrets

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/subject"
)

// A Reply is what one node holds.
type Reply struct {
	Node string `json:"node,omitempty"` // empty for a service outside the cluster
	trust.Keyring
}

// Serve answers each offer with what reply returns, unless that is nil. An offer may be empty.
func Serve(nc *nats.Conn, ns subject.Namespace, reply func(offer trust.Keyring) *Reply) error {
	_, err := nc.Subscribe(ns.Secrets(), func(msg *nats.Msg) {
		var offer trust.Keyring
		if json.Unmarshal(msg.Data, &offer) != nil || !offer.Valid() {
			offer = trust.Keyring{}
		}
		if r := reply(offer); r != nil {
			data, _ := json.Marshal(r) // it has only plain fields
			_ = msg.Respond(data)      // the asker repeats its request
		}
	})
	return err
}

// Exchange offers a keyring to all nodes, and reports whether enough has returned true for a reply before the wait was over.
func Exchange(ctx context.Context, nc *nats.Conn, ns subject.Namespace, offer trust.Keyring, enough func(Reply) bool) bool {
	data, _ := json.Marshal(&offer) // it has only plain fields
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return false
	}
	defer func() { _ = replies.Unsubscribe() }()
	if nc.PublishRequest(ns.Secrets(), replies.Subject, data) != nil {
		return false
	}
	for {
		msg, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			return false
		}
		var r Reply
		if json.Unmarshal(msg.Data, &r) == nil && (r.Valid() || len(r.Chain) == 0) && enough(r) {
			return true
		}
	}
}

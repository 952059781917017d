package hub

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/hub/datadir"
	"github.com/synservice/synservice/internal/hub/trust"
	"github.com/synservice/synservice/internal/wire/subject"
)

// offerToAdopt lets a restore give its registry to a node that runs no service and has no credentials. The node answers an
// empty request at once, and a registry with its own name once it demands those credentials.
func (h *hub) offerToAdopt(nc *nats.Conn) error {
	if !h.BrokerOnly || h.Broker.Registry != nil {
		return nil
	}
	folder := datadir.Folder(h.Broker.Dir)
	_, err := nc.Subscribe(subject.Adopt, func(msg *nats.Msg) {
		var registry trust.Registry
		switch {
		case len(msg.Data) == 0:
			_ = msg.Respond(nil) // the restore repeats its requests
		case json.Unmarshal(msg.Data, &registry) != nil || slices.Contains(registry.Members, nil):
			h.Logger.Warn("a restore has sent unreadable credentials")
		case folder.Status().Applied >= registry.Revision():
			_ = msg.Respond([]byte(h.Broker.Name))
		default:
			if _, err := folder.Merge(&registry); err != nil { // syncRegistry then applies it
				h.Logger.Warn("the credentials of a restore cannot be stored", "error", err)
			}
		}
	})
	if err != nil {
		return err
	}
	return nc.FlushTimeout(time.Minute)
}

package service

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/agreement"
)

// consumerTimeout is how long the party waits. If anything is lost, it asks again.
const consumerTimeout = 2 * time.Second

// consumers stands in for JetStream when a party wants to read one of its streams. Of the request it takes only
// where to start, so the consumer can deliver to nobody but whoever pulls from it. Every replica does this.
func (s *Service) consumers() nats.MsgHandler {
	d := &desk{busy: map[agreement.Party]int{}}
	return func(msg *nats.Msg) {
		tokens := strings.Split(msg.Subject, ".")
		stream, name := tokens[len(tokens)-2], tokens[len(tokens)-1]
		go func() {
			defer d.add(agreement.Party(stream), -1)
			if d.add(agreement.Party(stream), 1) <= maxAnswering {
				s.createConsumer(msg, stream, name)
			}
		}()
	}
}

func (s *Service) createConsumer(msg *nats.Msg, stream, name string) {
	var request struct {
		Config struct {
			Start uint64 `json:"opt_start_seq"`
		} `json:"config"`
	}
	if json.Unmarshal(msg.Data, &request) != nil {
		return
	}
	body := fmt.Appendf(nil, `{"stream_name":%q,"action":"create","config":{"name":%q,"deliver_policy":"by_start_sequence","opt_start_seq":%d,`+
		`"ack_policy":"none","mem_storage":true,"num_replicas":1,"inactive_threshold":%d}}`, stream, name, max(request.Config.Start, 1), 5*time.Second)
	if reply, err := s.nc.Request(s.estate.Hub().API("CONSUMER.CREATE."+stream+"."+name), body, consumerTimeout); err == nil {
		_ = msg.Respond(reply.Data)
	}
}

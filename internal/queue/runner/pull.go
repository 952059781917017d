package runner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/synservice/synservice/internal/queue/link"
)

const (
	// pullMessages bounds one pull of small messages. Large ones are bounded by pullSlack.
	pullMessages = 1024
	// pullSlack is what a pull may have beyond the largest message: room for its subjects and the server's headers.
	pullSlack = 16 << 10
	// pullExpiry is when the server ends a pull that it could not fill.
	pullExpiry = 10 * time.Second
	// consumerLife is how long the server keeps a consumer without a pull.
	consumerLife = 5 * time.Second
)

var (
	errSilent = errors.New("the consumer has fallen silent")
	// errExpired is no fault. On a slow link the server may drop a consumer while its last messages are still under way.
	errExpired = errors.New("the consumer may have expired")
)

// A puller reads from a consumer, with one pull outstanding. So no more than the largest message is ever ahead of the
// answer to a commit. nats.go's own reader is not used: when data delays a heartbeat, it pulls the same amount again.
type puller struct {
	nc       *nats.Conn
	subject  string
	sub      *nats.Subscription
	messages chan *nats.Msg
	broken   chan nats.Status
	silence  *time.Timer
	// active is when the consumer was last known to have a pull.
	active time.Time
}

func startPulling(nc *nats.Conn, consumer *jetstream.ConsumerInfo) (p *puller, err error) {
	p = &puller{nc: nc, subject: jetstream.DefaultAPIPrefix + "CONSUMER.MSG.NEXT." + consumer.Stream + "." + consumer.Name}
	p.messages = make(chan *nats.Msg, pullMessages+2*int(pullExpiry/consumerHeartbeat))
	if p.sub, err = nc.ChanSubscribe(nc.NewInbox(), p.messages); err != nil {
		return nil, err
	}
	p.broken, p.silence = nc.StatusChanged(nats.RECONNECTING, nats.CLOSED), time.NewTimer(idleCheck)
	if err := p.pull(); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

func (p *puller) stop() {
	p.silence.Stop()
	p.nc.RemoveStatusListener(p.broken)
	_ = p.sub.Unsubscribe() // fails only if the connection is closed already
}

func (p *puller) pull() error {
	p.active = time.Now()
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`,
		pullMessages, max(p.nc.MaxPayload(), maxMessage)+pullSlack, pullExpiry, consumerHeartbeat)
	return p.nc.PublishRequest(p.subject, p.sub.Subject, request)
}

// next returns the consumer's next message. After an error the consumer must be replaced.
func (p *puller) next(ctx context.Context) (*nats.Msg, error) {
	for start := time.Now(); ; {
		msg, err := p.receive(ctx)
		if err != nil || msg.Reply != "" { // only the server's own notices have no subject for an ack
			return msg, err
		}
		status, description := msg.Header.Get("Status"), msg.Header.Get("Description")
		filled := strings.Contains(description, "Exceeds MaxBytes") || strings.Contains(description, "Batch Completed")
		switch {
		case time.Since(start) > idleCheck:
			err = errSilent
		case status == "100":
			p.active = time.Now()
		case status != "408" && !filled:
			err = fmt.Errorf("the consumer answers %s %s", status, description)
		case time.Since(p.active) > consumerLife-consumerHeartbeat && link.Slow(p.nc):
			err = errExpired
		default:
			err = p.pull()
		}
		if err != nil {
			return nil, err
		}
	}
}

// receive waits for a message or a notice. Two missed heartbeats count only once nothing is under way on the link.
func (p *puller) receive(ctx context.Context) (*nats.Msg, error) {
	p.silence.Reset(2 * consumerHeartbeat)
	select {
	case msg := <-p.messages:
		return msg, nil
	case <-p.broken:
		return nil, nats.ErrDisconnected
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.silence.C:
	}
	_ = link.Ping(ctx, p.nc) // whatever has arrived is good, even if the connection has broken since
	select {
	case msg := <-p.messages:
		return msg, nil
	default:
		return nil, errSilent
	}
}

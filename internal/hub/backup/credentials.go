package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/wire/subject"
)

const (
	// offerWait is how long the node that we are connected to may take to say that it lacks credentials.
	offerWait = 3 * time.Second
	// adoptTimeout allows for each node to sync a file and reload its accounts.
	adoptTimeout = 30 * time.Second
	adoptEvery   = 100 * time.Millisecond
)

// needsCredentials reports whether the backup has credentials, and the target is made of our nodes, which have none yet.
func (p *Plan) needsCredentials(nc *nats.Conn) (bool, error) {
	if p.registry == nil {
		return false, nil
	}
	_, err := nc.Request(subject.Adopt, nil, offerWait)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrTimeout) {
		return false, nil
	}
	return err == nil, err
}

// connectAsHub opens a further connection with the hub's own key, which stays open when the nodes demand credentials.
func (p *Plan) connectAsHub(nc *nats.Conn) (*nats.Conn, error) {
	key, err := p.registry.Key()
	if err != nil {
		return nil, err
	}
	options := nc.Opts
	options.Nkey, options.SignatureCB, options.UserJWT = string(key.Public()), key.SignNonce, nil
	return options.Connect()
}

// installCredentials returns once at least so many nodes demand the backup's credentials.
func (p *Plan) installCredentials(ctx context.Context, nc *nats.Conn, nodes int) error {
	registry, err := json.Marshal(p.registry)
	if err != nil {
		return err
	}
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return err
	}
	defer func() { _ = replies.Unsubscribe() }()
	ctx, cancel := context.WithTimeout(ctx, adoptTimeout)
	defer cancel()
	for done := map[string]bool{}; len(done) < nodes; {
		if err := errors.Join(ctx.Err(), nc.PublishRequest(subject.Adopt, replies.Subject, registry)); err != nil {
			return fmt.Errorf("only %d of %d nodes have taken the backup's credentials: %w", len(done), nodes, err)
		}
		for msg, err := replies.NextMsg(adoptEvery); err == nil; msg, err = replies.NextMsg(adoptEvery) {
			done[string(msg.Data)] = true
		}
	}
	return nil
}

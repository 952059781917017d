// Package station is "partner serve": a party's manager, wired to its folders and handlers.
package station

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/folders"
	"github.com/synservice/synservice/internal/handler"
	"github.com/synservice/synservice/pip"
)

// maxHandlers bounds the commands that run at once for one counterpart and PIP. A slow one holds up nobody else.
const maxHandlers = 32

// Config says what a station does.
type Config struct {
	Manager conversation.Config
	Dir     string
	Exec    string
	Rules   []pip.RuleSet
}

type station struct {
	Config
	log     *slog.Logger
	folders *folders.Folders

	mu    sync.Mutex
	slots map[lane]*semaphore.Weighted
}

type lane struct {
	party agreement.Party
	pip   pip.Code
}

// Serve works until ctx ends, and then returns nil. An error is a fault that needs a person.
func Serve(ctx context.Context, nc *nats.Conn, config Config) (err error) {
	s := &station{Config: config, log: config.Manager.Logger, slots: map[lane]*semaphore.Weighted{}}
	if s.folders, err = folders.Open(config.Dir, config.Manager.Party, s.log); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.folders.Close()) }()

	config.Manager.Handle, config.Manager.Ended = s.handle, s.ended
	manager, err := conversation.Open(ctx, nc, config.Manager)
	if ctx.Err() != nil && err != nil {
		return nil
	} else if err != nil {
		return err
	}
	s.log.Info("ready", "party", config.Manager.Party, "dir", config.Dir)

	scanning, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		<-manager.Done()
		stop()
	}()
	s.folders.Run(scanning, manager, folders.Policy{
		Catalogue: pip.Builtin(),
		Request:   func(agreement.Party, pip.Code) (conversation.Request, error) { return conversation.Request{}, nil },
	})
	return manager.Close()
}

func (s *station) handle(ctx context.Context, doc *conversation.Received) ([]byte, error) {
	s.log.Info("received", "from", doc.From, "pip", doc.PIP, "id", doc.ID, "action", doc.Direction.String())
	if err := doc.Validate(ctx, s.Rules...); err != nil {
		return nil, err
	}
	switch {
	case s.Exec != "":
		slots := s.slotsOf(lane{doc.From, doc.PIP})
		if err := slots.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer slots.Release(1)
		return handler.Command(ctx, s.Exec, doc)
	case doc.NeedsResponse:
		return nil, s.folders.Park(doc)
	}
	return nil, nil
}

func (s *station) slotsOf(l lane) *semaphore.Weighted {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.slots[l] == nil {
		s.slots[l] = semaphore.NewWeighted(maxHandlers)
	}
	return s.slots[l]
}

func (s *station) ended(ctx context.Context, c *conversation.Conversation) error {
	if err := s.folders.Ended(ctx, c); err != nil {
		return err
	}
	if c.Succeeded() {
		s.log.Info("success", "with", c.With, "pip", c.PIP, "id", c.ID)
	} else {
		s.log.Warn("failure", "with", c.With, "pip", c.PIP, "id", c.ID, "reason", c.Reason)
	}
	return nil
}

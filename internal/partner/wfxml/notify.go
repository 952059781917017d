package wfxml

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/synservice/synservice/internal/base/outbound"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/host"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

const (
	// observerTimeout bounds the wait for an observer that accepts the connection and does not answer.
	observerTimeout = 30 * time.Second
	// maxNotifications bounds the connections that a backlog opens at once.
	maxNotifications = 64
)

var client = outbound.NewClient(&outbound.Throttle{Transport: outbound.Transport, PauseWhenGone: true}, observerTimeout)

// Notifier does the work of notifying observers of closed transactions. The engine retries it until they have answered.
func (e *Endpoint) Notifier() host.Service {
	slots := func(string) int { return maxNotifications }
	return host.Service{Kinds: []string{wfstate.WorkNotify}, Prefix: wfstate.WorkNotify, Work: e.work, Slots: slots}
}

func (e *Endpoint) work(ctx context.Context, at machine.Key, _ machine.Work) (answer engine.Answer, err error) {
	select {
	case <-e.attached:
	case <-ctx.Done():
		return answer, ctx.Err()
	}
	if err := e.awaitClosed(ctx, at.Name); err != nil {
		return answer, err
	}
	r := e.host.Peek()
	w := wfstate.Get(r, at.Name)
	if w == nil {
		return answer, cmp.Or(r.Err, errors.New("there is no transaction "+at.Name))
	}
	if err := e.notify(ctx, w); err != nil {
		answer.Fault = err.Error()
		if ctx.Err() == nil {
			e.host.Log().Warn("the observer is not notified; trying again", "transaction", at.Name, "error", err)
		}
	}
	return answer, nil
}

func notification(w *wfstate.Transaction) []byte {
	body := parent(stateChanged.request(), leaf("ProcessInstanceKey", w.Request.Key), states("State", w.State))
	if w.State == wfstate.Completed {
		result := "FAILED"
		if w.Succeeded {
			result = "SUCCEEDED"
		}
		body.Children = append(body.Children, parent("ResultData", parent(result)))
	}
	body.Children = append(body.Children, lastModified(w))
	repeated := echo{w.Request.Version, w.Request.Namespace, w.Request.Correlation}
	return message{repeated, parent("Request").with("ResponseRequired", "Yes"), w.Request.Observer, body}.encode()
}

func (e *Endpoint) notify(ctx context.Context, w *wfstate.Transaction) error {
	// The configuration may have changed since the transaction was created.
	if err := e.checkObserver(w.Request.Observer); err != nil {
		return err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, w.Request.Observer, bytes.NewReader(notification(w)))
	if err != nil {
		return err
	}
	post.Header.Set("Content-Type", contentXML)
	reply, err := client.Do(post)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("it answered with status %d", reply.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxMessage+1))
	if err != nil {
		return err
	}
	return checkAcknowledgement(body)
}

// checkAcknowledgement demands Wf-XML's empty response, since a mere status 200 could come from any server.
func checkAcknowledgement(body []byte) error {
	if len(body) > maxMessage {
		return fmt.Errorf("its answer has more than %d bytes", maxMessage)
	}
	root, _, refusal := parse(body)
	if refusal != nil {
		return fmt.Errorf("its answer is no WfMessage: %w", refusal)
	}
	var r reader
	content := r.required(r.required(root, "WfMessageBody"), stateChanged.response())
	if r.first != nil {
		return fmt.Errorf("its answer is no response: %w", r.first)
	} else if len(content.Children) > 0 || content.Text != "" {
		return fmt.Errorf("its %s is not empty", content.name())
	}
	return nil
}

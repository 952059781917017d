package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/runner"
	"github.com/synservice/synservice/internal/workflow/calls"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/eventlog"
	"github.com/synservice/synservice/internal/workflow/expr"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/pip"
)

var errNotOurs = errors.New("no process takes this document, and this program has no other handler")

// managerConfig wraps the application's Admit and Handle, so that a document goes to a process if one claims it.
func (h *Host) managerConfig() conversation.Config {
	config, own := h.config.Manager, h.config.Manager
	receives := own.Handle != nil || len(h.config.PIPs) > 0 && !h.runner.AnyReplicaTakes(kindServes)
	if h.config.Role < Temporary || !receives {
		if own.Handle == nil {
			config.Admit = nil
		}
		return config
	}
	if own.Handle == nil {
		config.PIPs = h.config.PIPs
		own.Handle = func(context.Context, *conversation.Received) ([]byte, error) { return nil, errNotOurs }
	}
	config.Admit = func(ctx context.Context, doc *conversation.Received) error {
		if own.Admit != nil {
			if err := own.Admit(ctx, doc); err != nil {
				return err
			}
		}
		if doc.Sync == conversation.Full {
			return nil
		}
		claimed, _, err := h.claims(ctx, doc)
		if claimed && err == nil {
			return conversation.Refuse(fmt.Sprintf("a process answers PIP %s, and needs sync full", doc.PIP))
		}
		return err
	}
	config.Handle = func(ctx context.Context, doc *conversation.Received) ([]byte, error) {
		claimed, response, err := h.claims(ctx, doc)
		if err != nil {
			return nil, err
		} else if !claimed {
			return own.Handle(ctx, doc)
		}
		return nil, h.receive(ctx, doc, response)
	}
	return config
}

func (h *Host) claims(ctx context.Context, doc *conversation.Received) (claimed bool, response *expr.Type, err error) {
	r, err := h.Read(ctx)
	claimed, response = r.Claims(engine.Conversation(doc.Ref))
	return claimed, response, cmp.Or(err, r.Err)
}

// receive accepts a response if it has the type that its task expects. It offers a request to its process, which answers later.
func (h *Host) receive(ctx context.Context, doc *conversation.Received, response *expr.Type) error {
	if err := h.checkMix(doc.From, doc.Sealed); err != nil {
		return conversation.Refuse(err.Error())
	}
	if h.config.Validate != nil {
		if err := h.config.Validate(ctx, doc); err != nil {
			return err
		}
	}
	data := dataOf(doc.Body)
	if len(data) > calls.MaxBytes {
		return conversation.Refuse("the document is too large for a process")
	}
	if doc.Direction == pip.Response && response != nil {
		if err := response.Check("response", expr.Read(data)); err != nil {
			return conversation.Reject(err.Error())
		}
	}
	if doc.Direction == pip.Response {
		return nil
	}
	data, err := h.values.Shrink(ctx, data, calls.InlineBytes)
	if err == nil {
		ref := engine.Conversation(doc.Ref)
		offer := engine.Offer{Conversation: ref, Digest: doc.Digest, Document: data, At: codec.At(doc.Began)}
		err = h.Do(ctx, engine.Command{Offer: &offer})
	}
	return cmp.Or(err, conversation.ErrLater)
}

// binary is how a process sees a document that is not UTF-8.
type binary struct {
	Bytes []byte `json:"$bytes"`
}

// dataOf is a document as a process sees it: its JSON value, or else a string, or else a [binary].
func dataOf(document []byte) engine.Data {
	if document == nil {
		return nil
	}
	if plain, err := text.DecodeBOM(document); err == nil {
		// A document that contains a reference stays a string. Otherwise its sender could read this party's stored values.
		if data, err := jsondata.Compact(plain); err == nil && data != nil && !jsondata.Reference.Match(data) {
			return data
		}
	}
	data, _ := json.Marshal(binary{document})
	if utf8.Valid(document) {
		data, _ = json.Marshal(string(document)) // neither can fail
	}
	return data
}

// documentOf is the reverse of dataOf.
func (h *Host) documentOf(ctx context.Context, data engine.Data) ([]byte, error) {
	data, err := h.values.Resolve(ctx, data)
	var s string
	var b binary
	switch {
	case err != nil || data == nil:
		return nil, err
	case data.Kind() == '"' && json.Unmarshal(data, &s) == nil:
		return []byte(s), nil
	case json.Unmarshal(data, &b, json.RejectUnknownMembers(true)) == nil && b.Bytes != nil:
		return b.Bytes, nil
	}
	return data, nil
}

func endOf(c *conversation.Conversation) codec.Time {
	if c.Result != nil {
		return codec.At(c.Result.DecidedAt)
	}
	return codec.At(c.Timeline[len(c.Timeline)-1].At)
}

func (h *Host) conversationEvent(ctx context.Context, c *conversation.Conversation) (*eventlog.Event, error) {
	data := engine.ConversationData{Conversation: engine.Conversation(c.Ref), Result: c.State}
	w := data.Wait()
	e := &eventlog.Event{Type: w.Type, Key: w.Key, ID: w.ID, Source: string(c.With), At: endOf(c)}
	// The end of every conversation becomes an event, whether or not a process waits for it.
	hidden := h.checkMix(c.With, c.Sealed) != nil
	switch failed := !c.Succeeded() || c.OtherBytes; {
	case failed && hidden:
		e.Error = "failure of a sealed conversation"
	case failed:
		e.Error = cmp.Or(c.Reason, "failure")
	case c.Sync == conversation.None:
		e.Error = "it was held with sync none, so nothing is agreed"
	}
	var document []byte
	var err error
	if !hidden {
		document, err = c.Agreed(ctx)
	}
	if err == nil && e.Error == "" {
		data.Document, err = h.values.Shrink(ctx, dataOf(document), calls.InlineBytes)
	}
	if err != nil && !errors.Is(err, runner.ErrRemoved) && !errors.Is(err, calls.ErrTooLarge) {
		return nil, err
	}
	e.Data, err = json.Marshal(&data)
	return e, err
}

// endedAlready returns the event of a conversation's end, or nil if it is open or unknown.
func (h *Host) endedAlready(ctx context.Context, ref conversation.Ref) (*eventlog.Event, error) {
	if err := h.manager.CatchUp(ctx); err != nil {
		return nil, err
	}
	c, err := h.manager.Get(ref)
	if errors.Is(err, conversation.ErrUnknown) || err == nil && c.State == agreement.StateOpen {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return h.conversationEvent(ctx, c)
}

// send starts a task's conversation. It answers with a failure only if the conversation has not begun, and never will.
func (h *Host) send(ctx context.Context, item *engine.WorkItem) (answer engine.Answer, err error) {
	var s engine.SendInput
	ref, request := conversation.Ref(*item.State.Conversation), conversation.Request{}
	if err := json.Unmarshal(item.State.Input, &s); err != nil {
		return answer, err
	}
	if _, err := h.config.Manager.Catalogue.Lookup(ref.PIP); err != nil {
		return answer, err // a replica with another configuration may know it
	}
	var verdict error
	if h.config.Request != nil {
		request, verdict = h.config.Request(ref.Responder, ref.PIP)
	}
	verdict = cmp.Or(verdict, h.checkMix(ref.Responder, request.Seal))
	request.ID, request.To, request.PIP, request.Sync = ref.ID, ref.Responder, ref.PIP, conversation.Full
	request.Notify, request.AwaitCorrection = append(s.Notify, request.Notify...), false
	request.TimeToPerform = cmp.Or(time.Duration(s.TimeToPerform), request.TimeToPerform)
	if request.Document, err = h.documentOf(ctx, s.Document); err != nil {
		return answer, err
	}
	if verdict == nil {
		_, err = h.manager.Start(ctx, request)
		_, invalid := errors.AsType[*pip.InvalidError](err)
		refusal, refused := errors.AsType[*agreement.Refusal](err)
		if refused && refusal.Code == agreement.CodeConflict {
			return engine.Answer{Failure: refusal.Message}, nil
		} else if err != nil && !invalid && !refused {
			return answer, err
		}
		verdict = err
	}
	if answer.Event, err = h.endedAlready(ctx, ref); err != nil {
		return answer, err
	}
	// An earlier try, under another configuration, may have begun it.
	if _, err := h.manager.Get(ref); verdict != nil && errors.Is(err, conversation.ErrUnknown) {
		answer.Failure = verdict.Error()
	}
	return answer, nil
}

// respond gives a process's decision to the manager. One that comes too late changes nothing: the result is on its way.
func (h *Host) respond(ctx context.Context, e *engine.Request) error {
	ref, reason := conversation.Ref(*e.Conversation), e.Reason
	p, err := h.config.Manager.Catalogue.Lookup(ref.PIP)
	if err != nil {
		return err
	}
	if reason == "" {
		var response []byte
		if p.TwoAction() {
			response, err = h.documentOf(ctx, e.Document)
		}
		if err == nil {
			err = h.manager.Respond(ctx, ref, e.Digest, response)
		}
		if _, invalid := errors.AsType[*pip.InvalidError](err); invalid || errors.Is(err, calls.ErrTooLarge) {
			// The error quotes a response that the other party was never meant to get.
			h.Log().Error("a process's response is invalid", "from", ref.Initiator, "pip", ref.PIP, "id", ref.ID, "error", err)
			reason = fmt.Sprintf("%s has no valid response, and its log says why", h.Party())
		}
	}
	if reason != "" {
		err = h.manager.Refuse(ctx, ref, e.Digest, reason)
	}
	if _, late := errors.AsType[*agreement.Refusal](err); late {
		return nil
	}
	return err
}

package wfxml

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/partner/policy"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/engine"
	"github.com/synservice/synservice/internal/workflow/objectstore"
	"github.com/synservice/synservice/internal/workflow/store"
	"github.com/synservice/synservice/internal/workflow/wfstate"
)

// maxObserver bounds an observer's URL, which is stored with each transaction. Servers commonly accept this length.
const maxObserver = 4 << 10

// An instance is a transaction, with the key by which the caller has named it.
type instance struct {
	key
	*wfstate.Transaction
}

func (e *Endpoint) create(ctx context.Context, k key, q request) (_ []*element, err error) {
	if k.transaction != "" {
		return nil, badKey.because("%s goes to the definition's key, which is %s", createInstance, k.endpoint)
	}
	if k.transaction, err = agreement.ParseID(q.transaction); err != nil {
		return nil, invalidData.because("TransactionID: %v", err)
	}
	if k.target, err = agreement.ParseID(q.target); err != nil {
		return nil, invalidName.because("TargetObject: %v", err)
	}
	created, name := []*element{leaf("ProcessInstanceKey", k.String())}, strings.ToLower(q.action)

	// A repeat gets the first answer, even if the configuration has changed since.
	r, err := e.host.Read(ctx)
	if err != nil {
		return nil, err
	}
	if old := wfstate.Get(r, k.transaction); old != nil {
		sameAction := old.Request.Target.ID == k.target && old.Request.Action == name
		if sameAction && old.Request.Observer == q.observer {
			return created, nil
		}
	}
	if err := e.checkObserver(q.observer); err != nil {
		return nil, err
	}
	action, ok := e.config.Actions[name]
	if !ok {
		actions := strings.Join(slices.Sorted(maps.Keys(e.config.Actions)), ", ")
		return nil, badArgument.because("there is no action %.70q: the actions are %s", q.action, actions)
	}
	err = e.host.Do(ctx, engine.Command{WfXML: &wfstate.Command{ID: k.transaction, Create: &wfstate.Request{
		Target: objectstore.Ref{Type: e.config.Type, ID: k.target}, Action: name, Observer: q.observer, Key: k.String(),
		Process: action.Process, Field: e.config.Field, Success: action.Success, Failure: action.Failure, Creates: action.Creates,
		Version: q.version, Namespace: q.space, Correlation: q.correlation,
	}}})
	if refused, ok := errors.AsType[*store.Refused](err); ok {
		c := map[agreement.Code]code{store.CodeLocked: locked, store.CodeUnknown: badTarget}[refused.Code]
		return nil, cmp.Or(c, invalidData).because("%s", refused.Message)
	}
	return created, err
}

func (e *Endpoint) checkObserver(observer string) error {
	u, err := policy.ParseAddress(observer)
	switch {
	case err != nil:
		return badKey.because("ObserverKey: %v", err)
	case len(observer) > maxObserver:
		return badKey.because("ObserverKey has more than %d bytes", maxObserver)
	case !e.config.Allows(u):
		return forbidden.because("the configuration allows no observer at %.200s: add it to wfxml's observers", observer)
	}
	return nil
}

func (e *Endpoint) find(ctx context.Context, k key) (instance, error) {
	if k.transaction == "" {
		return instance{}, badKey.because("this is the definition's key: use the ProcessInstanceKey that %s has returned",
			createInstance)
	}
	id, idErr := agreement.ParseID(k.transaction)
	target, targetErr := agreement.ParseID(k.target)
	if err := cmp.Or(idErr, targetErr); err != nil {
		return instance{}, badKey.because("Key: %v", err)
	}
	r, err := e.host.Read(ctx)
	w := wfstate.Get(r, id)
	err = cmp.Or(err, r.Err)
	if err == nil && (w == nil || w.Request.Target.ID != target) {
		err = badKey.because("there is no transaction %s on %s", id, target)
	}
	return instance{key{k.endpoint, id, target}, w}, err
}

func (e *Endpoint) change(ctx context.Context, i instance, to wfstate.State) ([]*element, error) {
	if to != wfstate.Running && to != wfstate.Terminated {
		return nil, badState.because("%.70s cannot be asked for: ask for %s or %s", to, wfstate.Running, wfstate.Terminated)
	}
	err := e.host.Do(ctx, engine.Command{WfXML: &wfstate.Command{ID: i.transaction, State: to}})
	if refused, ok := errors.AsType[*store.Refused](err); ok {
		return nil, badState.because("%s", refused.Message)
	}
	if err == nil && (to == wfstate.Terminated || i.Request.Process == "") {
		err = e.awaitClosed(ctx, i.transaction)
	}
	return []*element{states("State", to)}, err
}

// awaitClosed waits until a transaction is published or rolled back, which is one step after its state is closed.
// A caller or observer that learns of that state may then read the object at once.
func (e *Endpoint) awaitClosed(ctx context.Context, transaction string) error {
	closed := func(entry machine.Entry) bool { return entry.Closed }
	_, err := e.host.Runner().AwaitEntry(ctx, objectstore.TransactionKey(transaction), closed)
	return err
}

func states(name string, all ...wfstate.State) *element {
	e := parent(name)
	for _, s := range all {
		e.Children = append(e.Children, parent(string(s)))
	}
	return e
}

func lastModified(w *wfstate.Transaction) *element {
	return leaf("LastModified", w.Created.Time().UTC().Format(time.RFC3339))
}

// properties returns the named properties, or all of them if there are no names.
func (i instance) properties(names []string) (picked []*element) {
	all := []*element{
		leaf("Key", i.String()), states("State", i.State),
		states("ValidStates", wfstate.NotRunning, wfstate.Running, wfstate.Completed, wfstate.Abnormal, wfstate.Terminated),
		leaf("ObserverKey", i.Request.Observer), parent("ResultData"), leaf("ProcessDefinitionKey", i.endpoint),
		leaf("Priority", "3"), lastModified(i.Transaction),
	}
	if len(names) == 0 {
		return all
	}
	for _, name := range names {
		property := parent(name)
		if at := slices.IndexFunc(all, func(e *element) bool { return e.name() == name }); at >= 0 {
			property = all[at]
		}
		picked = append(picked, property)
	}
	return picked
}

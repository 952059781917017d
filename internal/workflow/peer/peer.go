// Package peer has the messages between parties' engines: between a submitter and a gateway, and among the sites of
// one instance. Each message may come twice, and in any order, so the package also buffers those that come early.
package peer

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/workflow/jsondata"
	"github.com/synservice/synservice/internal/workflow/plan"
	"github.com/synservice/synservice/internal/workflow/store"
)

const version = 1

// A Kind says what a message is for.
type Kind string

// The kinds. An instance's home is the party that has started it.
const (
	Offer  Kind = "offer"  // a submitter hands a part over to a gateway
	Report Kind = "report" // the gateway reports on the part
	Begin  Kind = "begin"  // the home starts an instance at a site
	State  Kind = "state"  // a site reports a change of one task
	End    Kind = "end"    // the home gives a site the instance's verdict
	Halt   Kind = "halt"   // a site asks the home to end the instance as failed
	Closed Kind = "closed" // a site has nothing left to do
)

// An Instance is the one at the gateway or site that a message is about. From is its submitter, or its home.
type Instance struct {
	ID      string          `json:"id"`
	Process string          `json:"process"`
	From    agreement.Party `json:"from,omitzero"`
	Part    string          `json:"part,omitzero"`
}

// A Message goes from one party's engine to another's, on a link subject. Its Kind says which fields count.
type Message struct {
	Version int  `json:"version,omitzero"`
	Kind    Kind `json:"kind"`
	Instance
	Digest  string                     `json:"digest,omitzero"`
	Sites   map[string]agreement.Party `json:"sites,omitempty"`
	Via     []agreement.Party          `json:"via,omitempty"`
	Input   jsondata.Value             `json:"input,omitzero"`
	State   plan.State                 `json:"state,omitzero"`
	Output  jsondata.Value             `json:"output,omitzero"`
	Reason  string                     `json:"reason,omitzero"`
	Outline jsondata.Value             `json:"outline,omitzero"`
	// Task is an index, since all sites have the same definition.
	Task   int   `json:"task,omitzero"`
	Round  int   `json:"round,omitzero"`
	Forced int   `json:"doom,omitzero"` // the engine's code for why the task was forced to end
	Stuck  bool  `json:"stuck,omitzero"`
	Clock  Clock `json:"past,omitzero"`
}

// A Clock is a vector clock: for each of an instance's outermost tasks, how much of it a site knows to have happened.
type Clock []struct {
	_ struct{} `cbor:",toarray"`
	// Changes counts the task's State messages, and Loops how often its loop has begun anew.
	Changes int `json:"changes,omitzero"`
	Loops   int `json:"loops,omitzero"`
}

// Decode reads a message. After an error it has the fields that could be read.
func Decode(from agreement.Party, data []byte) (m Message, err error) {
	if data, err = jsondata.CompactToDepth(data, jsondata.MaxMessageDepth); err == nil {
		// A value that goes by reference can be fetched only from the party that has sent the reference.
		err = json.Unmarshal(jsondata.Reference.ReplaceAll(data, fmt.Appendf(nil, `{"$$ref":"${1}@%s"}`, from)), &m)
	}
	switch {
	case m.Version > version:
		err = store.Refuse(agreement.CodeVersion, "the link has version %d, and this release knows %d", m.Version, version)
	case err != nil:
		err = store.Refuse(agreement.CodeMalformed, "%v", err)
	}
	return m, err
}

// Check validates a message whose Instance is canonical, and that its sender may send it.
func (m *Message) Check(from, to agreement.Party) error {
	for _, value := range []*jsondata.Value{&m.Input, &m.Output, &m.Outline} {
		*value, _ = jsondata.CompactToDepth(*value, jsondata.MaxMessageDepth)
		if len(*value) > jsondata.MaxBytes+jsondata.MaxBytes/8 { // Decode may have put a longer name into each reference
			return store.Refuse(agreement.CodeLimit, "a value has %d bytes, and the limit is %d", len(*value), jsondata.MaxBytes)
		}
	}
	m.Reason = store.Clip(m.Reason)
	onlyFromHome := m.Kind == Offer || m.Kind == Begin || m.Kind == End
	aboutPart := m.Kind == Offer || m.Kind == Report
	if from == to || m.From == "" || onlyFromHome && m.From != from || aboutPart != (m.Part != "") {
		return store.Refuse(agreement.CodeNotAParty, "%s cannot send this about an instance of %.70s", from, m.From)
	}
	knownTask := m.Task >= 0 && m.Task < len(m.Clock) && len(m.Clock) <= plan.MaxTasks
	knownState := slices.Contains([]plan.State{plan.Executing, plan.Done, plan.Failed, plan.TimedOut}, m.State)
	if onlyFromHome || aboutPart || m.Kind == Halt || m.Kind == Closed || m.Kind == State && knownTask && knownState {
		return nil
	}
	return store.Refuse(agreement.CodeMalformed, "this is no valid message between sites")
}

// An Update is the content of a State or End message, in the form in which it is buffered.
type Update struct {
	State  plan.State     `cbor:"1,keyasint,omitempty"`
	Output jsondata.Value `cbor:"2,keyasint,omitempty"`
	Reason string         `cbor:"3,keyasint,omitempty"`
	Round  int            `cbor:"4,keyasint,omitempty"`
	Forced int            `cbor:"5,keyasint,omitempty"`
	Clock  Clock          `cbor:"6,keyasint,omitempty"`
	Stuck  bool           `cbor:"7,keyasint,omitempty"`
}

// Update returns the message's content. An End with any other verdict than done counts as a failure.
func (m *Message) Update() *Update {
	u := &Update{m.State, m.Output, m.Reason, m.Round, m.Forced, m.Clock, m.Stuck}
	if m.Kind == End {
		u.Clock = nil
		if u.State != plan.Done {
			u.State = plan.Failed
		}
	}
	return u
}

// bufferKey is for one change of a task, or with task -1 for the instance's end. It includes the sender,
// so that one party's messages cannot take the place of another's.
func bufferKey(instance machine.Key, from agreement.Party, task, change int) machine.Key {
	return machine.Key{Group: "\x00s" + store.Hash(instance.Group, instance.Name, string(from), fmt.Sprint(task, change))}
}

// Buffer keeps a State or End message that has arrived out of order. It is a closed entry, so that it costs no memory
// and needs no clearing away.
func Buffer(w store.Writer, instance machine.Key, from agreement.Party, m Message) {
	key := bufferKey(instance, from, -1, 0)
	if m.Kind == State {
		key = bufferKey(instance, from, m.Task, m.Clock[m.Task].Changes)
	}
	if !store.Has(w, key) {
		store.PutClosed(w, key, m.Update())
	}
}

// BufferedChange returns a task's change with this number, or nil.
func BufferedChange(r store.Reader, instance machine.Key, from agreement.Party, task, change int) *Update {
	return store.Load[Update](r, bufferKey(instance, from, task, change))
}

// BufferedEnd returns the home's verdict, or nil.
func BufferedEnd(r store.Reader, instance machine.Key, home agreement.Party) *Update {
	return BufferedChange(r, instance, home, -1, 0)
}

package engine

import (
	"fmt"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/queue/codec"
	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	errandGroup = "\x00errand"
	// remindMargin is how long after its deadline a result may be missing, before the outcome is said again.
	remindMargin = 30 * time.Second
)

// A Verb says what an errand does.
type Verb string

// The verbs.
const (
	Say     Verb = "say"     // submit an outcome
	Respond Verb = "respond" // accept a received document, or with Reason refuse it
	Ask     Verb = "ask"     // whether an agreement or a conversation has ended already
)

// An Errand is a word to the hub or to the conversation manager. It outlives whoever gave it.
type Errand struct {
	Verb Verb `cbor:"1,keyasint"`
	// Wait is for the end that it concerns.
	Wait    Wait          `cbor:"2,keyasint"`
	Outcome Data          `cbor:"3,keyasint,omitempty"`
	Talk    *Conversation `cbor:"4,keyasint,omitempty"`
	Digest  string        `cbor:"5,keyasint,omitempty"`
	// Document is the response.
	Document Data    `cbor:"6,keyasint,omitempty"`
	Reason   string  `cbor:"7,keyasint,omitempty"`
	Trouble  Trouble `cbor:"8,keyasint,omitzero"`
	Round    int     `cbor:"9,keyasint,omitempty"`
}

func errandKey(verb Verb, t topic) machine.Key {
	return machine.Key{Group: errandGroup, Name: string(verb) + string(t[:])}
}

// Errand returns the errand under a key, or nil.
func (r *Reader) Errand(key machine.Key) *Errand { return loadOpen[Errand](r, key) }

// give leaves an errand that is under way as it is: the first word stands.
func (s *step) give(e Errand) {
	e.Wait.Page = 0
	key := errandKey(e.Verb, e.Wait.topic())
	_, ended := s.get(e.Wait.topic().pointer())
	if _, given := s.getOpen(key); !given && !ended {
		s.putErrand(key, &e)
	}
}

func (s *step) putErrand(key machine.Key, e *Errand) {
	entry := machine.Entry{Due: e.Trouble.Until.Time()}
	if e.Trouble.Until == 0 {
		e.Round++
		entry.Work = machine.Work{Kind: WorkErrand + string(e.Verb), ID: fmt.Sprint(e.Round, e.Digest)}
	}
	entry.Value = codec.Encode(e)
	s.put(key, entry)
}

// say submits an outcome, again and again until its result has come.
func (s *step) say(o agreement.Outcome) {
	data, err := o.MarshalJSON()
	s.fail(err)
	s.give(Errand{Verb: Say, Wait: resultWait(o.Terms()), Outcome: data})
}

func resultWait(terms agreement.Terms) Wait {
	return Wait{Type: TypeResult, Key: terms.ID, ID: string(terms.Key())}
}

func (s *step) errandDone(key machine.Key, a *Answer) {
	switch e := s.Errand(key); {
	case e == nil:
	case a.Fault != "":
		e.Trouble.add(a.Fault, s.now)
		s.putErrand(key, e)
	case a.Event == nil && e.Verb == Say:
		// A hub that is restored from a backup may lose it.
		e.Trouble = Trouble{Until: max(codec.At(a.Until), s.now).Add(remindMargin)}
		s.putErrand(key, e)
	default:
		s.delete(key)
		if a.Event != nil && a.Event.checkEnd() == nil {
			s.post(*a.Event, 0)
		}
	}
}

func (s *step) remind(key machine.Key) {
	if e := s.Errand(key); e != nil {
		e.Trouble.Until = 0
		s.putErrand(key, e)
	}
}

// decided clears away what an agreement or a conversation has needed.
func (s *step) decided(e *Event, exact topic) {
	if !(Wait{Type: e.Type}).followed() {
		return
	}
	// A conversation can end before the task that sends it has heard of its start. It must stay that task's meanwhile.
	if held := loadOpen[talk](s.Reader, talkKey(exact)); held != nil && held.Holder != nil {
		holder := loadOpen[Scope](s.Reader, held.Holder.To.key())
		if holder != nil && holder.Tasks[held.Holder.Task].Stage == sending {
			s.use(*holder.Tasks[held.Holder.Task].Talk)
		}
	}
	for _, key := range []machine.Key{errandKey(Say, exact), errandKey(Respond, exact), errandKey(Ask, exact), talkKey(exact)} {
		if _, open := s.getOpen(key); open {
			s.delete(key)
		}
	}
}

// errandTrouble is why a wait's errand has not got through.
func (r *Reader) errandTrouble(w Wait) (trouble Trouble) {
	for _, verb := range []Verb{Say, Respond} {
		if e := r.Errand(errandKey(verb, w.topic())); e != nil {
			trouble = e.Trouble
		}
	}
	return trouble
}

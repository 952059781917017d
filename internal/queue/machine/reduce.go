package machine

import "bytes"

// A Reducer lets a reader scan a large state in little memory. Its functions replace the value of each open entry and
// the data of each undelivered output by the little that the reader needs. An entry that is reduced to nil is dropped.
type Reducer struct {
	Entry  func(Change) []byte
	Output func(Output) []byte
}

// ReducedBy makes a new State keep only what r returns, and no closed entries and no feeds. A nil r changes nothing.
// No machine may run on a reduced State.
func (s *State) ReducedBy(r *Reducer) *State {
	s.reducer = r
	return s
}

func (r *Reducer) change(c Change) Change {
	var value []byte
	if !c.Entry.Closed {
		value = r.Entry(c)
	}
	return Change{c.Key, Entry{Value: value, Closed: value == nil, Deleted: value == nil}}
}

// keepOutput returns an output as the state keeps it. That is a copy, so it does not hold a whole record in memory.
func (s *State) keepOutput(o Output) Output {
	if s.reducer != nil {
		return Output{Data: s.reducer.Output(o)}
	}
	return Output{o.Subject, bytes.Clone(o.Data), bytes.Clone(o.Receipt)}
}

// dropHistory frees what a reduced state does not keep.
func (s *State) dropHistory() {
	if s.reducer != nil {
		s.closed = NewTree(closedRef.less)
		clear(s.feeds)
	}
}

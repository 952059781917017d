package sim

import "github.com/synservice/synservice/internal/queue/machine"

// bugs are put in on purpose, to show that the checks can fail. None of them touches production code.
type bugs struct {
	noFencing     bool // a stale replica's record is appended all the same
	expireFirst   bool // what is due on the wall clock expires before the backlog is read
	announceFirst bool // announcements go out before the commit
	workFirst     bool // work is handed out before the input is read to its end
	noteFirst     bool // delivery is noted before the relay is stored
	noTicks       bool // deadlines wait for other input
	handOverFirst bool // the application gets a document as agreed once it has accepted it
	crashRejects  bool // a handler's crash counts as a rejection

	freshKeys  bool // each call of a handler has a new key
	faultFails bool // a handler's lost answer counts as its failure
	ownWord    bool // an engine takes its own word for the result

	wrap func(machine.Machine) machine.Machine
}

package machine

// A Queue names a machine's three streams, and the subjects that lead into them.
type Queue struct {
	// Name is made of letters, digits, "-" and "_".
	Name string
	// Subjects are those of the input. A message there is one JSON value, or an array of them.
	Subjects []string
	// Replicas is how many servers hold each stream. An existing stream with fewer is refused as unsafe.
	Replicas int
	// MaxBytes limits each stream that is created, unless it is 0. A full stream refuses writes, and discards nothing.
	MaxBytes int64
}

// InternalPrefix starts every subject that only a queue's own processes use. It lies outside users' namespaces, because a
// wildcard subscriber there would receive a commit even if the stream then refused it.
const InternalPrefix = "_queues."

// Subject returns one of the queue's internal subjects.
func (q Queue) Subject(part string) string { return InternalPrefix + q.Name + "." + part }

// ControlSubject is the subject of ticks, holds and resumes in the input.
func (q Queue) ControlSubject() string { return q.Subject("control") }

// Self is the subject of input that the queue's own processes write: commands, answers to work, and receipts.
func (q Queue) Self() string { return q.Subject("self") }

// InputStream is the name of the stream that the machine reads.
func (q Queue) InputStream() string { return q.Name + "_input" }

// JournalStream is the name of the stream of its commits.
func (q Queue) JournalStream() string { return q.Name + "_journal" }

// CheckpointStream is the name of the stream of its checkpoints.
func (q Queue) CheckpointStream() string { return q.Name + "_checkpoints" }

package keys

// A Kind says what a member of a hub is.
type Kind string

// The kinds of member.
const (
	Party    Kind = "party"
	Listener Kind = "listener"
	Topic    Kind = "topic"
	Operator Kind = "operator"
)

package keys

// HubName is the hub's name in a list of keys. No member can have that name.
const HubName = "@hub"

// A Kind says what a member of a hub is.
type Kind string

// The kinds of member.
const (
	Party    Kind = "party"
	Listener Kind = "listener"
	Topic    Kind = "topic"
	Operator Kind = "operator"
	// Invitation is the kind of a file with which a party can only join.
	Invitation Kind = "invitation"
)

// Package subject is the one place that knows the names of subjects and streams.
package subject

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/synservice/synservice/internal/queue/machine"
)

// A Namespace keeps one service's subjects and streams apart from another's. The zero value is "syn".
type Namespace string

// Hub is the service's name where a subject names a sender. No party can have it, since their names are lower-case.
const Hub = "HUB"

// Adopt is where a restore gives the backup's registry to nodes that have no credentials. A node's broker demands them in
// every namespace, so the subject is in none.
const Adopt = "_nodes.adopt"

// A namespace has no "_", which separates the parts of a stream's name.
var namespacePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,31}$`)

// ParseNamespace checks a namespace that a user gave.
func ParseNamespace(s string) (Namespace, error) {
	if s != "" && !namespacePattern.MatchString(s) {
		return "", fmt.Errorf("namespace %q must be 1 to 32 lower-case letters, digits and -", s)
	}
	return Namespace(s), nil
}

func (n Namespace) String() string { return cmp.Or(string(n), "syn") }

// Outcome is where a party publishes its outcomes.
func (n Namespace) Outcome(party string) string { return n.String() + ".outcome." + party }

// Result is where a party or listener receives results live.
func (n Namespace) Result(party string) string { return n.String() + ".result." + party }

// Refused is where a party learns that its input was refused.
func (n Namespace) Refused(party string) string { return n.String() + ".refused." + party }

// Bookmark is where a party stores how far it has read its feed.
func (n Namespace) Bookmark(party string) string { return n.String() + ".bookmark." + party }

// Pattern is where a party stores and removes its patterns.
func (n Namespace) Pattern(party string) string { return n.String() + ".pattern." + party }

// Reinstate is where a party resubmits a signed result that the hub lost in a restore.
func (n Namespace) Reinstate(party string) string { return n.String() + ".reinstate." + party }

// Trust is where the hub puts changes to its registry into the outcome log.
func (n Namespace) Trust() string { return n.String() + ".trust" }

// Secrets is where the hub's nodes give each other its private keys. No stream stores it, and no member's account imports it.
func (n Namespace) Secrets() string { return n.String() + ".secrets" }

// Consumer is where the broker redirects a party's request to create a JetStream consumer on one of its streams. The
// service creates it, so that the party cannot have messages delivered to a subject of its choice.
func (n Namespace) Consumer(stream, name string) string {
	return n.String() + ".consumer." + stream + "." + name
}

// Query is where a party sends a query to the service.
func (n Namespace) Query(party, query string) string {
	return n.String() + ".query." + party + "." + query
}

// Operator is where the operator sends a query to the service.
func (n Namespace) Operator(query string) string { return n.String() + ".operator." + query }

// Mail is the subject of a party's mailbox, for messages from another party or from [Hub].
func (n Namespace) Mail(to, from string) string { return n.String() + ".mail." + to + "." + from }

// ParseMail is the reverse of Mail.
func (n Namespace) ParseMail(subject string) (to, from string, ok bool) {
	return n.parse(subject, ".mail.")
}

func (n Namespace) parse(subject, infix string) (to, from string, ok bool) {
	rest, ok := strings.CutPrefix(subject, n.String()+infix)
	if !ok {
		return "", "", false
	}
	return strings.Cut(rest, ".")
}

// HubQueue is the SynService's queue. Its input is the outcome log.
func (n Namespace) HubQueue(replicas int) machine.Queue {
	// ">" also stores outcomes whose sender has a dot in its name, so that they are refused and not lost.
	subjects := []string{n.Outcome(">"), n.Bookmark("*"), n.Reinstate("*"), n.Pattern("*"), n.Trust()}
	return machine.Queue{Name: n.String() + "_hub", Subjects: subjects, Replicas: replicas}
}

// PartyQueue is the queue of a party's conversation manager. Its input is the party's mailbox.
func (n Namespace) PartyQueue(party string, replicas int) machine.Queue {
	return machine.Queue{Name: n.String() + "_party_" + party, Subjects: []string{n.Mail(party, "*")}, Replicas: replicas}
}

// Documents is the object store that holds a party's large documents.
func (n Namespace) Documents(party string) string { return n.String() + "_documents_" + party }

// Event is where a party's own programs post events for its processes.
func (n Namespace) Event(party string) string { return n.String() + ".event." + party }

// Link is the subject of a party's process engine, for messages from another party's engine.
func (n Namespace) Link(to, from string) string { return n.String() + ".link." + to + "." + from }

// ParseLink is the reverse of Link.
func (n Namespace) ParseLink(subject string) (to, from string, ok bool) {
	return n.parse(subject, ".link.")
}

// EngineQueue holds a party's processes, events and business objects.
func (n Namespace) EngineQueue(party string, replicas int) machine.Queue {
	subjects := []string{n.Event(party), n.Link(party, "*")}
	return machine.Queue{Name: n.String() + "_engine_" + party, Subjects: subjects, Replicas: replicas}
}

// ConversationScope starts the scope of each agreement of a conversation: pip/<code>/<initiator>/<mode>/<sync>.
const ConversationScope = "pip/"

// IsConversation reports whether a scope is reserved for conversations. Its other parts may be anything.
func IsConversation(scope string) bool { return strings.HasPrefix(scope, ConversationScope) }

// BridgeQueue holds the messages that a party's bridge exchanges with other firms. Only the party itself writes to it.
func (n Namespace) BridgeQueue(party string, replicas int) machine.Queue {
	return machine.Queue{Name: n.String() + "_bridge_" + party, Replicas: replicas}
}

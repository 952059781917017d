package subject

import "strings"

// ConversationScope starts the scope of each agreement of a conversation: pip/<code>/<initiator>/<mode>/<sync>.
const ConversationScope = "pip/"

// IsConversation reports whether a scope is reserved for conversations. Its other parts may be anything.
func IsConversation(scope string) bool { return strings.HasPrefix(scope, ConversationScope) }

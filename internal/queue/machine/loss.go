package machine

// Lost stands in the input for a message that damage has destroyed, and whose loss an operator has accepted.
const Lost Control = "lost"

// RetainedFrom is a key in the metadata of an input's stream. Retention has removed no message from this sequence on, so one
// that is missing there was lost. Without the key, a stream's start is taken as it is.
const RetainedFrom = "synservice_retained_from"

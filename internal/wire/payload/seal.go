package payload

// A SealKeyRequest asks for a party's public sealing key.
type SealKeyRequest struct {
	Party string `json:"party"`
	// Publish first makes a key the asker's own, on condition that its present one is Replaces.
	Publish  string `json:"publish,omitempty"`
	Replaces string `json:"replaces,omitempty"`
}

// A SealKey is an age recipient, or is empty. Nothing can be sealed for a party that is Hosted or a StandIn.
type SealKey struct {
	Key     string `json:"key,omitempty"`
	Hosted  bool   `json:"hosted,omitzero"`
	StandIn bool   `json:"stand_in,omitzero"`
}

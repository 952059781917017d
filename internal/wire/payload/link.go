package payload

import "github.com/go-json-experiment/json"

// ContinuesInstance reports whether a message between engines belongs to an instance that its recipient already takes
// part in. The hub never throttles those. Package peer has the whole message.
func ContinuesInstance(link []byte) bool {
	var fields struct {
		Kind string `json:"kind"`
	}
	return json.Unmarshal(link, &fields) == nil && fields.Kind != "" && fields.Kind != "offer" && fields.Kind != "begin"
}

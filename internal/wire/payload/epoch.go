package payload

import (
	"bytes"
	"fmt"
	"time"
)

// An Epoch is the hub's history since its last restore. All fields are zero if it was never restored.
type Epoch struct {
	// ID is greater after each restore, and stays below 2^53.
	ID uint64 `json:"epoch"`
	// Backup is when the backup was taken. What was stored after that is lost.
	Backup   time.Time `json:"backup,omitzero"`
	Restored time.Time `json:"restored,omitzero"`
	// Reinstates means that the hub has credentials, and so takes its signed results back.
	Reinstates bool `json:"reinstates,omitzero"`
	// Held means that the hold which the restore began has not ended.
	Held bool `json:"held,omitzero"`
	// HandedBack means that the asker has sent its HandBack for this epoch.
	HandedBack bool `json:"handed_back,omitzero"`
	// Back and Awaited are the parties that have handed back, and those that have not. Only the operator gets them.
	Back    []string `json:"back,omitempty"`
	Awaited []string `json:"awaited,omitempty"`
}

// A HandBack, on a party's reinstate subject, says that the party has handed back all of its results in an epoch.
type HandBack struct {
	Epoch uint64 `json:"handed_back"`
}

// FeedItem returns a result with its position as a further field, as HTTP and "partner watch --json" show it.
func FeedItem(result []byte, position uint64, afterRestore bool) []byte {
	item := fmt.Appendf(nil, `%s,"position":%d`, bytes.TrimSuffix(result, []byte("}")), position)
	if afterRestore {
		item = append(item, `,"after_restore":true`...)
	}
	return append(item, '}')
}

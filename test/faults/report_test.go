//go:build unix

package faults

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A measurement is what one fault cost. The figures are reported and never asserted: they depend on the machine.
type measurement struct {
	kind, victim string
	// agreements and conversations are the longest that a client was without service.
	agreements, conversations time.Duration
	// election is zero if the hub's streams needed none.
	election time.Duration
	// rejoining is the longest wait for an agreement while the victim came back, which can cause another election.
	rejoining, reelection time.Duration
	took                  time.Duration
}

func (m measurement) String() string {
	return fmt.Sprintf("%s %-22s %2s: agreements %4.1f s, election %4.1f s, conversations %4.1f s, rejoining %4.1f s (election %4.1f s), whole after %4.1f s",
		time.Now().Add(-m.took).Format(time.TimeOnly), m.kind, m.victim,
		m.agreements.Seconds(), m.election.Seconds(), m.conversations.Seconds(), m.rejoining.Seconds(), m.reelection.Seconds(), m.took.Seconds())
}

func table(all []measurement) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, "seconds, median / worst\tfaults\tagreements\telection\tafter election\tconversations\trejoining")
	for _, k := range kinds {
		var agreements, election, after, conversations, rejoining []time.Duration
		for _, m := range all {
			if m.kind != k.name {
				continue
			}
			agreements, conversations = append(agreements, m.agreements), append(conversations, m.conversations)
			if m.election > 0 {
				election, after = append(election, m.election), append(after, m.agreements-m.election)
			}
			if m.victim != "" {
				rejoining = append(rejoining, m.rejoining)
			}
		}
		if len(agreements) == 0 {
			continue
		}
		_, _ = fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%s\t%s\t%s\n", k.name, len(agreements),
			spread(agreements), spread(election), spread(after), spread(conversations), spread(rejoining))
	}
	_ = w.Flush() // into memory
	return out.String()
}

func spread(ds []time.Duration) string {
	if len(ds) == 0 {
		return "-"
	}
	slices.Sort(ds)
	median := (ds[(len(ds)-1)/2] + ds[len(ds)/2]) / 2
	return fmt.Sprintf("%.1f / %.1f", median.Seconds(), ds[len(ds)-1].Seconds())
}

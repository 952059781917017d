package bridging

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/synservice/synservice/internal/base/edi"
)

// numberEpoch starts the bridge's own control numbers, which are at least the seconds since then. That keeps them clear
// of what an ERP or an earlier gateway has counted up from 1, and of those from before a hub was replaced.
var numberEpoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// The two levels at which a control number must not repeat.
const (
	interchangeLevel = "interchange "
	groupLevel       = "group "
)

func numberID(level, number string) ID { return ID(level + strings.TrimLeft(number, "0")) }

func claimsOf(n edi.Numbers) []ID {
	if n.Syntax == edi.X12 {
		return []ID{numberID(interchangeLevel, n.Interchange), numberID(groupLevel, n.Group)}
	} else if n.Syntax != "" {
		return []ID{numberID(interchangeLevel, n.Interchange)}
	}
	return nil
}

// number leaves an interchange its own control numbers, unless the counterpart has had one of them, or it has none yet.
func (s step) number(id ID, out *Outgoing, hasNone bool) {
	taken := func(claim ID) bool { return load[ID](s, kindNumber, claim) != nil }
	for n := &out.Numbers; hasNone || slices.ContainsFunc(claimsOf(*n), taken); hasNone = false {
		out.Number = max(out.Number, s.lastNumber(), uint64(max(s.tx.Now().Sub(numberEpoch), 0)/time.Second)) + 1
		n.Interchange = strconv.FormatUint(out.Control(), 10)
		if n.Syntax == edi.X12 || n.Group != "" {
			n.Group = n.Interchange
		}
	}
	s.claim(id, out)
}

// Control is the control number that the bridge has chosen, if it has. Number counts on when this one wraps.
func (out *Outgoing) Control() uint64 { return (out.Number-1)%edi.MaxControlNumber + 1 }

func (s step) lastNumber() uint64 { return *cmp.Or(load[uint64](s, kindCounter, ""), new(uint64)) }

func (s step) claim(id ID, out *Outgoing) {
	for _, claim := range claimsOf(out.Numbers) {
		if holder := load[ID](s, kindNumber, claim); holder == nil || *holder != id {
			putClosed(s, kindNumber, claim, &id)
		}
	}
	if out.Number > s.lastNumber() {
		putClosed(s, kindCounter, "", &out.Number)
	}
}

package demo

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/fatih/color"
	"github.com/mitchellh/go-wordwrap"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/conversation"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/cli"
)

// reasonWidth keeps the lines within 90 columns.
const reasonWidth = 62

var (
	bold  = color.New(color.Bold).Sprint
	faint = color.New(color.Faint).Sprint
	good  = color.New(color.FgGreen).Sprint
	bad   = color.New(color.FgRed, color.Bold).Sprint
)

// A report prints how each side has ended, and compares the sides by their own records.
type report struct {
	w         io.Writer
	json      bool
	chapters  int
	total     map[conversation.Mode]int
	disagreed map[conversation.Mode]int
	err       error
}

func (r *report) printf(format string, args ...any) {
	if !r.json && r.err == nil {
		_, r.err = fmt.Fprintf(r.w, format, args...)
	}
}

func (r *report) chapter(title, story string) {
	r.chapters++
	r.printf("\n%s\n   %s\n", bold(fmt.Sprintf("%d. %s", r.chapters, title)), story)
}

// count records one conversation, and reports whether its sides agree.
func (r *report) count(what string, sides bothSides) bool {
	c := sides[0]
	agree := c.State == sides[1].State
	r.total[c.Sync]++
	if !agree {
		r.disagreed[c.Sync]++
	}
	if r.json && r.err == nil {
		r.err = cli.PrintJSON(r.w, struct {
			What string `json:"what"`
			conversation.Ref
			Sync    conversation.Mode                   `json:"sync"`
			Beliefs map[agreement.Party]agreement.State `json:"beliefs"`
			Agree   bool                                `json:"agree"`
		}{what, c.Ref, c.Sync, map[agreement.Party]agreement.State{c.Initiator: c.State, c.Responder: sides[1].State}, agree})
	}
	return agree
}

func (r *report) step(what string, sides bothSides) {
	c := sides[0]
	initiator, responder := fmt.Sprint(c.Initiator, ": ", c.State), fmt.Sprint(c.Responder, ": ", sides[1].State)
	r.printf("   %-14s  %-4s  %-6s  %-16s  %-16s  %s\n", what, c.PIP, c.ID, initiator, responder, label(r.count(what, sides)))
}

func (r *report) beliefs(what string, sides bothSides) {
	c := sides[0]
	r.printf("\n   sync %s, order %s: %s\n", c.Sync, c.ID, label(r.count(what, sides)))
	const indent = "                       "
	for i, party := range []agreement.Party{c.Initiator, c.Responder} {
		why := text.SingleLine(sides[i].Reason)
		if i == 1 && why != "" && sides[1].Reason == c.Reason {
			why = "the same result, with the same reason"
		}
		lines := strings.Split(wordwrap.WrapString(why, reasonWidth), "\n")
		r.printf("%s\n", strings.TrimRight(fmt.Sprintf("     %-7s  %s  %s", party+":", sides[i].State, faint(strings.Join(lines, "\n"+indent))), " "))
	}
}

func label(agree bool) string {
	if agree {
		return good("they agree")
	}
	return bad("they DISAGREE")
}

func (r *report) conclude() error {
	r.printf("\n%s\n", bold("In all"))
	for _, mode := range []conversation.Mode{conversation.None, conversation.Full} {
		r.printf("   With sync %s, the sides ended with different answers in %d of %d conversations.\n",
			mode, r.disagreed[mode], r.total[mode])
	}
	r.printf("\nNext: \"synservice serve\" starts a hub, and \"partner --help\" shows how to take part.\n")
	if r.disagreed[conversation.Full] > 0 {
		return errors.New("a synced conversation ended with two answers")
	}
	return r.err
}

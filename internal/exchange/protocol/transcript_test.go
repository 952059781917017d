package protocol_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/exchange/protocol"
	"github.com/synservice/synservice/pip"
)

var update = flag.Bool("update", false, "write what happened into the transcripts; read the difference before you commit it")

// TestTranscripts plays testdata/*.txt. A blank line starts a new story, and its first line is its name.
// Each command must cause exactly the "=>" lines below it. Documents are single words: those that start with
// "malformed" fail base validation, and "unwanted" is refused.
//
//	buyer starts PIP DOCUMENT [MODE] [await] [notify=NAME] [ack=DURATION] [validate=DURATION]
//	PARTY accepts [RESPONSE] | rejects REASON | parks | status | receives SENDER BYTES
//	lose|hold|pass|repeat SENDER TYPE | release | block mail
//	stop|start|idle NODE | wait DURATION
func TestTranscripts(t *testing.T) {
	files := must(filepath.Glob("testdata/*.txt"))
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		var played []string
		for story := range strings.SplitSeq(strings.TrimSpace(string(must(os.ReadFile(file)))), "\n\n") {
			lines := strings.Split(story, "\n")
			t.Run(strings.TrimPrefix(lines[0], "# "), func(t *testing.T) {
				w := newWorld()
				got := w.run(lines)
				played = append(played, strings.Join(got, "\n"))
				if !slices.Equal(got, lines) && !*update {
					t.Errorf("%s has\n%s\n\nand this happened\n%s", file, story, strings.Join(got, "\n"))
				}
				buyer, seller := w.conversation(w.nodes["buyer"]), w.conversation(w.nodes["seller"])
				if buyer.Terms.Mode != protocol.None && buyer.End != "" && seller.End != "" && buyer.End != seller.End {
					t.Errorf("the buyer ended with %s, and the seller with %s", buyer.End, seller.End)
				}
			})
		}
		if *update {
			must(0, os.WriteFile(file, []byte(strings.Join(played, "\n\n")+"\n"), 0o666))
		}
	}
}

func (w *world) run(lines []string) (got []string) {
	for _, line := range lines {
		if strings.HasPrefix(line, "=>") {
			continue
		}
		w.log = nil
		w.play(strings.Fields(line))
		w.settle()
		got = append(got, line)
		for _, effect := range w.log {
			got = append(got, "=> "+effect)
		}
	}
	return got
}

func (w *world) play(words []string) {
	rest := strings.Join(words[1:], " ")
	switch words[0] {
	case "#":
	case "wait":
		w.wait(must(time.ParseDuration(rest)))
	case "stop", "start":
		w.nodes[rest].stopped = words[0] == "stop"
	case "idle":
		w.nodes[rest].idle = true
	case "lose", "hold", "pass":
		w.losing[rest], w.holding[rest] = words[0] == "lose", words[0] == "hold"
	case "block":
		w.undeliverable = true
	case "repeat":
		w.post(w.last[rest].subject, w.last[rest].data)
	case "release":
		w.post(w.held[0].subject, w.held[0].data)
		w.held = w.held[1:]
	default:
		w.act(w.nodes[words[0]], words[1], words[2:])
	}
}

func (w *world) act(n *node, verb string, args []string) {
	rest := strings.Join(args, " ")
	decision := protocol.Command{Verb: protocol.ContentVerdict, About: w.conversation(n).In.Digest}
	switch verb {
	case "starts":
		w.start(n, args)
	case "accepts":
		decision.Decision = protocol.Accepted
		w.command(n, decision, rest)
	case "rejects":
		decision.Decision, decision.Reason = protocol.Rejected, rest
		w.command(n, decision, "")
	case "parks":
		decision.Decision = protocol.Parked
		w.command(n, decision, "")
	case "receives":
		w.post(ns.Mail(n.name, args[0]), []byte(strings.ReplaceAll(strings.Join(args[1:], " "), "SUM", string(protocol.Sum([]byte("order"))))))
	case "status":
		w.status(w.conversation(n))
	default:
		panic("unknown verb " + verb)
	}
}

func (w *world) start(n *node, args []string) {
	p := must(pip.Builtin().Lookup(pip.Code(args[0])))
	w.ref = protocol.Ref{ID: "PO-1", PIP: p.Code, Initiator: "buyer", Responder: "seller"}
	terms, options := protocol.NewTerms(protocol.Full, p.Limits), protocol.Options{}
	for _, arg := range args[2:] {
		switch name, value, _ := strings.Cut(arg, "="); name {
		case "await":
			options.AwaitCorrection = true
		case "notify":
			terms.Notify = []agreement.Party{agreement.Party(value)}
		case "ack":
			must(0, terms.TimeToAck.Set(value))
		case "validate":
			must(0, terms.TimeToValidate.Set(value))
		default:
			terms.Mode = protocol.Mode(name)
		}
	}
	w.command(n, protocol.Command{Verb: protocol.Start, Terms: &terms, Options: &options}, args[1])
}

func (w *world) status(c *protocol.Conversation) {
	line := string(c.End)
	if what, until := c.Awaiting(); what != "" && until.IsZero() {
		line = "awaits " + what
	} else if what != "" {
		line = fmt.Sprintf("awaits %s until %s", what, until.Format("Jan 2 15:04"))
	}
	if work := c.Work(); work != "" {
		line += "; work: " + string(work)
	}
	w.logf("%s", line)
}

package decide_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/base/text"
	"github.com/synservice/synservice/internal/hub/decide"
	"github.com/synservice/synservice/internal/queue/machine"
	"github.com/synservice/synservice/internal/wire/deadletter"
)

// TestTranscripts plays testdata/*.txt. A blank line starts a new story, at 09:00 on an empty service,
// and a story's first line is its name. Each command must cause exactly the "=>" lines below it.
//
//	PARTY success|failure ID with PARTY,PARTY [FIELD=VALUE ...]
//	PARTY sends BYTES
//	PARTY hands back
//	wait DURATION | hold | resume | restore AGE-OF-BACKUP
//	status ID | feed NAME | refusals
func TestTranscripts(t *testing.T) {
	files := must(filepath.Glob("testdata/*.txt"))
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for _, file := range files {
		for story := range strings.SplitSeq(strings.TrimSpace(string(must(os.ReadFile(file)))), "\n\n") {
			lines := strings.Split(story, "\n")
			t.Run(strings.TrimPrefix(lines[0], "# "), func(t *testing.T) {
				s, got := newService(t), []string{}
				for _, line := range lines {
					if !strings.HasPrefix(line, "=>") {
						got = append(got, line)
						for _, effect := range s.play(line) {
							got = append(got, "=> "+effect)
						}
					}
				}
				if !slices.Equal(got, lines) {
					t.Errorf("%s has\n%s\n\nand this happened\n%s", file, story, strings.Join(got, "\n"))
				}
			})
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type service struct {
	*machine.Memory
	t       *testing.T
	now     time.Time
	results map[agreement.Key]string
}

func newService(t *testing.T) *service {
	return &service{machine.NewMemory(decide.Machine{}), t, time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC), map[agreement.Key]string{}}
}

func (s *service) send(party string, data []byte) machine.Effects {
	return must(s.Append(s.now, "syn.outcome."+party, data))
}

func (s *service) play(line string) []string {
	words := strings.Fields(line)
	switch words[0] {
	case "#":
		return nil
	case "wait":
		s.now = s.now.Add(must(time.ParseDuration(words[1])))
		return s.describe(must(s.Control(s.now, machine.Tick)))
	case "hold", "resume":
		return s.describe(must(s.Control(s.now, machine.Control(words[0]))))
	case "restore":
		must(s.Control(s.now, machine.Hold))
		backup := s.now.Add(-must(time.ParseDuration(words[1])))
		return s.describe(must(s.Append(s.now, "_queues.syn_hub.self", decide.RestoreRecord(backup, s.now))))
	case "status":
		return s.status(words[1])
	case "feed":
		return s.feed(words[1], func(e machine.Entry) string {
			result := must(decide.Result(e))
			return must(agreement.ParseResult(result)).ID + " " + s.result(result)
		})
	case "refusals":
		return s.feed(deadletter.Feed, func(e machine.Entry) string {
			r := parseRefusal(e.Value)
			return fmt.Sprintf("%s from %s at %s", r.Code, r.Party, r.Position)
		})
	}
	if words[1] == "hands" {
		data := fmt.Appendf(nil, `{"handed_back": %d}`, must(decide.Epoch(s.State)).ID)
		return s.describe(must(s.Append(s.now, "syn.reinstate."+words[0], data)))
	}
	if _, data, raw := strings.Cut(line, " sends "); raw {
		return s.describe(s.send(words[0], []byte(data)))
	}
	outcome := map[string]any{"outcome": words[1], "id": words[2], "parties": strings.Split(words[0]+","+words[4], ",")}
	for _, word := range words[5:] {
		field, value, _ := strings.Cut(word, "=")
		outcome[field] = value
		if field == "notify" {
			outcome[field] = strings.Split(value, ",")
		}
	}
	return s.describe(s.send(words[0], must(json.Marshal(outcome))))
}

func parseRefusal(data []byte) (r agreement.Refusal) {
	return must(r, json.Unmarshal(data, &r))
}

func (s *service) describe(effects machine.Effects) (lines []string) {
	var to []string
	for i, a := range effects.Announcements {
		if party, refused := strings.CutPrefix(a.Subject, "syn.refused."); refused {
			lines = append(lines, fmt.Sprintf("%s is refused: %s", party, parseRefusal(a.Data).Code))
			continue
		}
		to = append(to, strings.TrimPrefix(a.Subject, "syn.result."))
		if rest := effects.Announcements[i+1:]; len(rest) == 0 || string(rest[0].Data) != string(a.Data) {
			lines, to = append(lines, strings.Join(to, ", ")+": "+s.result(a.Data)), nil
		}
	}
	for _, o := range effects.Outputs {
		lines = append(lines, o.Subject+": "+s.result(o.Data))
	}
	return lines
}

// result also holds every story to the first promise: one result, and the same bytes for everyone.
func (s *service) result(data []byte) string {
	r := must(agreement.ParseResult(data))
	if first, seen := s.results[r.Key]; seen && first != string(data) || r.Key != r.Terms.Key() {
		s.t.Errorf("the result was\n%s\nand now is\n%s", first, data)
	}
	s.results[r.Key] = string(data)
	if len(r.Missing) > 0 {
		return fmt.Sprintf("%s (%s; missing %s)", r.Result, r.Reason, text.Join(r.Missing, ", "))
	}
	return fmt.Sprintf("%s (%s)", r.Result, r.Reason)
}

func (s *service) status(id string) (lines []string) {
	const clock = "Jan 2 15:04"
	for _, c := range must(s.State.Group(id)) {
		status := must(decide.Status(c))
		line := fmt.Sprintf("%s%v %s", status.Scope, status.Parties, status.State)
		if status.State == agreement.StateOpen {
			line += fmt.Sprintf(" until %s, awaiting %v", status.Deadline.Format(clock), status.Missing)
		} else {
			line += " at " + status.DecidedAt.Format(clock)
		}
		for _, party := range slices.Sorted(maps.Keys(status.Late)) {
			line += fmt.Sprintf(", late %s of %s", status.Late[party].Outcome, party)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

func (s *service) feed(name string, describe func(machine.Entry) string) (lines []string) {
	err := s.State.Feed(name, 0, func(position uint64, c machine.Change) bool {
		lines = append(lines, fmt.Sprint(position, ". ", describe(c.Entry)))
		return true
	})
	return must(lines, err)
}

package machine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
)

var start = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

// A command tells the scripted machine what to write.
type command struct {
	Group, Name, Value string
	Pad                int // bytes added to Value
	Due                int // seconds after start
	Closed, Delete     bool
	Work, Feed, Send   string
}

// scripted writes what each command says, and announces each step and each expiry.
type scripted struct{}

func (scripted) Step(tx *Tx, in Input) {
	tx.Announce("step", []byte(in.Position.String()))
	var c command
	if json.Unmarshal(in.Data, &c) != nil || c.Name == "" {
		return
	}
	if c.Delete {
		tx.Delete(Key{c.Group, c.Name})
		return
	}
	entry := Entry{Value: []byte(c.Value + strings.Repeat(".", c.Pad)), Closed: c.Closed, Work: Work{Kind: c.Work}}
	if c.Due != 0 {
		entry.Due = second(c.Due)
	}
	tx.Put(Key{c.Group, c.Name}, entry, strings.Fields(c.Feed)...)
	if c.Send != "" {
		tx.Send(Output{Subject: c.Send, Data: []byte(c.Value), Receipt: fmt.Appendf(nil, `{"sent":%q}`, c.Name)})
	}
}

func (scripted) Expire(tx *Tx, key Key) {
	entry, _ := tx.Get(key)
	entry.Closed = true
	tx.Put(key, entry, "expired")
	tx.Announce("expire", []byte(key.Name))
}

func second(n int) time.Time { return start.Add(time.Duration(n) * time.Second) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func message(sequence uint64, at int, commands ...command) Message {
	return Message{Sequence: sequence, Time: second(at), Elements: Split(must(json.Marshal(commands)))}
}

func give(m *Memory, at int, commands ...command) Effects {
	return must(m.Append(second(at), "in", must(json.Marshal(commands))))
}

func announced(e Effects, subject string) (data []string) {
	for _, a := range e.Announcements {
		if a.Subject == subject {
			data = append(data, string(a.Data))
		}
	}
	return data
}

func feedOf(t *testing.T, s *State, name string, after uint64) (items []string) {
	t.Helper()
	err := s.Feed(name, after, func(position uint64, c Change) bool {
		items = append(items, fmt.Sprint(position, ":", c.Key.Name))
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return items
}

// same compares as printed.
func same(t *testing.T, got any, want string) {
	t.Helper()
	if s := fmt.Sprint(got); s != want {
		t.Errorf("got %.300s, want %.300s", s, want)
	}
}

// seeds is the number of random runs. The short tests take a tenth, to stay within a second.
func seeds(n uint64) uint64 {
	if testing.Short() {
		return n / 10
	}
	return n
}

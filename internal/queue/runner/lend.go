package runner

import (
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/queue/machine"
)

const (
	// loanLife is how long a view is kept after its last use. It holds on to memory that later commits have replaced.
	loanLife = 20 * time.Second
	// maxLoans bounds those views. A command that gets none loads the state itself.
	maxLoans = 4096
	// pageBytes limits an answer with several rows. It is small, since most readers want only the first few.
	pageBytes = 16 << 10
)

// A loanRequest opens a loan if Loan is empty. Otherwise it asks for rows, or for a part of the loan's checkpoint.
type loanRequest struct {
	Format int    `json:"format"`
	Loan   string `json:"loan,omitempty"`
	Part   int    `json:"part,omitzero"` // counted from 1
	Prefix []byte `json:"prefix,omitempty"`
	From   []byte `json:"from,omitempty"`
}

// A loanTerms is the answer that opens a loan.
type loanTerms struct {
	Lender string `json:"lender"`
	Loan   string `json:"loan"`
	Parts  int    `json:"parts"`
}

// The first byte of an answer says what follows.
const (
	answerRefused = iota
	answerWhole
	answerMore // rows, of which the last has only the key to go on from
)

// A lender lets the party's commands read this replica's state, so that they need not load it.
type lender struct {
	state *machine.State
	id    string

	mu    sync.Mutex
	loans map[string]*loan
}

type loan struct {
	view   *machine.View
	parts  [][]byte
	expiry *time.Timer
}

func lendersSubject(q machine.Queue) string { return q.Subject("state") }

// lend answers borrowers until stop is called. One replica opens a loan, and the borrower then asks that one.
func (r *Runner) lend() (stop func()) {
	l := &lender{state: r.state, id: rand.Text(), loans: map[string]*loan{}}
	// These calls fail only if the connection is closed.
	shared, _ := r.js.Conn().QueueSubscribe(lendersSubject(r.queue), "lenders", l.receive)
	own, _ := r.js.Conn().Subscribe(lendersSubject(r.queue)+"."+l.id, l.receive)
	return func() { _, _ = shared.Unsubscribe(), own.Unsubscribe() }
}

func (l *lender) receive(msg *nats.Msg) {
	var request loanRequest
	answer := []byte{answerRefused}
	switch {
	case json.Unmarshal(msg.Data, &request) != nil || request.Format != machine.RowFormat:
	case request.Loan == "":
		answer = l.open()
	default:
		answer = l.read(request)
	}
	_ = msg.Respond(answer) // a borrower that gets no answer loads the state itself
}

func (l *lender) open() []byte {
	view, parts := l.state.Lend()
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.loans) >= maxLoans {
		return []byte{answerRefused}
	}
	id := rand.Text()
	l.loans[id] = &loan{view, parts, time.AfterFunc(loanLife, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.loans, id)
	})}
	terms, _ := json.Marshal(loanTerms{l.id, id, len(parts)}) // plain text and a number cannot fail
	return append([]byte{answerWhole}, terms...)
}

// read also renews the loan, which is all that a request without a part and a prefix does.
func (l *lender) read(request loanRequest) []byte {
	l.mu.Lock()
	loan := l.loans[request.Loan]
	l.mu.Unlock()
	if loan == nil || request.Part < 0 || request.Part > len(loan.parts) {
		return []byte{answerRefused}
	}
	loan.expiry.Reset(loanLife)
	answer := []byte{answerWhole}
	if request.Part > 0 {
		return append(answer, loan.parts[request.Part-1]...)
	} else if len(request.Prefix) == 0 {
		return answer
	}
	err := loan.view.Scan(request.Prefix, request.From, func(row machine.Row) bool {
		if len(answer) > 1 && len(answer)+len(row.Value) > pageBytes {
			answer[0], row.Value = answerMore, nil
		}
		answer = row.Append(answer)
		return answer[0] == answerWhole
	})
	if errors.Is(err, machine.ErrArchive) {
		go func() { _ = l.state.Rebuild(loan.view) }() // the replica's own next read reports a failure
	}
	if err != nil {
		return []byte{answerRefused}
	}
	return answer
}

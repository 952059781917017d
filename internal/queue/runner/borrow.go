package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/synservice/synservice/internal/base/retry"
	"github.com/synservice/synservice/internal/queue/link"
	"github.com/synservice/synservice/internal/queue/machine"
)

// A borrowed is the state of a running replica, as a [machine.Archive]. The borrower applies later records by itself.
// If the lender goes away, the state is rebuilt as for any other archive.
type borrowed struct {
	life          context.Context
	nc            *nats.Conn
	subject, loan string
}

// borrow returns a state that asks a running replica for its entries, or nil if none lends or the state is small.
func (r *Reader) borrow(ctx context.Context) *machine.State {
	d := r.disk
	if !d.mayBorrow || r.streams.journal.CachedInfo().State.Bytes < uint64(d.Backlog) {
		return nil
	}
	b := &borrowed{life: d.life, nc: r.js.Conn(), subject: lendersSubject(r.queue)}
	var terms loanTerms
	if answer, _, err := b.ask(ctx, loanRequest{}); err != nil || json.Unmarshal(answer, &terms) != nil {
		return nil
	}
	b.subject, b.loan = b.subject+"."+terms.Lender, terms.Loan
	state := machine.NewState(r.record).Archiving(func(machine.Key) bool { return true }, r.rebuild)
	for n := range terms.Parts {
		if part, _, err := b.ask(ctx, loanRequest{Part: n + 1}); err != nil || state.Load(part) != nil {
			return nil
		}
	}
	if r.matchJournal(ctx, state.Head()) != nil {
		return nil
	}
	state.Attach(b)
	d.borrowed.Store(true)
	go b.renew()
	return state
}

// ownState makes a borrowed state whole, since a leader needs every deadline.
func (r *Reader) ownState() error {
	if r.disk == nil || !r.disk.borrowed.Load() {
		return nil
	}
	if view := r.state.View(); view.Archive() != nil {
		return r.state.Rebuild(view)
	}
	return nil
}

func (b *borrowed) renew() {
	for retry.Sleep(b.life, loanLife/4) {
		if _, _, err := b.ask(b.life, loanRequest{}); err != nil {
			return
		}
	}
}

var errLoanRefused = errors.New("the replica does not lend its state")

func (b *borrowed) ask(ctx context.Context, request loanRequest) (answer []byte, more bool, _ error) {
	request.Format, request.Loan = machine.RowFormat, b.loan
	data, err := json.Marshal(request)
	if err != nil {
		return nil, false, err
	}
	reply, err := link.Ask(ctx, b.nc, deadAfter, b.subject, data)
	if err != nil {
		return nil, false, err
	}
	if len(reply.Data) == 0 || reply.Data[0] == answerRefused {
		return nil, false, errLoanRefused
	}
	return reply.Data[1:], reply.Data[0] == answerMore, nil
}

// Scan implements [machine.Archive].
func (b *borrowed) Scan(prefix, from []byte, yield func(machine.Row) bool) error {
	for {
		rows, more, err := b.ask(b.life, loanRequest{Prefix: prefix, From: from})
		if err != nil {
			return fmt.Errorf("%w: the running replica has not answered (%s)", machine.ErrArchive, err.Error())
		}
		for len(rows) > 0 {
			row, rest, ok := machine.CutRow(rows)
			if !ok {
				return fmt.Errorf("%w: the running replica's answer is malformed", machine.ErrArchive)
			}
			rows, from = rest, row.Key
			if (!more || len(rest) > 0) && !yield(row) {
				return nil
			}
		}
		if !more {
			return nil
		}
	}
}

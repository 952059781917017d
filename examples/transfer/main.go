// Transfer moves money between two banks, by saga and by two-phase commit. Both processes are written in WIDL.
// Each bank's engine runs its own task, and whatever fails, no money is made or lost.
package main

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"math/big"
	"sync"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/examples/internal/sandbox"
	"github.com/synservice/synservice/process"
)

//go:embed *.widl
var files embed.FS

func main() { sandbox.Main(transfer) }

func transfer(s *sandbox.Sandbox) {
	north, south := newBank("N-1", 100), newBank("S-1", 0)
	engine := s.Engine(process.Config{Party: "north", Handlers: north.handlers()}, files, "saga.widl", "twophase.widl")
	s.Engine(process.Config{
		Party: "south", Handlers: south.handlers(),
		Gateways: map[agreement.Party]process.Gateway{"north": {Accept: []string{"saga", "twophase"}}},
	}, files, "saga.widl", "twophase.widl")

	for _, way := range []struct{ process, southsTask string }{{"saga", "Deposit"}, {"twophase", "Credit"}} {
		for n, t := range []struct{ to, amount string }{{"S-1", "30.10"}, {"S-9", "20.00"}, {"S-1", "500.00"}} {
			i := sandbox.Must(engine.Run(s.Context, process.Request{
				Process: way.process, ID: fmt.Sprint("T-", n+1), Sites: map[string]agreement.Party{way.southsTask: "south"},
				Input: fmt.Appendf(nil, `{"order": {"from": "N-1", "to": %q, "amount": %s}}`, t.to, t.amount),
			}))
			s.Printf("%-8s %6s to %s: %-6s  N-1 has %s, S-1 has %s\n",
				way.process, t.amount, t.to, i.State, north.balance("N-1"), south.balance("S-1"))
			if i.Reason != "" {
				s.Printf("  since %s\n", i.Reason)
			}
		}
	}
}

// A bank stands in for a database. A real one would store each answer in the same transaction as the balance.
type bank struct {
	mu       sync.Mutex
	balances map[string]*big.Rat
	answers  map[string]error // by the call's key, so that a repeated call has no second effect
}

func newBank(account string, balance int64) *bank {
	return &bank{balances: map[string]*big.Rat{account: big.NewRat(balance, 1)}, answers: map[string]error{}}
}

type order struct {
	From, To string
	Amount   json.Number
}

// callInput is what a handler gets. An abort or a commit gets the original call's input under Input.
type callInput struct {
	Order order
	Input *callInput
}

func (b *bank) handlers() map[string]process.Handler {
	take := func(o order, amount *big.Rat) error { return b.add(o.From, amount.Neg(amount)) }
	giveBack := func(o order, amount *big.Rat) error { return b.add(o.From, amount) }
	give := func(o order, amount *big.Rat) error { return b.add(o.To, amount) }
	takeBack := func(o order, amount *big.Rat) error { return b.add(o.To, amount.Neg(amount)) }
	checkAccount := func(o order, _ *big.Rat) error { return b.add(o.To, new(big.Rat)) }
	nothing := func(order, *big.Rat) error { return nil }
	return map[string]process.Handler{
		"withdraw": b.once(take), "withdraw-abort": b.once(giveBack),
		"deposit": b.once(give), "deposit-abort": b.once(takeBack),
		"debit": b.once(take), "debit-commit": b.once(nothing), "debit-abort": b.once(giveBack),
		"credit": b.once(checkAccount), "credit-commit": b.once(give), "credit-abort": b.once(nothing),
	}
}

func (b *bank) once(book func(order, *big.Rat) error) process.Handler {
	return process.Func(func(_ context.Context, call *process.Call, r callInput) (*struct{}, error) {
		if r.Input != nil {
			r = *r.Input
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if _, seen := b.answers[call.Key]; !seen {
			amount, _ := new(big.Rat).SetString(r.Order.Amount.String()) // the definition has checked its type
			b.answers[call.Key] = book(r.Order, amount)
		}
		return nil, b.answers[call.Key]
	})
}

func (b *bank) add(account string, amount *big.Rat) error {
	balance := b.balances[account]
	if balance == nil {
		return process.Fail("there is no account " + account)
	}
	if amount.Add(amount, balance).Sign() < 0 {
		return process.Fail("account " + account + " has too little")
	}
	balance.Set(amount)
	return nil
}

func (b *bank) balance(account string) string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.balances[account].FloatString(2)
}

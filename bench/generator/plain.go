package main

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/synservice/synservice/agreement"
	"github.com/synservice/synservice/internal/cli/load"
)

// A plainParty uses NATS and none of our libraries to submit. It has a connection of its own, and one outcome in flight.
type plainParty struct {
	name    string
	nc      *nats.Conn
	results *nats.Subscription
	parties string // both names, as JSON
	refuses bool   // in the agreements that [load.Refused] names
}

// plainPairs gives each of the plan's clients a buyer and a seller of its own.
func plainPairs(ctx context.Context, url string, plan load.Plan) (load.Report, error) {
	operations := make(chan load.Operation, plan.Clients)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for i := range plan.Clients {
		pair := [2]*plainParty{{name: fmt.Sprint("buyer-", i)}, {name: fmt.Sprint("seller-", i), refuses: true}}
		for _, p := range pair {
			p.parties = fmt.Sprintf("[%q,%q]", pair[0].name, pair[1].name)
			if err := p.connect(url); err != nil {
				return load.Report{}, err
			}
			defer p.nc.Close()
		}
		operations <- load.Pair(pair[0].agree, pair[1].agree, checkPlain)(ctx)
	}
	// A party's first agreement is slow, and those of all parties would outlast the warm-up. The run counts from 1.
	var first errgroup.Group
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for range plan.Clients {
		operation := <-operations
		first.Go(func() error { return operation(starting, 0) })
		operations <- operation
	}
	if err := first.Wait(); err != nil {
		return load.Report{}, err
	}
	return load.Run(ctx, plan, func(context.Context) load.Operation { return <-operations })
}

func (p *plainParty) connect(url string) (err error) {
	if p.nc, err = nats.Connect(url); err != nil {
		return err
	}
	if p.results, err = p.nc.SubscribeSync("syn.result." + p.name); err != nil {
		return err
	}
	return p.nc.Flush() // the other party's refusal may decide before this one has sent anything
}

func plainID(n uint64) string { return fmt.Sprint("P-", n) }

// agree returns once the outcome is stored and the result has arrived.
func (p *plainParty) agree(ctx context.Context, n uint64) ([]byte, error) {
	outcome := "success"
	if p.refuses && load.Refused(n) {
		outcome = "failure"
	}
	id := fmt.Appendf(nil, `"id":%q`, plainID(n))
	body := fmt.Appendf(nil, `{%s,"parties":%s,"outcome":%q}`, id, p.parties, outcome)
	reply, err := p.nc.RequestWithContext(ctx, "syn.outcome."+p.name, body)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(reply.Data, []byte(`"error"`)) {
		return nil, fmt.Errorf("the hub answered %s", reply.Data)
	}
	for {
		result, err := p.results.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		if bytes.Contains(result.Data, id) { // an earlier result may come again
			return result.Data, nil
		}
	}
}

func checkPlain(n uint64, buyer, seller []byte) error {
	verdict, reason := agreement.Success, agreement.Agreed
	if load.Refused(n) {
		verdict, reason = agreement.Failure, agreement.Refused
	}
	r, err := agreement.ParseResult(buyer)
	if err != nil || !bytes.Equal(buyer, seller) || r.ID != plainID(n) || r.Result != verdict || r.Reason != reason {
		return fmt.Errorf("%w: %s should have ended in %s, and gave %s and %s", load.ErrWrong, plainID(n), verdict, buyer, seller)
	}
	return nil
}

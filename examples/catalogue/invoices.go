package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"time"

	"github.com/synservice/synservice/process"
)

type (
	invoice struct {
		ID    string      `json:"id"`
		Lines []line      `json:"lines"`
		Total json.Number `json:"total"`
		// Computed is what the lines come to.
		Computed json.Number `json:"computed,omitempty"`
	}
	line struct {
		Quantity int64       `json:"quantity"`
		Price    json.Number `json:"price"`
	}
	totals struct {
		Valid   int         `json:"valid"`
		Invalid int         `json:"invalid"`
		Total   json.Number `json:"total"`
	}
)

func cents(n int64) json.Number { return json.Number(fmt.Sprintf("%d.%02d", n/100, n%100)) }

// generate makes invoices, of which about one in fifty is a cent off. It adds them up in whole cents, as a check.
func generate(count int) (invoices []invoice, want totals) {
	rng, sum := rand.New(rand.NewPCG(1, 2)), int64(0)
	for i := range count {
		v, total := invoice{ID: fmt.Sprint("INV-", i+1)}, int64(0)
		for range 1 + rng.IntN(5) {
			quantity, price := 1+rng.Int64N(20), 1+rng.Int64N(50_000)
			v.Lines, total = append(v.Lines, line{quantity, cents(price)}), total+quantity*price
		}
		if rng.IntN(50) == 0 {
			total, want.Invalid = total+1, want.Invalid+1
		} else {
			sum, want.Valid = sum+total, want.Valid+1
		}
		v.Total = cents(total)
		invoices = append(invoices, v)
	}
	want.Total = cents(sum)
	return invoices, want
}

func exact(n json.Number) *big.Rat {
	r, _ := new(big.Rat).SetString(n.String())
	return r
}

func price(_ context.Context, _ *process.Call, batch []invoice) ([]invoice, error) {
	for i, v := range batch {
		sum := new(big.Rat)
		for _, l := range v.Lines {
			sum.Add(sum, new(big.Rat).Mul(exact(l.Price), big.NewRat(l.Quantity, 1)))
		}
		batch[i].Computed = json.Number(sum.FloatString(2))
	}
	return batch, nil
}

// check takes a while, as if it asked a tax office, and calls report with the size of each batch.
func check(report func(int)) process.Handler {
	return process.Func(func(_ context.Context, _ *process.Call, batch []invoice) (checked []totals, _ error) {
		report(len(batch))
		time.Sleep(time.Duration(len(batch)) * 500 * time.Microsecond)
		for _, v := range batch {
			if v.Computed == v.Total {
				checked = append(checked, totals{Valid: 1, Total: v.Total})
			} else {
				checked = append(checked, totals{Invalid: 1, Total: "0"})
			}
		}
		return checked, nil
	})
}

func addTotals(_ context.Context, _ *process.Call, parts []totals) (all totals, _ error) {
	sum := new(big.Rat)
	for _, t := range parts {
		all.Valid, all.Invalid = all.Valid+t.Valid, all.Invalid+t.Invalid
		sum.Add(sum, exact(t.Total))
	}
	all.Total = json.Number(sum.FloatString(2))
	return all, nil
}

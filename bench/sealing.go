package main

import (
	"context"
	"fmt"
)

// sealing measures what share of the conversation rate is left with sealed documents.
func (l lab) sealing(ctx context.Context) error {
	const work = "--clients 256 --work conversations"
	plain, sealed := l.ours(work+" --with-credentials"), l.ours(work+" --seal")
	if err := l.measureInTurns(ctx, []*contender{plain, sealed}); err != nil {
		return err
	}
	fmt.Printf("\nsealed / plain: %.3f (target: at least 0.8)\n", sealed.rate()/plain.rate())
	return nil
}

package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progressEvery is how often a line is printed where stderr is no terminal, and so cannot redraw a bar.
const progressEvery = 5 * time.Second

// Progress returns a function that shows progress on stderr, and one that removes the bar.
func Progress(cmd *cobra.Command, what string) (update func(done, total int64), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		last := time.Now()
		return func(done, total int64) {
			if time.Since(last) > progressEvery {
				last = time.Now()
				cmd.PrintErrf("%s: %d of %d messages\n", what, done, total)
			}
		}, func() {}
	}
	const steps = 1000
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(cmd.ErrOrStderr()),
		progressbar.OptionSetDescription(what), progressbar.OptionThrottle(50*time.Millisecond),
		progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop.
	return func(done, total int64) { _ = bar.Set64(min(done*steps/max(total, 1), steps-1)) }, func() { _ = bar.Finish() }
}

// longTransfer is the time after which a transfer gets a bar.
const longTransfer = time.Second

// TransferProgress is [Progress] for bytes. It shows nothing unless stderr is a terminal and the transfer takes long.
func TransferProgress(cmd *cobra.Command, what string) (update func(done, total int64), finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func(int64, int64) {}, func() {}
	}
	start, remove := time.Now(), func() {}
	var draw func(done, total int64)
	return func(done, total int64) {
		if draw == nil && done < total && time.Since(start) > longTransfer {
			draw, remove = Progress(cmd, what)
		}
		if draw != nil {
			draw(done, total)
		}
	}, func() { remove() }
}

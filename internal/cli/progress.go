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

package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A bar shows the progress of long work, on a terminal only.
type bar struct {
	label string
	start time.Time
	shown *progressbar.ProgressBar
}

func newBar(label string) *bar { return &bar{label: label, start: time.Now()} }

func (b *bar) set(done, total int64) {
	const steps, patience = 1000, 200 * time.Millisecond
	if b.shown == nil {
		if time.Since(b.start) < patience || !term.IsTerminal(int(os.Stderr.Fd())) {
			return
		}
		b.shown = progressbar.NewOptions(steps,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(b.label), progressbar.OptionFullWidth(),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	// A bar that fills is finished for good, and a merge may find more to do.
	_ = b.shown.Set(min(int(steps*float64(done)/float64(max(total, 1))), steps-1))
}

func (b *bar) clear() {
	if b.shown != nil {
		_ = b.shown.Clear()
	}
}

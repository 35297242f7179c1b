package merge

import (
	"context"
	"time"
)

// idleRounds is how many rounds without a write make a partition idle.
const idleRounds = 30

// InBackground returns opts as they are for a merge that runs every so often.
func (o Options) InBackground(every time.Duration) Options {
	o.Background, o.Idle = true, idleRounds*every
	return o
}

// Every calls round until ctx ends, with a pause between the end of one call and
// the start of the next, so that merging never has the machine to itself.
func Every(ctx context.Context, pause time.Duration, round func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			round()
		}
	}
}

package ingest

import (
	"context"
	"errors"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
)

// storePatience is how long new columns hold up a table's writes. A store that
// hangs takes far longer to be given up on.
const storePatience = 5 * time.Second

// outage returns the last flush's error if it found the store down, so that
// writes need not each wait to find the same.
func (b *buffer) outage() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.Is(b.failure, storage.ErrUnreachable) {
		return b.failure
	}
	return nil
}

// addColumns commits a definition. After storage.ErrUnreachable it may still go in.
func (b *buffer) addColumns(ctx context.Context, def *table.Definition) error {
	target, change := b.table.Load(), &table.Change{Op: "ADD COLUMNS", Definition: def}
	if !target.InBucket() {
		return target.Commit(ctx, change)
	} else if b.stalled.Load() || b.outage() != nil {
		return storage.ErrUnreachable
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A commit cannot be interrupted while it waits for the log.
	done := make(chan error, 1)
	b.background.Go(func() { done <- target.Commit(ctx, change) })
	select {
	case err := <-done:
		return err
	case <-time.After(storePatience):
		b.stalled.Store(true)
		return storage.ErrUnreachable
	}
}

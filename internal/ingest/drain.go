package ingest

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/siltdb/silt/internal/wal"
)

// drainPatience is how long Drain waits for another process.
const drainPatience = time.Minute

// Drain is Flush for what any process on the same directory has acknowledged
// before the call. It asks living owners to flush and waits for them, and takes
// over from any that dies meanwhile.
func (m *Manager) Drain(ctx context.Context, id string) error {
	waits, err := m.askOwners(id)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(drainPatience)
	err = m.Flush(ctx, id)
	for i := 0; i < len(waits) && err == nil; i++ {
		err = m.await(ctx, id, waits[i], deadline)
	}
	return err
}

// A wait tells whether a log's owner has flushed what it was asked to.
type wait func() (done bool, err error)

func (m *Manager) askOwners(id string) (waits []wait, err error) {
	dirs, err := m.writers(id)
	if err != nil {
		return nil, err
	}
	for _, dir := range dirs {
		if filepath.Base(dir) == m.writer {
			continue
		}
		done, err := wal.Request(m.fsys, dir)
		if err != nil {
			return nil, err
		}
		waits = append(waits, done)
	}
	return waits, nil
}

func (m *Manager) await(ctx context.Context, id string, done wait, deadline time.Time) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: another process has acknowledged rows for it and has not flushed them in %v; see that process's log",
				ErrUnavailable, drainPatience)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tick / 5):
		}
		if err := m.recover(ctx, id); err != nil {
			return err
		}
	}
}

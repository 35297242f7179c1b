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
	dirs, err := m.writers(id)
	if err != nil {
		return err
	}
	waits := make([]func() (bool, error), len(dirs))
	for i, dir := range dirs {
		if filepath.Base(dir) == m.writer {
			waits[i] = func() (bool, error) { return true, nil }
		} else if waits[i], err = wal.Request(m.fsys, dir); err != nil {
			return err
		}
	}
	if err := m.Flush(ctx, id); err != nil {
		return err
	}
	deadline := time.Now().Add(drainPatience)
	for _, done := range waits {
		if err := m.await(ctx, id, done, deadline); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) await(ctx context.Context, id string, done func() (bool, error), deadline time.Time) error {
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

// DrainAll is Drain for every table. One that fails does not stop the others.
func (m *Manager) DrainAll(ctx context.Context) error {
	return m.each(func(id string) error { return m.Drain(ctx, id) })
}

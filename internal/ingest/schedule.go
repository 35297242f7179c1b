package ingest

import (
	"context"
	"errors"
	"io/fs"
	"time"
)

const (
	tick     = 100 * time.Millisecond // between looks at tables that have a backlog
	idleLife = time.Minute            // of an unused buffer
)

func (m *Manager) nudge() {
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

// schedule is the one goroutine that a Manager keeps. With no table in use it sleeps.
func (m *Manager) schedule(ctx context.Context) {
	for {
		var later <-chan time.Time
		if waiting, busy := m.sweep(ctx); busy {
			later = time.After(tick)
			for _, b := range waiting {
				if b.log.Load().Requested() {
					m.mu.Lock()
					b.flushSoon(ctx)
					m.mu.Unlock()
				}
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-m.wake:
		case <-later:
		}
	}
}

// sweep starts the flushes that are due and lets go of idle buffers. It returns
// the buffers whose flush is still to come, and whether there are any at all.
func (m *Manager) sweep(ctx context.Context) (waiting []*buffer, busy bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.opts.Now()
	for id, b := range m.buffers {
		switch {
		case b.scheduled:
		case b.users == 0 && (b.backlog() == 0 && now.Sub(b.used) >= idleLife || b.failure != nil && b.isPurged()):
			b.close()
			delete(m.buffers, id)
		case b.backlog() == 0:
		case b.isLarge() || !now.Before(b.due):
			b.flushSoon(ctx)
		default:
			waiting = append(waiting, b)
		}
	}
	return waiting, len(m.buffers) > 0
}

// isPurged reports whether the table's logs have been deleted along with it.
func (b *buffer) isPurged() bool {
	_, err := b.fsys.Stat(b.ownDir())
	return errors.Is(err, fs.ErrNotExist)
}

// flushSoon starts a flush in the background. The caller holds mu.
func (b *buffer) flushSoon(ctx context.Context) {
	b.scheduled = true
	b.background.Go(func() {
		if err := b.flush(ctx, true); err != nil && ctx.Err() == nil {
			b.opts.Logger.Error("rows stay in the write-ahead log until a flush succeeds", "table", b.id, "error", err)
		}
		b.mu.Lock()
		b.scheduled = false
		b.mu.Unlock()
		b.nudge()
	})
}

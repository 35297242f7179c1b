package ingest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/wal"
)

// A buffer is a Manager's state for one table that is in use. All of it can be
// had again from the disk.
type buffer struct {
	*Manager
	id   string
	home string // the directory of the table's logs

	table   atomic.Pointer[delta.Log]
	log     atomic.Pointer[wal.Log] // nil until the first write
	filled  atomic.Bool             // whether the table is known to have had rows
	large   atomic.Bool             // whether it was too large to retype, since the last flush; only in a bucket
	stalled atomic.Bool             // whether the bucket has kept a write waiting, since the last flush
	keys    keyring

	// gate is shared from a batch's fitting to its append, and held alone to
	// change the schema. Take it before turn.
	gate sync.RWMutex
	turn turn // one flush at a time

	// Guarded by Manager.mu.
	users            int
	used             time.Time     // of the last write
	written, flushed int64         // bytes, since the buffer was made
	due              time.Time     // of the next flush, if there is a backlog
	scheduled        bool          // a background flush is under way
	failure          error         // of the last flush
	progress         chan struct{} // closed, and replaced, when a flush ends
}

func newBuffer(m *Manager, id string) *buffer {
	return &buffer{
		Manager: m, id: id, home: filepath.Join(m.dir, id),
		keys: keyring{now: m.opts.Now, loading: make(turn, 1)}, turn: make(turn, 1), progress: make(chan struct{}),
	}
}

// A turn is a lock that can be waited for with a context.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) leave() { <-t }

func (b *buffer) backlog() int64 { return b.written - b.flushed }

func (b *buffer) openTable(ctx context.Context) (*delta.Log, error) {
	if b.table.Load() == nil {
		table, err := b.open(ctx, b.id)
		if err != nil {
			return nil, err
		}
		b.table.CompareAndSwap(nil, table)
	}
	return b.table.Load(), nil
}

// start makes this Manager's log for the table, unless it has one. Dead writers'
// rows go in first, so that their keys are known.
func (b *buffer) start(ctx context.Context, table *delta.Log) error {
	if b.log.Load() != nil {
		return nil
	}
	if err := storage.MkdirAll(b.fsys, b.home); err != nil {
		return err
	}
	return b.locked(ctx, func() error {
		if b.log.Load() != nil {
			return nil
		}
		if err := b.replayDead(ctx); err != nil {
			return err
		}
		// The position is not 0 if an earlier buffer of this Manager went idle.
		b.mu.Lock()
		position := b.positions[b.id]
		b.mu.Unlock()
		if position < 0 || !table.InBucket() {
			var err error
			if position, err = table.Position(ctx, b.writer); err != nil {
				return err
			}
		}
		log, err := wal.Create(b.fsys, b.ownDir(), position+1, b.opts.Now)
		b.log.Store(log)
		return err
	})
}

func (b *buffer) ownDir() string { return filepath.Join(b.home, b.writer) }

// locked keeps everybody else from claiming or making a log of the table. So a
// log that is found locked has a writer, and not a replayer who is half done.
func (b *buffer) locked(ctx context.Context, do func() error) error {
	lock, err := storage.WaitLock(ctx, b.fsys, b.home, storage.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return do()
}

func (b *buffer) replayDead(ctx context.Context) error {
	dirs, err := b.writers(b.id)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		log, err := wal.Claim(b.fsys, dir)
		if errors.Is(err, storage.ErrLocked) || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = b.empty(ctx, log, filepath.Base(dir))
			log.Close()
		}
		if err != nil {
			return fmt.Errorf("replay the write-ahead log: %w", err)
		}
	}
	return nil
}

// flush empties this Manager's log. Unless forced, it settles for another flush
// that has covered all that was acknowledged before the call.
func (b *buffer) flush(ctx context.Context, force bool) error {
	b.mu.Lock()
	needed := b.written
	b.mu.Unlock()
	if err := b.turn.take(ctx); err != nil {
		return err
	}
	defer b.turn.leave()

	b.mu.Lock()
	covered, written := b.flushed >= needed, b.written
	b.mu.Unlock()
	log := b.log.Load()
	if log == nil || covered && !force {
		return nil
	}
	began := b.opts.Now()
	err := b.empty(ctx, log, b.writer)
	if err != nil && ctx.Err() != nil {
		return err // That says nothing about the table.
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.progress)
	b.progress, b.failure = make(chan struct{}), err
	if err != nil {
		// A table that keeps failing must leave the processor to the others.
		now := b.opts.Now()
		b.due = now.Add(time.Second + 3*now.Sub(began))
		return fmt.Errorf("flush: %w", err)
	}
	b.large.Store(false)
	b.stalled.Store(false)
	b.flushed, b.due = written, began.Add(b.opts.FlushAge)
	return nil
}

// awaitRoom holds a write back while the table's backlog is too long.
func (b *buffer) awaitRoom(ctx context.Context) error {
	for deadline := time.Now().Add(patience); ; {
		b.mu.Lock()
		full, failure, progress := b.backlog() >= b.opts.Backlog, b.failure, b.progress
		b.mu.Unlock()
		// On a full disk, more in the log would only take the room that the flush needs.
		if failure != nil && (full || storage.IsFull(failure)) {
			return passing(failure)
		} else if !full {
			return nil
		}
		select {
		case <-progress:
			continue
		case <-ctx.Done():
		case <-time.After(time.Until(deadline)):
		}
		return b.busy(ctx, "flushing has fallen behind")
	}
}

// append puts a payload in the log, and sees to its flush.
func (b *buffer) append(payload []byte) error {
	err := b.log.Load().Append(payload)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.backlog() == 0 {
		b.due = b.opts.Now().Add(b.opts.FlushAge)
	}
	if err != nil {
		b.written++ // It may have left a segment, which a flush removes.
		return passing(err)
	}
	if b.written += int64(len(payload)); !b.scheduled && b.isLarge() {
		b.nudge()
	}
	return nil
}

func (b *buffer) isLarge() bool {
	return b.failure == nil && b.backlog() >= min(b.opts.FlushSize, b.opts.Backlog)
}

func (b *buffer) close() {
	if log := b.log.Load(); log != nil {
		log.Close()
	}
}

package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/siltdb/silt/internal/decode/events"
)

// patience is how long a write waits for memory, or for a flush to catch up.
const patience = time.Second

// poolable bounds the buffers that are kept for reuse, outside the budget.
const poolable = 8 << 20

// A Request holds the memory for some writes, from before their body is read
// until they are answered. It is for one goroutine, which must call Close.
type Request struct {
	m    *Manager
	ctx  context.Context
	held int64
	rows []*events.Rows
}

// Result is the answer to a write.
type Result struct {
	Rows      int
	Warnings  []string
	Duplicate bool // the key was known, so the rows were not stored again
}

// Begin starts a request. All that it does ends with ctx.
func (m *Manager) Begin(ctx context.Context) *Request { return &Request{m: m, ctx: ctx} }

// Reserve takes memory from the budget until Close. It fails with ErrBusy if
// others hold too much, and with events.ErrTooLarge if there will never be enough.
func (r *Request) Reserve(bytes int64) error {
	m := r.m
	if bytes > m.requestMemory()-r.held {
		return fmt.Errorf("%w: it needs more than the %d MiB of memory that requests have; send fewer events at a time, or allow more memory",
			events.ErrTooLarge, m.requestMemory()>>20)
	}
	if !m.requests.TryAcquire(bytes) {
		ctx, cancel := context.WithTimeout(r.ctx, patience)
		defer cancel()
		if m.requests.Acquire(ctx, bytes) != nil {
			return m.busy(r.ctx, "other requests hold the memory")
		}
	}
	r.held += bytes
	m.counters.memory.Add(bytes)
	return nil
}

// busy is the error for a wait that has ended in vain.
func (m *Manager) busy(ctx context.Context, why string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	m.counters.busy.Add(1)
	return fmt.Errorf("%w (%s)", ErrBusy, why)
}

// Rows returns an empty batch, which reserves its memory as it grows. It must
// not be used after Close.
func (r *Request) Rows() *events.Rows {
	rows, ok := r.m.rows.Get().(*events.Rows)
	if !ok {
		rows = new(events.Rows)
	}
	rows.Reset(r.Reserve)
	r.rows = append(r.rows, rows)
	return rows
}

// Write stores a batch in a table, wholly or not at all, and returns once it is
// on disk. Nothing of the batch is kept in memory afterwards.
//
// A key, if not empty, makes the write safe to repeat within KeyWindow. Without
// one, a write that failed with ErrDiskFull or ErrUnavailable can still turn up
// if the process dies before the next one.
func (r *Request) Write(id, key string, batch events.Batch) (result Result, err error) {
	err = r.m.use(id, func(b *buffer) error {
		result, err = b.write(r, key, batch)
		return err
	})
	return result, err
}

// Close gives the memory back. A second Close does nothing.
func (r *Request) Close() {
	if r.held < poolable {
		for _, rows := range r.rows {
			r.m.rows.Put(rows)
		}
	}
	r.m.requests.Release(r.held)
	r.m.counters.memory.Add(-r.held)
	r.held, r.rows = 0, nil
}

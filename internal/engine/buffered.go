package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/ingest"
	"github.com/siltdb/silt/internal/table"
)

// Begin starts a buffered write, on an engine that has a data directory. The
// request holds the write's memory, and must be closed.
func (e *Engine) Begin(ctx context.Context) *ingest.Request { return e.ingest.Begin(ctx) }

// A Write is events for one table.
type Write struct {
	Ref
	Events events.Batch
	Key    string         // if not empty, makes the write safe to repeat
	Create *ingest.Stream // what the table is made as if it is missing; nil to fail then
}

// Write stores events, all or none, and returns once they are on disk.
func (e *Engine) Write(ctx context.Context, r *ingest.Request, w Write) (ingest.Result, error) {
	t, err := e.writable(ctx, w.Ref)
	if errors.Is(err, catalog.ErrNotFound) && w.Create != nil {
		t, err = e.createFor(ctx, w)
	}
	if err != nil {
		return ingest.Result{}, err
	}
	result, err := r.Write(t.entry.UUID, w.Key, w.Events)
	if err == nil {
		e.describe(ctx, t)
	}
	return result, err
}

func (e *Engine) writable(ctx context.Context, ref Ref) (*target, error) {
	if _, err := ref.qualify(); err != nil {
		return nil, err
	}
	t, err := e.locate(ctx, in(ref.Database), ref.Name)
	if err == nil && !t.owned() {
		// Whoever read it by its path would miss the rows that wait.
		err = fmt.Errorf("a buffered write is %w on %q, which is attached; use INSERT or import", table.ErrUnsupported, t.label)
	}
	return t, err
}

// createFor lets one of many first writes make the stream. Another process may still win.
// A write that is refused makes none, since its settings may be what is wrong.
func (e *Engine) createFor(ctx context.Context, w Write) (*target, error) {
	if err := w.Create.Check(w.Events); err != nil {
		return nil, err
	}
	e.creating.Lock()
	defer e.creating.Unlock()
	if err := unless(true, catalog.ErrExists, e.CreateStream(ctx, w.Ref, *w.Create)); err != nil {
		return nil, err
	}
	return e.writable(ctx, w.Ref)
}

// describe brings information_schema up to date if a write has changed the columns.
// The rows are stored, so nothing here may fail the write.
func (e *Engine) describe(ctx context.Context, t *target) {
	log, err := e.openOwned(ctx, t.entry.UUID)
	if err != nil {
		return
	}
	def, err := log.Recent(ctx)
	if last, _ := e.described.Load(t.entry.UUID); err != nil || last == def.Schema {
		return
	}
	e.setColumns(ctx, t, &table.Snapshot{Definition: *def})
	e.described.Store(t.entry.UUID, def.Schema)
}

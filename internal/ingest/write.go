package ingest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

// maxAttempts bounds how often work starts over because the table has changed.
const maxAttempts = 20

// A write is one batch on its way into the log.
type write struct {
	*buffer
	request *Request
	target  *delta.Log
	key     key
	batch   events.Batch
	tried   []string // paths of columns that were retyped, or cannot be
	result  Result
}

func (b *buffer) write(r *Request, keyText string, rows events.Batch) (Result, error) {
	b.mu.Lock()
	b.used = b.opts.Now()
	b.mu.Unlock()

	ctx := r.ctx
	target, err := b.openTable(ctx)
	if err != nil {
		return Result{}, err
	}
	if err := b.start(ctx, target); err != nil {
		return Result{}, passing(err)
	}
	w := &write{buffer: b, request: r, target: target, key: digest(keyText), batch: rows, result: Result{Rows: rows.Len()}}
	if keyText == "" {
		err = w.run(ctx)
	} else if err = passing(b.keys.load(ctx, target)); err == nil {
		w.result.Duplicate, err = b.keys.once(ctx, w.key, func() error { return w.run(ctx) })
	}
	if err != nil {
		return Result{}, err
	}
	if w.result.Duplicate {
		b.counters.duplicates.Add(1)
	}
	return w.result, nil
}

func (w *write) run(ctx context.Context) error {
	if err := w.awaitRoom(ctx); err != nil {
		return err
	}
	if done, err := w.asIs(ctx); done || err != nil {
		return err
	}
	w.gate.Lock()
	defer w.gate.Unlock()
	for range maxAttempts {
		p, err := w.plan(ctx)
		if err != nil {
			return err
		}
		// The batch is stored only once the table has the schema for it.
		switch {
		case len(p.retypes) > 0:
			if err = w.outage(); err == nil {
				err = w.retypeAll(ctx, p.retypes)
			}
		case p.grown != nil:
			if err = w.addColumns(ctx, p.grown); errors.Is(err, storage.ErrUnreachable) {
				return w.store(p) // Its flush will add the columns.
			}
		default:
			return w.store(p)
		}
		if err != nil && !isRace(err) {
			return passing(fmt.Errorf("change the schema: %w", err))
		}
	}
	return w.busy(ctx, "others keep changing the table")
}

// isRace reports whether an error calls for a fresh look at the table.
func isRace(err error) bool {
	return errors.Is(err, table.ErrConflict) || errors.Is(err, schema.ErrTypeChanged)
}

// asIs stores the batch if the table needs no change for it.
func (w *write) asIs(ctx context.Context) (done bool, err error) {
	w.gate.RLock()
	defer w.gate.RUnlock()
	p, err := w.plan(ctx)
	if err != nil || len(p.retypes) > 0 || p.grown != nil {
		return false, err
	}
	return true, w.store(p)
}

// A plan is a batch that has passed every check.
type plan struct {
	record   arrow.RecordBatch
	warnings []string
	retypes  []retype          // worth trying before the batch is fitted for good
	grown    *table.Definition // the table with the record's new columns, if it has any
}

func (w *write) plan(ctx context.Context) (*plan, error) {
	def, err := w.target.Recent(ctx)
	if err != nil {
		return nil, err
	}
	p, err := rulesOf(def).apply(w.batch, w.opts.Now())
	if errors.Is(err, events.ErrRefused) && w.target.InBucket() {
		// A refusal is for good, so it must not rest on rules that another server has changed.
		if def, err = w.target.Prepare(ctx, schema.Empty); err == nil {
			p, err = rulesOf(def).apply(w.batch, w.opts.Now())
		}
	}
	if err != nil {
		return nil, err
	}
	p.retypes = slices.DeleteFunc(p.retypes, func(r retype) bool {
		return w.large.Load() || r.ifEmpty && w.filled.Load() || slices.Contains(w.tried, r.Path.Key())
	})
	union, err := schema.Union(def.Schema, p.record.Schema())
	if err == nil && union != def.Schema && p.record.NumRows() > 0 {
		grown := *def
		grown.Schema, p.grown = union, &grown
	}
	return p, err
}

func (w *write) store(p *plan) error {
	w.result.Warnings = p.warnings
	if p.record.NumRows() == 0 {
		return nil
	}
	size := weigh(p.record, 0)
	if err := w.request.Reserve(size); err != nil {
		return err
	}
	payload, ok := w.payloads.Get().(*bytes.Buffer)
	if !ok {
		payload = new(bytes.Buffer)
	}
	if size < poolable {
		defer w.payloads.Put(payload)
	}
	payload.Reset()
	payload.Grow(int(size))
	if err := encodePayload(payload, w.key, p.record); err != nil {
		return fmt.Errorf("%w: %w", events.ErrRefused, err)
	}
	if err := w.append(payload.Bytes()); err != nil {
		return err
	}
	w.filled.Store(true)
	w.counters.batches.Add(1)
	w.counters.rows.Add(p.record.NumRows())
	w.counters.bytes.Add(int64(payload.Len()))
	return nil
}

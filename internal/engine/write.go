package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltdb/silt/internal/ingest"
	"github.com/siltdb/silt/internal/query"
	"github.com/siltdb/silt/internal/statement"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

// maxAttempts is how often a statement is planned before it gives way to others.
const maxAttempts = 30

// write commits a change, with the rows unless they are nil, and returns their number.
func (e *Engine) write(ctx context.Context, log table.Log, def *table.Definition, rows array.RecordReader, limit table.Limit,
	change table.Change,
) (int64, error) {
	w, err := table.NewWriter(ctx, e.opts.FS, log, def)
	if err != nil {
		return 0, err
	}
	defer w.Close()
	if w.MemoryLimit = e.opts.MemoryLimit; rows != nil {
		if err := w.WriteAll(ctx, rows, limit); err != nil {
			return 0, err
		}
	}
	if err := w.Commit(ctx, change); err != nil {
		return 0, err
	}
	return w.Rows(), nil
}

func (r *run) insert(ctx context.Context, s *statement.Insert) (int64, error) {
	t, log, err := r.load(ctx, r.scope, s.Table)
	if err != nil {
		return 0, err
	}
	snap, err := r.snapshot(ctx, t, log, table.ReadOptions{})
	if err != nil {
		return 0, err
	}
	fields := query.Columns(snap)
	if len(fields) == 0 {
		return 0, statement.Errorf("table %q has no columns yet; store or import its first rows", t.label)
	}
	def, err := log.Prepare(ctx, arrow.NewSchema(fields, nil))
	if err != nil {
		return 0, t.blame(err)
	}
	session := r.begin()
	defer session.Close()
	var stamped string
	if t.owned() && ingest.HasArrival(def.Schema) {
		stamped = ingest.Arrival
	}
	records, err := session.Insert(ctx, s, fields, stamped)
	if err != nil {
		return 0, err
	}
	defer records.Close()
	session.Close()
	r.release() // A pin can be a lock that keeps writers out.
	if records.Rows == 0 {
		return 0, nil
	}
	n, err := r.write(ctx, log, def, records, table.Limit{}, table.Change{})
	return n, t.blame(err)
}

// change runs an UPDATE, DELETE or TRUNCATE, and plans it again whenever
// another commit has replaced a file that it meant to.
func (r *run) change(ctx context.Context, s *statement.Change, truncate bool) (int64, error) {
	op := table.OpDelete
	if truncate {
		op = table.OpTruncate
	} else if len(s.Set) > 0 {
		op = table.OpUpdate
	}
	t, log, err := r.loadDelta(ctx, r.scope, s.Table, string(op))
	if err != nil {
		return 0, err
	}
	for attempt := 1; ; attempt++ {
		n, err := r.changeOnce(ctx, t, log, s, op)
		if !errors.Is(err, table.ErrConflict) {
			return n, err
		} else if attempt == maxAttempts {
			return 0, fmt.Errorf("%w; nothing was changed in %d attempts, so run the statement again", err, attempt)
		}
		select { // At random, so that rivals do not meet again.
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(rand.N(time.Duration(attempt) * 10 * time.Millisecond)):
		}
	}
}

func (r *run) changeOnce(ctx context.Context, t *target, log *delta.Log, s *statement.Change, op table.Op) (int64, error) {
	defer r.release()
	target, err := r.pin(ctx, t, log, -1)
	if err != nil {
		return 0, err
	}
	snap := target.Snapshot
	def, err := log.Prepare(ctx, snap.Schema)
	if err != nil {
		return 0, t.blame(err)
	}
	rewrite := &query.Rewrite{Remove: snap.Files}
	everything := op != table.OpUpdate && s.Where == nil && s.From == nil && s.With == nil
	if everything && !slices.ContainsFunc(snap.Files, func(f *table.File) bool { return f.Rows < 0 }) {
		for _, f := range snap.Files {
			rewrite.Matched += f.Rows
		}
	} else {
		session := r.begin()
		rewrite, err = session.Change(ctx, s, target)
		if session.Close(); err != nil {
			return 0, err
		}
	}
	if len(rewrite.Remove) == 0 {
		return 0, nil
	}
	var rows array.RecordReader
	if rewrite.Add != nil {
		defer rewrite.Add.Close()
		rows = rewrite.Add
	}
	_, err = r.write(ctx, log, def, rows, table.Limit{}, table.Change{Op: op, Base: snap.Version, Remove: rewrite.Remove})
	if err != nil {
		return 0, t.blame(err)
	}
	return rewrite.Matched, nil
}

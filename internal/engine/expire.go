package engine

import (
	"context"
	"errors"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/duck"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/statement"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

// expire removes the rows that are past a table's retention, and returns their
// number. Rows whose time is null stay.
//
// Files go whole, by their statistics. Only one that is not confined to a time
// bucket, as from before the table had any, needs rewriting; that takes rewrite.
func (e *Engine) expire(ctx context.Context, t *target, log *delta.Log, retention string, rewrite bool) (rows int64, err error) {
	if retention == "" {
		return 0, nil
	}
	keep, err := delta.ParseDuration(retention)
	if err != nil {
		return 0, err
	}
	snap, err := log.Snapshot(ctx, table.ReadOptions{})
	if err != nil {
		return 0, err
	}
	column, err := schema.Find(snap.Schema, snap.TimeColumn)
	if err != nil {
		return 0, err
	}
	cutoff := time.Now().Add(-keep).UTC()
	if column.Field.Type.ID() == arrow.DATE32 { // A date lasts until its day ends.
		cutoff = cutoff.Truncate(24 * time.Hour)
	}
	old, overdue := expired(snap, column.Path.Key(), cutoff)
	if len(old) > 0 {
		if err := log.Commit(ctx, &table.Change{Op: delta.OpExpire, Base: snap.Version, Remove: old}); err != nil {
			return 0, unless(true, table.ErrConflict, err) // The rival's commit brings on another visit.
		}
		for _, f := range old {
			rows += max(f.Rows, 0)
		}
	}
	if overdue && rewrite {
		r := &run{Engine: e, scope: in(t.entry.Name.Database), req: Request{Args: []any{cutoff}}}
		change := &statement.Change{Table: statement.Name{t.entry.Name.Table}, Where: statement.Own(duck.Column(column.Path) + " < $1")}
		n, err := r.changeOnce(ctx, t, log, change, delta.OpExpire)
		if !errors.Is(err, table.ErrConflict) {
			return rows + n, err
		}
	}
	return rows, nil
}

// expired returns the files that have no row to keep, and whether another may
// have one that is more than a time bucket past the cutoff.
func expired(snap *table.Snapshot, key string, cutoff time.Time) (old []*table.File, overdue bool) {
	latest := cutoff.AddDate(0, 0, -1)
	switch snap.TimeBucket {
	case table.Hour:
		latest = cutoff.Add(-time.Hour)
	case table.Month:
		latest = cutoff.AddDate(0, 0, -31)
	}
	for _, f := range snap.Files {
		stats, counted := f.Stats[key]
		first, _ := stats.Min.(time.Time) // If unknown, it is as early as can be.
		last, bounded := stats.Max.(time.Time)
		switch {
		case bounded && stats.Nulls == 0 && last.Before(cutoff):
			old = append(old, f)
		case counted && stats.Nulls >= 0 && stats.Nulls == f.Rows:
		case first.Before(latest):
			overdue = true
		}
	}
	return old, overdue
}

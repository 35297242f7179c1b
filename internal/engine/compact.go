package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/siltdb/silt/internal/merge"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/statement"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/table/delta/convert"
)

// Merge merges a table. The report is never nil: after an error it has what was done.
func (e *Engine) Merge(ctx context.Context, database, ref string, opts merge.Options) (*merge.Report, error) {
	t, log, err := e.load(ctx, in(database), statement.ParseName(ref))
	if err != nil {
		return &merge.Report{}, err
	}
	return e.merge(ctx, t, log, opts)
}

// MergeTree is Merge for a table that Store writes to.
func (e *Engine) MergeTree(ctx context.Context, path string, opts merge.Options) (*merge.Report, error) {
	report := &merge.Report{}
	return report, e.withTree(ctx, path, func(log table.Log) error {
		r, err := e.merge(ctx, &target{label: path, path: log.Path()}, log, opts)
		*report = *r
		return err
	})
}

func (e *Engine) merge(ctx context.Context, t *target, log table.Log, opts merge.Options) (*merge.Report, error) {
	opts.MemoryLimit = cmp.Or(opts.MemoryLimit, e.opts.MemoryLimit)
	d, isDelta := log.(*delta.Log)
	if isDelta && len(opts.Order) > 0 {
		var err error
		if opts.Order, err = deltaOrder(ctx, d, opts); err != nil {
			return &merge.Report{}, t.blame(err)
		}
	}
	// One at a time, so that the memory limit holds, and so that a call waits for
	// the background's merge rather than skip its partition.
	select {
	case e.merging <- struct{}{}:
		defer func() { <-e.merging }()
	case <-ctx.Done():
		return &merge.Report{}, ctx.Err()
	}
	unlock, err := e.lockMerges(ctx, t, !opts.Background)
	if err != nil {
		return &merge.Report{}, unless(true, storage.ErrLocked, err)
	}
	defer unlock()
	if e.inStore(t) { // A merge's inputs must fit in the cache, beside the queries'.
		opts.TargetSize = min(cmp.Or(opts.TargetSize, merge.DefaultTargetSize), max(e.cache.Limit()/4, 1))
	}
	report, err := merge.Run(ctx, e.opts.FS, log, opts)
	// In a store that would list the whole table each round, so it waits for a slow one.
	if err == nil && isDelta && !e.inStore(t) && opts.Background && len(report.Groups) > 0 {
		_, err = d.Vacuum(ctx, delta.VacuumOptions{})
	}
	return report, t.blame(err)
}

// deltaOrder keeps a merge from giving files an order other than the one that
// their table states. A program that knows the fields yields to it, as in Store.
func deltaOrder(ctx context.Context, log *delta.Log, opts merge.Options) (schema.Order, error) {
	def, err := log.Definition(ctx)
	if err != nil || len(def.Order) == 0 {
		return opts.Order, err
	} else if opts.OrderChecked {
		return def.Order, nil
	}
	order, err := opts.Order.Resolve(def.Schema)
	if err == nil && !slices.Equal(order, def.Order) {
		err = fmt.Errorf("%w: the table is sorted by %s, not %s", schema.ErrOrder, def.Order, order)
	}
	return order, err
}

// Convert turns a folder table into a Delta table, in place.
func (e *Engine) Convert(ctx context.Context, database, ref string) (*convert.Report, error) {
	t, _, err := e.load(ctx, in(database), statement.ParseName(ref))
	if err != nil {
		return nil, err
	}
	if e.inStore(t) {
		return &convert.Report{}, nil
	}
	report, err := convert.Run(ctx, e.opts.FS, t.path)
	return report, t.blame(err)
}

package engine

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/query"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/table/folder"
	"github.com/siltdb/silt/internal/table/tracked"
)

// A Tree is a table that a program keeps at a path of its own.
type Tree struct {
	Path   string
	Layout table.Layout
	// Delta makes it a Delta table, if the path holds no rows yet.
	Delta bool
}

// Store writes rows to a tree, and makes the tree if it is missing.
func (e *Engine) Store(ctx context.Context, t Tree, rows batch.Source) error {
	wanted, err := table.Definition{Schema: rows.Schema()}.With(t.Layout)
	if err != nil {
		return err
	}
	return e.withTree(ctx, t.Path, func(log table.Log) (err error) {
		if t.Delta && log.Format() == table.Folder {
			if log, err = e.newDelta(ctx, log, wanted); err != nil {
				return err
			}
		}
		def, err := log.Prepare(ctx, rows.Schema())
		if err != nil {
			return err
		}
		// A Delta table has its own layout. A folder has only its writers' habits.
		if log.Format() == table.Folder {
			def = &table.Definition{Schema: def.Schema}
			def, err = def.With(t.Layout)
		} else if len(def.Order) == 0 {
			def, err = def.With(table.Layout{Order: t.Layout.Order})
		}
		if err != nil {
			return err
		}
		w, err := table.NewWriter(ctx, e.opts.FS, log, def)
		if err != nil {
			return err
		}
		defer w.Close()
		w.MemoryLimit = e.opts.MemoryLimit
		if err := w.WriteSource(ctx, rows); err != nil {
			return err
		}
		return w.Commit(ctx, table.Change{})
	})
}

// newDelta returns a Delta table to be made in place of an empty folder. One that
// has rows stays a folder, since a new log would hide them.
func (e *Engine) newDelta(ctx context.Context, log table.Log, def *table.Definition) (table.Log, error) {
	if holds, err := log.(*folder.Log).HoldsFiles(ctx); holds || err != nil {
		return log, err
	}
	return delta.Open(e.opts.FS, log.Path(), delta.Options{Create: def, Logger: e.opts.Logger})
}

// withTree calls f with a tree's log, and again if the tree turns into a Delta
// table under it, which undoes what f did.
func (e *Engine) withTree(ctx context.Context, path string, f func(table.Log) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	for again := true; ; again = false {
		log, err := e.openTree(ctx, path)
		if err == nil {
			err = f(log)
		}
		converted := errors.Is(err, folder.ErrConverted) || errors.Is(err, tracked.ErrTracked) && tracked.IsDelta(e.opts.FS, path)
		if !converted || !again {
			return err
		}
	}
}

func (e *Engine) openTree(ctx context.Context, path string) (table.Log, error) {
	if tracked.IsDelta(e.opts.FS, path) {
		return e.open(ctx, &target{label: path, path: path})
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return nil, query.ErrClosed
	}
	key := "tree " + path // It insists on data/, as the one for SQL does not.
	if log := e.logs[key]; log != nil {
		return log, nil
	}
	log, err := folder.Open(e.opts.FS, path, folder.Options{DataDir: true, KeepManifest: e.opts.KeepManifest})
	if err != nil {
		return nil, err
	}
	if len(e.logs) >= maxLogs {
		clear(e.logs)
	}
	e.logs[key] = log
	return log, nil
}

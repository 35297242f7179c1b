package engine

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/duck"
	"github.com/siltdb/silt/internal/query"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/statement"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/table/folder"
	"github.com/siltdb/silt/internal/table/tracked"
)

// maxLogs bounds the cache of open tables.
const maxLogs = 4096

// A scope is where names are looked up.
type scope struct {
	database string
	sandbox  bool // no other database, and no path
	needs    need // of the rows that wait in a named table's write-ahead logs
}

func in(database string) scope { return scope{database: cmp.Or(database, catalog.DefaultDatabase)} }

// other returns a database that a statement names, if it may.
func (s scope) other(database string) (string, error) {
	if s.sandbox && !schema.Same(database, s.database) {
		return "", fmt.Errorf("naming a database other than %q is %w here", s.database, query.ErrForbidden)
	}
	return database, nil
}

// qualify completes a table's name.
func (s scope) qualify(name statement.Name) (full catalog.Name, err error) {
	full = catalog.Name{Database: s.database, Schema: catalog.DefaultSchema, Table: name.Last()}
	switch {
	case s.sandbox && name.IsPath():
		return full, fmt.Errorf("naming a path is %w here", query.ErrForbidden)
	case strings.Contains(name.String(), "/"):
		return full, statement.Errorf("%q is a path, and this takes a table's name, which holds no /", name)
	case len(name) > 3:
		return full, statement.Errorf("%q has too many parts; expected table, schema.table or database.schema.table", name)
	case len(name) == 3:
		full.Database, err = s.other(name[0])
		fallthrough
	case len(name) == 2:
		full.Schema = name[len(name)-2]
	}
	return full, err
}

// A target is a table that has been found, but not opened.
type target struct {
	label string        // the user's word for it
	path  string        // absolute, or a URL
	entry catalog.Table // zero if it was given by path
}

// find is the way by which every statement and method comes to a table that it
// names, before it reads or changes anything of it.
func (e *Engine) find(ctx context.Context, s scope, name statement.Name) (*target, error) {
	t, err := e.locate(ctx, s, name)
	if err == nil {
		err = e.settle(ctx, t, s.needs)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (e *Engine) locate(ctx context.Context, s scope, name statement.Name) (*target, error) {
	if name.IsPath() && !s.sandbox {
		if err := refuseURL(name[0]); err != nil {
			return nil, err
		}
		path, err := filepath.Abs(name[0])
		return &target{label: name[0], path: path}, err
	}
	full, err := s.qualify(name)
	if err != nil {
		return nil, err
	}
	c, err := e.catalogOf(ctx, "table", name)
	if err != nil {
		return nil, err
	}
	entry, err := c.Table(ctx, full)
	if err != nil {
		return nil, err
	}
	return e.named(entry), nil
}

func (e *Engine) named(entry catalog.Table) *target {
	t := &target{entry.Name.String(), cmp.Or(entry.Location, filepath.Join(e.opts.Dir, entry.UUID)), entry}
	if e.inStore(t) {
		t.path = e.opts.Store.URL(entry.UUID)
	}
	return t
}

// owned reports whether the table lies in the data directory or the store, and is Silt's to delete.
func (t *target) owned() bool { return t.entry.UUID != "" && t.entry.Location == "" }

// Table returns a table's log. The ref is a path if it holds a slash, and else a name.
func (e *Engine) Table(ctx context.Context, database, ref string) (table.Log, error) {
	_, log, err := e.load(ctx, in(database), statement.ParseName(ref))
	return log, err
}

func (e *Engine) load(ctx context.Context, s scope, name statement.Name) (*target, table.Log, error) {
	t, err := e.find(ctx, s, name)
	if err != nil {
		return nil, nil, err
	}
	log, err := e.open(ctx, t)
	return t, log, err
}

// loadDelta is load for what a folder table cannot do.
func (e *Engine) loadDelta(ctx context.Context, s scope, name statement.Name, what string) (*target, *delta.Log, error) {
	t, log, err := e.load(ctx, s, name)
	if err != nil {
		return nil, nil, err
	}
	d, ok := log.(*delta.Log)
	if !ok {
		return nil, nil, fmt.Errorf("%s is %w on %q, which is a folder table; `silt convert %[3]s` makes it a Delta table",
			what, table.ErrUnsupported, t.label)
	}
	return t, d, nil
}

// open returns the same Log for as long as the table keeps its format, since a
// Log remembers what it has read.
func (e *Engine) open(ctx context.Context, t *target) (log table.Log, err error) {
	isDelta := t.owned() || tracked.IsDelta(e.opts.FS, t.path)
	present := e.inStore(t) || storage.IsDir(e.opts.FS, t.path)
	e.mu.Lock()
	closed, known := e.closed, e.logs[t.path]
	e.mu.Unlock()
	switch { // Unlocked, since a store may be slow to answer.
	case closed:
		return nil, query.ErrClosed
	case known != nil && present && (known.Format() == table.Delta) == isDelta:
		return known, nil
	case isDelta:
		log, err = e.openDelta(ctx, t, nil)
	default:
		log, err = folder.Open(e.opts.FS, t.path, folder.Options{KeepManifest: e.opts.KeepManifest})
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if other := e.logs[t.path]; other != nil && other != known {
		return other, nil
	}
	if delete(e.logs, t.path); err != nil {
		return nil, t.blame(err)
	}
	if len(e.logs) >= maxLogs {
		clear(e.logs)
	}
	e.logs[t.path] = log
	return log, nil
}

// snapshot reads a table as it is now, and brings the catalog's copy of its columns up to date.
func (e *Engine) snapshot(ctx context.Context, t *target, log table.Log, opts table.ReadOptions) (*table.Snapshot, error) {
	snap, err := log.Snapshot(ctx, opts)
	if err != nil || t.entry.UUID == "" {
		return snap, t.blame(err)
	}
	e.setColumns(ctx, t, snap)
	return snap, nil
}

func (e *Engine) setColumns(ctx context.Context, t *target, snap *table.Snapshot) {
	c, err := e.openCatalog(ctx, false)
	if err == nil {
		err = c.SetColumns(ctx, t.entry.UUID, columnsOf(snap))
	}
	if err != nil && ctx.Err() == nil {
		e.opts.Logger.Warn("information_schema may be out of date", "table", t.label, "error", err)
	}
}

func columnsOf(snap *table.Snapshot) (columns []catalog.Column) {
	for _, f := range query.Columns(snap) {
		kind := duck.TypeOf(f.Type).String()
		if kind == "TIMESTAMPTZ" {
			kind = "TIMESTAMP WITH TIME ZONE"
		}
		columns = append(columns, catalog.Column{Name: f.Name, Type: kind, NotNull: f.Metadata.FindKey(delta.NotNullKey) >= 0})
	}
	return columns
}

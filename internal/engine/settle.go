package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/ingest"
	"github.com/siltdb/silt/internal/query"
	"github.com/siltdb/silt/internal/statement"
	"github.com/siltdb/silt/internal/table/delta"
)

// A need says which acknowledged rows must be in a table's files before work on it starts.
type need int

const (
	own need = iota // this process's, and those of dead ones
	all             // those of living processes too
	// tryAll goes ahead without them if it must: it is for what frees a full
	// disk, or gets rid of a damaged table.
	tryAll
)

func needOf(s statement.Statement) need {
	switch s.(type) {
	case *statement.Change, *statement.Truncate:
		return all
	case *statement.Drop, *statement.Rename:
		return tryAll
	}
	return own
}

// settle moves a table's rows out of its write-ahead logs. It goes by where the
// table lies, so that naming it by its path makes no difference.
func (e *Engine) settle(ctx context.Context, t *target, n need) error {
	if e.ingest == nil || !t.owned() && filepath.Dir(t.path) != e.opts.Dir {
		return nil
	}
	move := e.ingest.Drain
	if n == own {
		move = e.ingest.Flush
	}
	switch err := move(ctx, filepath.Base(t.path)); {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, ingest.ErrClosed):
		return query.ErrClosed
	case n == tryAll || n == own && (errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS)):
		e.opts.Logger.Warn("going on without the rows in the write-ahead log", "table", t.label, "error", err)
		return nil
	default:
		return t.blame(fmt.Errorf("acknowledged rows are safe in the write-ahead log, but cannot be read yet: %w", err))
	}
}

// replay recovers what dead processes had acknowledged. Where it fails, the next
// use of the table tries again.
func (e *Engine) replay(ctx context.Context) {
	if err := e.ingest.Recover(ctx); err != nil && ctx.Err() == nil {
		e.opts.Logger.Warn("rows stay in the write-ahead log", "error", err)
	}
}

// openOwned opens a table in the data directory or the store, whether or not it has a name.
func (e *Engine) openOwned(ctx context.Context, id string) (*delta.Log, error) {
	log, err := e.open(ctx, e.named(catalog.Table{Name: catalog.Name{Schema: catalog.DefaultSchema, Table: id}, UUID: id}))
	if err != nil {
		return nil, err
	}
	return log.(*delta.Log), nil
}

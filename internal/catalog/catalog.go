// Package catalog maps names to tables, and keeps functions and tokens, in SQLite
// or PostgreSQL.
//
// It holds no rows and touches no table's files. Every change is one durable
// transaction, safe beside other processes. Names match without regard to case,
// and the first spelling stays. Rows refer to a database by an id that is never
// used again, so a new database of the same name inherits nothing.
package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"github.com/mattn/go-sqlite3"

	"github.com/siltdb/silt/internal/storage"
)

// Errors of this package. Each ends a sentence that names its subject.
var (
	ErrNotFound = errors.New("does not exist")
	ErrExists   = errors.New("already exists")
	ErrNotEmpty = errors.New("is not empty")
	ErrInvalid  = errors.New("is not allowed")
	ErrPurged   = errors.New("is being deleted for good")
	ErrTooNew   = errors.New("was written by a newer version of Silt")
)

// busyTimeout is how long a change waits for other processes' changes.
const busyTimeout = 30 * time.Second

// A Catalog is safe for concurrent use.
type Catalog struct {
	db       *sql.DB
	postgres bool // or else SQLite
	now      func() time.Time
	// writing queues this process's changes, which SQLite would have poll.
	writing sync.Mutex
}

// Open opens the catalog in the file at path, making it and its directory if
// they are missing. Nothing else in the process may open that file: closing it
// would release SQLite's locks.
func Open(ctx context.Context, path string) (*Catalog, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := storage.MkdirAll(storage.Disk, filepath.Dir(path)); err != nil {
		return nil, err
	}
	source := url.URL{Scheme: "file", Path: path, RawQuery: fmt.Sprintf(
		"_journal_mode=WAL&_synchronous=FULL&_foreign_keys=1&_txlock=immediate&_stmt_cache_size=32&_busy_timeout=%d",
		busyTimeout.Milliseconds())}
	db, err := sql.Open("sqlite3", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	c := &Catalog{db: db, now: time.Now}
	if err = c.connect(ctx); err == nil {
		err = c.migrate(ctx, migrations)
	}
	if err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("catalog %s: %w", path, err)
	}
	return c, nil
}

// connect does its own waiting, because SQLite does none when two processes
// switch a new file to write-ahead logging at once.
func (c *Catalog) connect(ctx context.Context) error {
	for deadline := time.Now().Add(busyTimeout); ; time.Sleep(5 * time.Millisecond) {
		err := c.db.PingContext(ctx)
		if e, ok := errors.AsType[sqlite3.Error](err); !ok || e.Code != sqlite3.ErrBusy || time.Now().After(deadline) {
			return err
		}
	}
}

// Close ends the use of the catalog.
func (c *Catalog) Close() error { return c.db.Close() }

// Backup writes the catalog, as it is at one moment, to a new SQLite file, durably.
func (c *Catalog) Backup(ctx context.Context, path string) error {
	path, err := filepath.Abs(path) // A relative one could be taken for a URI.
	if err != nil {
		return err
	}
	if c.postgres {
		err = c.export(ctx, path)
	} else {
		_, err = c.db.ExecContext(ctx, `VACUUM INTO $1`, path)
	}
	if err != nil {
		return fmt.Errorf("copy the catalog to %s: %w", path, err)
	}
	return errors.Join(storage.Sync(storage.Disk, path), storage.Sync(storage.Disk, filepath.Dir(path)))
}

// A querier is the database or a transaction. SQLite numbers $1, $2… by where
// they first appear, so statements must bring them in in order.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// change runs do in a transaction, which no other change overlaps.
func (c *Catalog) change(ctx context.Context, do func(tx querier) error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	tx, err := c.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if c.postgres {
		_, err = tx.ExecContext(ctx, lockCatalog)
	}
	if err == nil {
		err = do(tx)
	}
	if err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}

// exec is a change of one statement.
func (c *Catalog) exec(ctx context.Context, query string, args ...any) error {
	return c.change(ctx, func(tx querier) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	})
}

// affect runs a statement, and returns otherwise if it changes no row.
func affect(ctx context.Context, q querier, otherwise error, query string, args ...any) error {
	result, err := q.ExecContext(ctx, query, args...)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n > 0 {
		return err
	}
	return otherwise
}

// list returns a query's rows. columns says where in a T each column goes.
func list[T any](ctx context.Context, q querier, columns func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(columns(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func oneColumn[T any](value *T) []any { return []any{value} }

// micros reads a time, which is stored as microseconds since 1970.
type micros struct{ into *time.Time }

func (m micros) Scan(value any) error {
	var n sql.NullInt64
	err := n.Scan(value)
	*m.into = time.UnixMicro(n.Int64).UTC()
	return err
}

// Package query runs SQL over tables' snapshots.
//
// Whatever a user wrote takes one way, in Session.prepare: DuckDB parses it, the
// guard checks the tree, a Resolver supplies each table that it names, and each
// becomes a view over the files that its filters leave. Views, functions and the
// result are temporary objects of a connection that serves one statement, so
// nothing is ever visible to another.
package query

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/siltdb/silt/internal/duck"
	"github.com/siltdb/silt/internal/storage"
)

// ErrClosed means that a statement came after Close.
var ErrClosed = errors.New("already closed")

// A Runner owns the DuckDB instances that run SQL, and starts them when they are
// first needed. It is safe for concurrent use.
type Runner struct {
	memoryLimit int64
	schemas     schemaCache

	mu       sync.Mutex
	closed   bool
	scratch  *storage.Scratch // on the real disk, as DuckDB knows no other
	trusted  *sql.DB
	confined *sql.DB
	roots    []string        // all that confined can reach, but for scratch
	trees    map[string]node // by their SQL; never modified
}

// NewRunner returns a Runner that reads footers from fsys. Trusted and
// sandboxed SQL each get the memory limit; 0 is DuckDB's default.
func NewRunner(fsys storage.FS, memoryLimit int64) *Runner {
	return &Runner{memoryLimit: memoryLimit, schemas: schemaCache{fsys: fsys}, trees: map[string]node{}}
}

// Close deletes the scratch files. Results that are still open may then fail.
func (r *Runner) Close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for _, db := range []*sql.DB{r.trusted, r.confined} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	if r.scratch != nil {
		r.scratch.Close()
	}
	return err
}

// connect gives a session a connection that can reach its roots, unless it has one.
func (r *Runner) connect(ctx context.Context, s *Session) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	db, err := r.instance(ctx, s.Sandbox, s.roots)
	if err != nil || db == s.db {
		return err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	s.disconnect()
	s.db, s.conn = db, conn
	return nil
}

func (r *Runner) instance(ctx context.Context, sandbox bool, roots []string) (db *sql.DB, err error) {
	if r.closed {
		return nil, ErrClosed
	}
	if r.scratch == nil {
		if r.scratch, err = newScratch(); err != nil {
			return nil, fmt.Errorf("make a temporary directory for queries (TMPDIR says where): %w", err)
		}
	}
	opts := duck.Options{MemoryLimit: r.memoryLimit, SpillDir: r.scratch.NewPath()}
	if !sandbox {
		if r.trusted == nil {
			r.trusted, err = duck.OpenForQueries(ctx, opts, nil)
		}
		return r.trusted, err
	}
	missing := slices.DeleteFunc(slices.Clone(roots), func(root string) bool { return slices.Contains(r.roots, root) })
	if r.confined != nil && len(missing) == 0 {
		return r.confined, nil
	}
	// Locked settings cannot be widened, so a newly attached table takes a new
	// instance. The old one lives until its last connection closes.
	roots = append(missing, r.roots...)
	if db, err = duck.OpenForQueries(ctx, opts, append([]string{r.scratch.Dir()}, roots...)); err != nil {
		return nil, err
	}
	if r.confined != nil {
		_ = r.confined.Close()
	}
	r.confined, r.roots = db, roots
	return db, nil
}

// newScratch makes a directory that other users cannot read: rows spill into it.
func newScratch() (*storage.Scratch, error) {
	temp, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	_ = storage.SweepScratch(storage.Disk, temp) // Others' leftovers stop no query.
	scratch, err := storage.NewScratch(storage.Disk, temp)
	if err != nil {
		return nil, err
	}
	dir, err := storage.Open(storage.Disk, scratch.Dir())
	if err == nil {
		err = errors.Join(dir.Chmod(0o700), dir.Close())
	}
	if err != nil {
		scratch.Close()
		return nil, err
	}
	return scratch, nil
}

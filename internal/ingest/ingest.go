// Package ingest takes small writes for Delta tables, durably and fast.
//
// A write is checked, fitted to its table and appended to the table's write-ahead
// log, and is acknowledged once that is synced. The log is also the buffer: a
// flush reads it back, writes Parquet, and commits its position in the log as a
// Delta txn. So flushing and replay after a crash are one piece of code, which
// skips what is already in, and rows that wait take no memory.
//
//	<dir>/<table id>/<writer id>/   one Manager's log for one table
//	<dir>/<table id>/aside/         what could not go in, kept for its owner
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table/delta"
)

// Errors that pass: the same write may succeed later. Those that do not pass are
// in package events.
var (
	ErrBusy        = errors.New("writes are coming faster than they can be stored; retry shortly")
	ErrDiskFull    = errors.New("the disk is full; free some space and retry")
	ErrUnavailable = errors.New("the table cannot take writes just now")
	ErrClosed      = errors.New("ingest has been shut down")
)

// Options tune a Manager. The zero value suits most.
type Options struct {
	// Memory bounds the bytes that requests and flushes hold, over all tables.
	// A quarter of it is for flushes. Default 512 MiB.
	Memory int64
	// A table is flushed when FlushSize bytes are waiting (default 32 MiB, and at
	// most a sixteenth of Memory), or the first has waited for FlushAge (5 s).
	FlushSize int64
	FlushAge  time.Duration
	// Backlog is how many bytes may wait for one table before its writes get
	// ErrBusy. Default 256 MiB.
	Backlog int64
	// Logger hears of damage and failed flushes. Default slog.Default().
	Logger *slog.Logger
	// Now is the clock. Default time.Now.
	Now func() time.Time
}

// An Opener returns the table that has an id. It must find dropped tables too,
// for as long as they have files.
type Opener func(ctx context.Context, id string) (*delta.Log, error)

// A Manager takes writes for any number of tables. It is safe for concurrent
// use, and beside other Managers on the same directory.
type Manager struct {
	fsys   storage.FS
	dir    string
	open   Opener
	opts   Options
	writer string // names this Manager's logs and txns

	requests, flushes *semaphore.Weighted // the two shares of Options.Memory
	rows, payloads    sync.Pool           // of *events.Rows and *bytes.Buffer
	counters          counters

	wake       chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup
	calls      sync.WaitGroup // uses of buffers; only added to under mu, while not closed

	mu      sync.Mutex // guards all below, and what buffer says
	closed  bool
	buffers map[string]*buffer
	// positions has where this writer's last flush left each table in a bucket, or
	// -1 if it failed. So a buffer can start while the bucket is down.
	positions map[string]int64
}

// New returns a Manager that keeps its logs in dir. It touches no file until it
// is used. Call Recover soon, and Close at the end.
func New(fsys storage.FS, dir string, open Opener, opts Options) *Manager {
	opts.Memory = cmp.Or(opts.Memory, 512<<20)
	opts.FlushSize = min(cmp.Or(opts.FlushSize, 32<<20), opts.Memory/16)
	opts.FlushAge = cmp.Or(opts.FlushAge, 5*time.Second)
	opts.Backlog = cmp.Or(opts.Backlog, 256<<20)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	if opts.Now == nil {
		opts.Now = time.Now
	}
	ctx, stop := context.WithCancel(context.Background())
	m := &Manager{
		fsys: fsys, dir: dir, open: open, opts: opts, writer: "silt-" + uuid.Must(uuid.NewV7()).String(),
		wake: make(chan struct{}, 1), stop: stop, buffers: map[string]*buffer{}, positions: map[string]int64{},
	}
	m.requests, m.flushes = semaphore.NewWeighted(m.requestMemory()), semaphore.NewWeighted(m.flushMemory())
	m.background.Go(func() { m.schedule(ctx) })
	return m
}

func (m *Manager) flushMemory() int64   { return m.opts.Memory / 4 }
func (m *Manager) requestMemory() int64 { return m.opts.Memory - m.flushMemory() }

// Flush makes visible all that this Manager has acknowledged for a table, and
// all that dead processes have. None of it is then left in any log. With nothing
// to do it costs one look at a directory.
func (m *Manager) Flush(ctx context.Context, id string) error {
	return m.useIfLogged(ctx, id, func(b *buffer) error { return b.flush(ctx, false) })
}

// Recover replays the logs of dead processes, for all tables. A table that fails
// does not stop the others.
func (m *Manager) Recover(ctx context.Context) error {
	return m.each(func(id string) error { return m.recover(ctx, id) })
}

func (m *Manager) recover(ctx context.Context, id string) error {
	return m.useIfLogged(ctx, id, func(*buffer) error { return nil })
}

// useIfLogged replays a table's dead logs and calls then, if it has any log at all.
func (m *Manager) useIfLogged(ctx context.Context, id string, then func(*buffer) error) error {
	writers, err := m.writers(id)
	if err != nil || len(writers) == 0 {
		return err
	}
	return m.use(id, func(b *buffer) (err error) {
		if len(writers) > 1 || b.log.Load() == nil {
			err = b.locked(ctx, func() error { return b.replayDead(ctx) })
		}
		return errors.Join(err, then(b))
	})
}

// each calls do for every table that has ever had a log.
func (m *Manager) each(do func(id string) error) error {
	ids, err := m.subdirs(m.dir)
	for _, id := range ids {
		if failure := do(id); failure != nil {
			err = errors.Join(err, fmt.Errorf("table %s: %w", id, failure))
		}
	}
	return err
}

// writers lists a table's logs.
func (m *Manager) writers(id string) (dirs []string, err error) {
	names, err := m.subdirs(filepath.Join(m.dir, id))
	for _, name := range names {
		if name != asideDir {
			dirs = append(dirs, filepath.Join(m.dir, id, name))
		}
	}
	return dirs, err
}

func (m *Manager) subdirs(dir string) (names []string, err error) {
	entries, err := m.fsys.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// use keeps a table's buffer alive while do runs.
func (m *Manager) use(id string, do func(*buffer) error) error {
	if !filepath.IsLocal(id) || filepath.Base(id) != id {
		return fmt.Errorf("table id %q: %w", id, fs.ErrInvalid)
	}
	m.mu.Lock()
	if m.closed {
		m.mu.Unlock()
		return ErrClosed
	}
	b := m.buffers[id]
	if b == nil {
		b = newBuffer(m, id)
		m.buffers[id] = b
		m.nudge()
	}
	b.users++
	m.calls.Add(1)
	m.mu.Unlock()

	defer func() {
		m.mu.Lock()
		b.users--
		m.mu.Unlock()
		m.calls.Done()
	}()
	return do(b)
}

// Close waits for the calls under way, and flushes. What it cannot flush stays in
// the logs, for the next Manager. A second Close does nothing.
func (m *Manager) Close(ctx context.Context) (err error) {
	m.mu.Lock()
	again := m.closed
	m.closed = true
	m.mu.Unlock()
	if again {
		return nil
	}
	m.calls.Wait()
	m.stop()
	m.background.Wait()
	for id, b := range m.buffers {
		if failure := b.flush(ctx, false); failure != nil {
			err = errors.Join(err, fmt.Errorf("table %s: %w", id, failure))
		}
		b.close()
	}
	return err
}

// passing marks a failure of the disk as one that a client should retry.
func passing(err error) error {
	switch {
	case err == nil:
		return nil
	case storage.IsFull(err):
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

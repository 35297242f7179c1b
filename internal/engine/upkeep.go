package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/ingest"
)

// A Failure is a task in the background whose last attempt failed.
type Failure struct {
	Task  string    `json:"task"` // flush, open, expire, vacuum or merge
	Since time.Time `json:"since"`
	Error string    `json:"error"`
}

// upkeep is what maintenance has to show for itself.
type upkeep struct {
	merges, mergedBytes, expiredRows atomic.Int64

	mu       sync.Mutex
	failures map[string][]Failure // by UUID, and under "" those of no table
}

// note records how a task ended, and reports whether it did well. A failure is
// logged when it begins and when it ends, so that one table cannot fill the log.
func (e *Engine) note(ctx context.Context, t *target, task string, err error) bool {
	if ctx.Err() != nil {
		return false
	}
	var entry catalog.Table
	if t != nil {
		entry = t.entry
	}
	u := &e.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	failures := u.failures[entry.UUID]
	i := slices.IndexFunc(failures, func(f Failure) bool { return f.Task == task })
	if err == nil && i < 0 {
		return true
	}
	logger := e.opts.Logger.With("task", task)
	if t != nil {
		logger = logger.With("database", entry.Name.Database, "table", t.label)
	}
	switch {
	case err == nil:
		logger.Info("maintenance works again")
		failures = slices.Delete(failures, i, i+1)
	case i < 0:
		logger.Error("maintenance failed, and will be tried again", "error", err)
		failures = append(failures, Failure{task, time.Now().UTC(), e.Conceal(err.Error())})
	default:
		failures[i].Error = e.Conceal(err.Error())
	}
	if u.failures == nil {
		u.failures = map[string][]Failure{}
	}
	u.failures[entry.UUID] = failures
	return err == nil
}

func (u *upkeep) failuresOf(id string) []Failure {
	u.mu.Lock()
	defer u.mu.Unlock()
	return append([]Failure{}, u.failures[id]...)
}

func (u *upkeep) forget(id string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.failures, id)
}

func (l *listing) failures(ctx context.Context) error {
	entries, err := list(ctx, l.Engine, l.database, (*catalog.Catalog).Tables)
	for _, t := range entries {
		for _, f := range l.upkeep.failuresOf(t.UUID) {
			l.Add(t.Name.Schema, t.Name.Table, f.Task, f.Since, f.Error)
		}
	}
	return err
}

// Stats count the buffered writes and the maintenance since New.
type Stats struct {
	ingest.Stats
	Merges, MergedBytes, ExpiredRows int64
	Failures                         int // tasks that are failing now
	StoreRequests                    int64
}

// Stats returns the counters of an engine that has a data directory.
func (e *Engine) Stats() Stats {
	u := &e.upkeep
	s := Stats{Stats: e.ingest.Stats(), Merges: u.merges.Load(), MergedBytes: u.mergedBytes.Load(), ExpiredRows: u.expiredRows.Load()}
	if e.opts.Store != nil {
		s.StoreRequests = e.opts.Store.Requests()
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, failures := range u.failures {
		s.Failures += len(failures)
	}
	return s
}

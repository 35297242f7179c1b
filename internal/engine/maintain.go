package engine

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/siltdb/silt/internal/catalog"
	"github.com/siltdb/silt/internal/merge"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table/delta"
)

const (
	// slowRounds is how many rounds apart the work is that only the clock brings on.
	slowRounds = 30
	// restRounds is that, for a table with no retention and no file to vacuum.
	restRounds = 100 * slowRounds
)

// A Maintainer flushes, merges, expires and vacuums the tables of a data
// directory, and purges dropped ones. Attached tables are their owners' to keep.
// It is for one goroutine.
type Maintainer struct {
	engine *Engine
	every  time.Duration
	merge  merge.Options
	round  int
	tables map[string]*tending // by UUID
}

// tending is what spares a table the work that it does not need.
type tending struct {
	changed   time.Time // when its log was last written to, as of the last visit
	settled   bool      // that visit came late enough to merge it as idle
	retention string    // as of that visit
	slowAt    int       // the round of the next vacuum and full expiry
	retryAt   int       // the first round after a failure
	backoff   int
}

// Maintainer returns one whose rounds are to be every so long apart.
func (e *Engine) Maintainer(every time.Duration, opts merge.Options) *Maintainer {
	opts.MemoryLimit = e.opts.MemoryLimit / 2 // Writes have the rest.
	return &Maintainer{engine: e, every: every, merge: opts.InBackground(every)}
}

// Run does rounds until ctx ends.
func (m *Maintainer) Run(ctx context.Context) { merge.Every(ctx, m.every, func() { m.Round(ctx) }) }

// Round does what is due. A failure is logged and remembered, and holds up
// neither another table nor another task.
func (m *Maintainer) Round(ctx context.Context) {
	e := m.engine
	c, err := e.openCatalog(ctx, false)
	if errors.Is(err, errNoCatalog) {
		return
	}
	var entries []catalog.Table
	if err == nil {
		entries, err = c.AllTables(ctx)
	}
	if e.note(ctx, nil, "list", err); err != nil {
		return
	}
	before := m.tables
	m.tables = make(map[string]*tending, len(entries))
	for _, entry := range entries {
		if t := e.named(entry); t.owned() && ctx.Err() == nil {
			m.tables[entry.UUID] = cmp.Or(before[entry.UUID], &tending{})
			m.tend(ctx, t, m.tables[entry.UUID])
		}
	}
	for id := range before {
		if m.tables[id] == nil {
			e.upkeep.forget(id)
		}
	}
	if m.round%slowRounds == 0 {
		_, err := e.Purge(ctx)
		e.note(ctx, nil, "purge", errors.Join(err, storage.SweepScratch(e.opts.FS, filepath.Join(e.opts.Dir, ".tmp"))))
	}
	m.round++
}

// tend costs an idle table two looks at a directory, and does not open it.
func (m *Maintainer) tend(ctx context.Context, t *target, state *tending) {
	e := m.engine
	e.note(ctx, t, "flush", e.ingest.Flush(ctx, t.entry.UUID))
	if m.round < state.retryAt {
		return
	}
	changed := m.lastChange(ctx, t)
	if state.settled && changed.Equal(state.changed) && m.round < state.slowAt {
		return
	}
	state.changed, state.settled = changed, time.Since(changed) > m.merge.Idle
	if m.visit(ctx, t, state) {
		state.backoff = 0
		return
	}
	state.backoff = min(max(1, 2*state.backoff), slowRounds)
	state.settled, state.slowAt, state.retryAt = false, 0, m.round+state.backoff
}

// lastChange is zero if unknown. In a store, each server mostly goes by the commits
// that it has come across, and so tends the tables that it uses.
func (m *Maintainer) lastChange(ctx context.Context, t *target) (changed time.Time) {
	e := m.engine
	if !e.inStore(t) {
		if info, err := e.opts.FS.Stat(filepath.Join(t.path, "_delta_log")); err == nil {
			changed = info.ModTime()
		}
	} else if log, err := e.openOwned(ctx, t.entry.UUID); err == nil {
		if m.round%slowRounds == 0 {
			_, _ = log.Version(ctx)
		}
		changed = log.Changed()
	}
	return changed
}

// visit reports whether all went well. What frees the disk comes before the merge, which needs room.
func (m *Maintainer) visit(ctx context.Context, t *target, state *tending) bool {
	e := m.engine
	log, err := e.openOwned(ctx, t.entry.UUID)
	var retention string
	if err == nil {
		retention, err = retentionOf(ctx, log)
	}
	if !e.note(ctx, t, "open", err) {
		return false
	}
	slow := m.round >= state.slowAt || retention != state.retention
	expired, err := e.expire(ctx, t, log, retention, slow)
	ok := e.note(ctx, t, "expire", err)
	e.upkeep.expiredRows.Add(expired)

	if slow || expired > 0 {
		report, err := log.Vacuum(ctx, delta.VacuumOptions{})
		ok = e.note(ctx, t, "vacuum", err) && ok
		state.retention, state.slowAt = retention, m.round+slowRounds
		if err == nil && state.settled && retention == "" && report.Kept+report.Held == 0 {
			state.slowAt = m.round + restRounds
		}
	} else { // The change that brought this visit on may have replaced files.
		state.slowAt = min(state.slowAt, m.round+slowRounds)
	}

	report, err := e.merge(ctx, t, log, m.merge)
	for _, g := range report.Groups {
		e.upkeep.merges.Add(1)
		e.upkeep.mergedBytes.Add(g.OutputBytes)
		e.opts.Logger.Debug("merged", "table", t.label, "partition", g.Partition, "files", len(g.Files), "rows", g.Rows, "way", g.Way)
	}
	return e.note(ctx, t, "merge", err) && ok
}

func retentionOf(ctx context.Context, log *delta.Log) (string, error) {
	def, err := log.Definition(ctx)
	if err != nil {
		return "", err
	}
	return def.Properties[delta.PropRetention], nil
}

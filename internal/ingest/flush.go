package ingest

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
	"github.com/siltdb/silt/internal/wal"
)

// An entry is a batch that has been read back from a log.
type entry struct {
	seq     int64
	arrival time.Time
	key     key
	record  arrow.RecordBatch // nil if it was set aside
}

// A mover takes one span of a log into the table, in order.
type mover struct {
	*buffer
	target   *delta.Log
	owner    string // the log's writer
	position int64  // the last record that the table has
	leaves   int    // of the table's schema

	entries []entry
	weight  int64
}

// unsettled is a flush whose outcome is unknown. The next one finds that out, so
// the write or statement that it has held up has simply not happened.
type unsettled struct{ error }

func (u unsettled) Is(target error) bool {
	return target == ErrUnavailable || target != table.ErrOutcomeUnknown && errors.Is(u.error, target) //nolint:errorlint // It is Is.
}

// empty commits all that is in a log, and then removes it from there.
func (b *buffer) empty(ctx context.Context, log *wal.Log, owner string) (err error) {
	span := log.Cut()
	if span.Empty() {
		return nil
	}
	defer func() {
		if err != nil {
			b.counters.failedFlushes.Add(1)
		}
		if errors.Is(err, table.ErrOutcomeUnknown) {
			err = unsettled{err}
		}
	}()
	m := mover{buffer: b, owner: owner}
	if m.target, err = b.openTable(ctx); err != nil {
		return err
	}
	// Joining the batches doubles them.
	memory := min(2*span.Size(), b.flushMemory())
	if err := b.flushes.Acquire(ctx, memory); err != nil {
		return err
	}
	defer b.flushes.Release(memory)
	m.notePosition(-1)
	for range maxAttempts {
		if err = m.move(ctx, span); !isRace(err) {
			break
		}
	}
	if err != nil {
		return err
	}
	m.notePosition(m.position)
	return span.Remove()
}

func (m *mover) notePosition(position int64) {
	if m.owner == m.writer && m.target.InBucket() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.positions[m.id] = position
	}
}

func (m *mover) move(ctx context.Context, span wal.Span) (err error) {
	// This also settles a commit whose outcome was unknown.
	if m.position, err = m.target.Position(ctx, m.owner); err != nil {
		return err
	}
	def, err := m.target.Prepare(ctx, schema.Empty)
	if err != nil {
		return err
	}
	m.leaves, m.entries, m.weight = events.Leaves(def.Schema.Fields()...), nil, 0
	if err := span.Read(m.position, func(r wal.Record) error { return m.take(ctx, r) }, m.keepDamage); err != nil {
		return err
	}
	return m.commitTaken(ctx)
}

func (m *mover) take(ctx context.Context, r wal.Record) (err error) {
	e := entry{seq: r.Seq, arrival: r.Time}
	if e.key, e.record, err = decodePayload(r.Payload); err != nil {
		m.entries = append(m.entries, e)
		return m.setAside(e, r.Payload, err)
	}
	weight := weigh(e.record, m.leaves+1) // One to spare, so that the stager takes it all at once.
	if m.weight+weight > m.chunk() {
		if err := m.commitTaken(ctx); err != nil {
			return err
		}
	}
	m.entries, m.weight = append(m.entries, e), m.weight+weight
	return nil
}

func (m *mover) commitTaken(ctx context.Context) error {
	entries := m.entries
	m.entries, m.weight = nil, 0
	return m.commit(ctx, entries)
}

// commit halves a run of entries that the table refuses, down to those at fault.
func (m *mover) commit(ctx context.Context, entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	err := m.commitTogether(ctx, entries)
	switch half := len(entries) / 2; {
	case !errors.Is(err, events.ErrRefused) && !errors.Is(err, events.ErrTooLarge) && !errors.Is(err, delta.ErrConstraint):
		return err
	case half > 0:
		if err := m.commit(ctx, entries[:half]); err != nil {
			return err
		}
		return m.commit(ctx, entries[half:])
	case entries[0].record == nil:
		return err
	}
	if err := m.setRecordAside(entries[0], err); err != nil {
		return err
	}
	entries[0].record = nil
	return m.commitTogether(ctx, entries)
}

func (m *mover) commitTogether(ctx context.Context, entries []entry) error {
	def, records, err := m.conform(ctx, entries)
	if err != nil {
		return err
	}
	w, err := m.newStager(ctx, m.target, def)
	if err != nil {
		return err
	}
	defer w.Close()
	for _, rec := range records {
		if err := w.add(ctx, rec); err != nil {
			return err
		}
	}
	if err := w.finish(ctx); err != nil {
		return err
	}
	var keys []key
	for _, e := range entries {
		if e.key != (key{}) {
			keys = append(keys, e.key)
		}
	}
	change := table.Change{Txn: &table.Txn{Writer: m.owner, From: m.position, To: entries[len(entries)-1].seq}}
	if keys != nil {
		change.Info = map[string]string{keysInfo: encodeKeys(keys)}
	}
	if err := w.Commit(ctx, change); err != nil {
		return err
	}
	m.position = change.Txn.To
	m.keys.add(m.opts.Now().Unix(), keys...)
	m.counters.flushes.Add(1)
	m.counters.flushedRows.Add(w.Rows())
	return nil
}

// conform returns the entries' records for the table as it is now, and its
// definition with any columns that they add.
func (m *mover) conform(ctx context.Context, entries []entry) (*table.Definition, []arrow.RecordBatch, error) {
	current, err := m.target.Prepare(ctx, schema.Empty)
	if err != nil {
		return nil, nil, err
	}
	def, r := *current, rulesOf(current)
	var records []arrow.RecordBatch
	for _, e := range entries {
		rec := e.record
		if rec == nil {
			continue
		}
		if union, err := schema.Union(def.Schema, rec.Schema()); err != nil || union != def.Schema {
			if rec, err = m.refit(&def, r.static, rec); err != nil {
				return nil, nil, err
			}
		}
		if r.arrival {
			rec = Stamp(rec, e.arrival)
		}
		records = append(records, rec)
	}
	return &def, records, nil
}

// refit is for a record whose table was changed, by another process, after it was
// acknowledged. It adds to def the columns that the record then needs.
func (m *mover) refit(def *table.Definition, static bool, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	rows, err := events.FromRecord(rec, nil)
	if err != nil {
		return nil, err
	}
	fitted, err := rows.Fit(events.Rules{Schema: def.Schema, Static: static})
	if err != nil {
		return nil, err
	}
	for _, warning := range fitted.Warnings {
		m.opts.Logger.Warn("the schema changed while rows were waiting", "table", m.id, "warning", warning)
	}
	if def.Schema, err = schema.Union(def.Schema, fitted.Record.Schema()); err != nil {
		return nil, err
	}
	return fitted.Record, checkPartitions(def, fitted.Record, math.MaxInt)
}

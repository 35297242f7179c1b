package ingest

import "sync/atomic"

// Stats are a Manager's counters, over all tables.
type Stats struct {
	// Totals since New.
	Batches, Rows, Bytes int64 // acknowledged; Bytes as written to the logs
	Duplicates           int64 // writes whose idempotency key was known
	Busy                 int64 // times that ErrBusy was returned
	Flushes, FlushedRows int64 // commits, replays included
	FailedFlushes        int64
	SetAside, Damaged    int64 // batches that could not go in; stretches of a log that could not be read

	// As things are now.
	Memory  int64 // reserved by requests
	Backlog int64 // bytes that wait for a flush
	Tables  int   // in recent use
	Failing int   // tables whose last flush failed
}

type counters struct {
	batches, rows, bytes, duplicates, busy atomic.Int64
	flushes, flushedRows, failedFlushes    atomic.Int64
	setAside, damaged, memory              atomic.Int64
}

// Stats returns the counters.
func (m *Manager) Stats() Stats {
	c := &m.counters
	s := Stats{
		Batches: c.batches.Load(), Rows: c.rows.Load(), Bytes: c.bytes.Load(), Duplicates: c.duplicates.Load(), Busy: c.busy.Load(),
		Flushes: c.flushes.Load(), FlushedRows: c.flushedRows.Load(), FailedFlushes: c.failedFlushes.Load(),
		SetAside: c.setAside.Load(), Damaged: c.damaged.Load(), Memory: c.memory.Load(),
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s.Tables = len(m.buffers)
	for _, b := range m.buffers {
		s.Backlog += b.backlog()
		if b.failure != nil {
			s.Failing++
		}
	}
	return s
}

package ingest

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

// What a column of a record, and a null in it, are taken to cost in bytes.
const perColumn, perNull = 512, 8

// chunk is the weight of the records that are sorted and written together.
// Joining them doubles it.
func (m *Manager) chunk() int64 { return m.flushMemory() / 2 }

// weigh is about the memory that a record takes once it has been given all of a
// table's columns. Both a wide table and many small records make that far more
// than its values.
func weigh(rec arrow.RecordBatch, tableLeaves int) int64 {
	own := events.Leaves(rec.Schema().Fields()...)
	missing := max(0, tableLeaves-own)
	return batch.Size(rec) + int64(1+own+missing)*perColumn + rec.NumRows()*int64(missing)*perNull
}

// A stager is a table.Writer that is given one record at a time.
type stager struct {
	*table.Writer
	leaves        int
	held          []arrow.RecordBatch
	weight, limit int64
}

func (m *Manager) newStager(ctx context.Context, target *delta.Log, def *table.Definition) (*stager, error) {
	w, err := table.NewWriter(ctx, m.fsys, target, def)
	if err != nil {
		return nil, err
	}
	w.MemoryLimit = m.opts.Memory
	return &stager{Writer: w, leaves: events.Leaves(def.Schema.Fields()...), limit: m.chunk()}, nil
}

func (s *stager) add(ctx context.Context, rec arrow.RecordBatch) error {
	weight, rows := weigh(rec, s.leaves), rec.NumRows()
	if weight > s.limit && weight > 2*int64(s.leaves)*perColumn && rows > 1 {
		if err := s.add(ctx, rec.NewSlice(0, rows/2)); err != nil {
			return err
		}
		return s.add(ctx, rec.NewSlice(rows/2, rows))
	}
	if s.weight+weight > s.limit {
		if err := s.finish(ctx); err != nil {
			return err
		}
	}
	s.held, s.weight = append(s.held, rec), s.weight+weight
	return nil
}

// finish writes what is held.
func (s *stager) finish(ctx context.Context) error {
	held := s.held
	s.held, s.weight = nil, 0
	return s.Write(ctx, held...)
}

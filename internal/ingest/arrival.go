package ingest

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/schema"
)

// Arrival is the column that holds when an event was stored. Every stream has it.
const Arrival = "p_timestamp"

// HasArrival reports whether a table has that column, as a Timestamp. It is then
// filled in for rows that come without it.
func HasArrival(s *arrow.Schema) bool {
	c, ok := schema.Lookup(s, schema.Path{Arrival})
	return ok && arrow.TypeEqual(c.Field.Type, schema.Timestamp)
}

// Stamp gives a record the Arrival column, unless it has it.
func Stamp(rec arrow.RecordBatch, at time.Time) arrow.RecordBatch {
	if schema.Index(rec.Schema().Fields(), Arrival) >= 0 {
		return rec
	}
	return withColumn(rec, Arrival, batch.Wrap(schema.Timestamp, slices.Repeat([]int64{at.UnixMicro()}, int(rec.NumRows()))))
}

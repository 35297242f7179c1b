package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/decode/lineprotocol"
	"github.com/siltdb/silt/internal/ingest"
	"github.com/siltdb/silt/internal/statement"
)

// Points are line protocol to store. Each measurement is a table, which is made
// if it is missing.
type Points struct {
	Database  string
	Text      []byte
	Precision lineprotocol.Precision
	Partial   bool   // keep the good lines although some are malformed
	Key       string // as in Write
}

// StoredPoints says what became of Points.
type StoredPoints struct {
	ingest.Result          // summed over Tables
	Tables        []string // those that took their points
	Bad           []lineprotocol.BadLine
}

// WritePoints stores each measurement's points, all or none. One that is refused
// does not stop the others, and is among the bad lines. An error ends the write,
// and the result then says what was stored before.
func (e *Engine) WritePoints(ctx context.Context, r *ingest.Request, p Points) (stored StoredPoints, err error) {
	measurements, bad, err := lineprotocol.Decode(p.Text, lineprotocol.Options{Precision: p.Precision, Now: time.Now(), Rows: r.Rows})
	if stored.Bad = bad; err != nil || len(bad) > 0 && !p.Partial {
		return stored, err
	}
	for _, m := range measurements {
		result, err := e.Write(ctx, r, Write{
			Ref: Ref{p.Database, statement.Name{m.Name}}, Events: m.Rows, Key: p.Key, Create: &ingest.Stream{TimePartition: lineprotocol.TimeColumn},
		})
		if err != nil && Classify(err) != Invalid {
			return stored, err
		} else if err != nil {
			event, reason := 0, err.Error()
			if refusal, ok := errors.AsType[*events.Refusal](err); ok {
				event, reason = refusal.Event, refusal.Reason
			}
			stored.Bad = append(stored.Bad, m.Refuse(event, reason))
			continue
		}
		stored.Duplicate = result.Duplicate && (stored.Duplicate || len(stored.Tables) == 0)
		stored.Rows, stored.Tables = stored.Rows+result.Rows, append(stored.Tables, m.Name)
		for _, warning := range result.Warnings {
			stored.Warnings = append(stored.Warnings, m.Name+": "+warning)
		}
	}
	slices.SortFunc(stored.Bad, func(a, b lineprotocol.BadLine) int { return cmp.Compare(a.Number, b.Number) })
	return stored, nil
}

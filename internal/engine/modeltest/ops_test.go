package modeltest

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/siltdb/silt/internal/decode/golang"
	"github.com/siltdb/silt/internal/engine"
	"github.com/siltdb/silt/internal/merge"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/statement"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

// A state is a table's rows, by their ids.
type state map[int64]row

type row struct{ p, v int64 } // p is the partition

// An op is one call, and what it should do to the rows.
type op struct {
	name  string
	call  func(context.Context, *engine.Engine) error
	apply func(state) // nil if it changes none
	// races is whether a rival can work in the middle of it without waiting for it.
	races bool
	// keyed is whether it may be sent again whatever became of it.
	keyed bool
}

func (o op) after(s state) state {
	if s = maps.Clone(s); o.apply != nil {
		o.apply(s)
	}
	return s
}

// pick returns an op that suits the table. A rival's touches no write-ahead log.
func (w *world) pick(rival bool) op {
	ops := []func() op{w.store, w.store, w.merge, w.vacuum}
	if w.format == table.Delta {
		ops = append(ops, w.update, w.delete)
	}
	if w.named && !rival {
		ops = append(ops, w.buffer, w.buffer, w.flush)
	}
	return ops[w.rand.IntN(len(ops))]()
}

// newRows are in one partition for a folder table, which promises no more across a crash.
func (w *world) newRows() (state, func(state)) {
	rows, p := state{}, w.rand.Int64N(2)
	for range 1 + w.rand.IntN(4) {
		if w.format == table.Delta {
			p = w.rand.Int64N(2)
		}
		w.ids++
		rows[w.ids*7919%10007] = row{p, w.rand.Int64N(10)} // Files overlap.
	}
	return rows, func(s state) { maps.Copy(s, rows) }
}

func (w *world) store() op {
	rows, apply := w.newRows()
	var ids, ps, vs []int64
	var values []string
	for id, r := range rows {
		ids, ps, vs, values = append(ids, id), append(ps, r.p), append(vs, r.v), append(values, fmt.Sprintf("(%d, %d, %d)", id, r.p, r.v))
	}
	if w.named {
		return w.sql("INSERT INTO %s (id, p, v) VALUES "+strings.Join(values, ", "), apply)
	}
	return op{name: fmt.Sprint("store ", rows), apply: apply, races: true, call: func(ctx context.Context, e *engine.Engine) error {
		s, err := golang.Schema([][2]string{{"id", "Int64"}, {"p", "Int64"}, {"v", "Int64"}})
		if err != nil {
			return err
		}
		source, err := golang.Columns(s, []string{"id", "p", "v"}, []any{ids, ps, vs})
		if err != nil {
			return err
		}
		layout := table.Layout{Order: schema.ParseOrder([]string{"id"}), PartitionBy: []string{"p"}}
		return e.Store(ctx, engine.Tree{Path: w.ref(), Layout: layout}, source)
	}}
}

func (w *world) buffer() op {
	rows, apply := w.newRows()
	var body []byte
	for id, r := range rows {
		body = fmt.Appendf(body, `{"id": %d, "p": %d, "v": %d}`, id, r.p, r.v)
	}
	key := fmt.Sprint(w.ids)
	return op{name: fmt.Sprint("buffer ", rows), apply: apply, keyed: true, call: func(ctx context.Context, e *engine.Engine) error {
		r := e.Begin(ctx)
		defer r.Close()
		events := r.Rows()
		if err := events.JSON(body); err != nil {
			return err
		}
		_, err := e.Write(ctx, r, engine.Write{Ref: engine.Ref{Name: statement.ParseName(w.ref())}, Events: events, Key: key})
		return err
	}}
}

func (w *world) flush() op {
	return op{name: "flush", call: func(ctx context.Context, e *engine.Engine) error {
		_, err := e.Table(ctx, "", w.ref())
		return err
	}}
}

func (w *world) merge() op {
	opts := merge.Options{ForceSort: w.rand.IntN(8) == 0, Background: w.rand.IntN(4) == 0}
	return op{name: "merge", races: true, call: func(ctx context.Context, e *engine.Engine) error {
		_, err := e.Merge(ctx, "", w.ref(), opts)
		return err
	}}
}

func (w *world) vacuum() op {
	return op{name: "vacuum", call: func(ctx context.Context, e *engine.Engine) error {
		_, err := e.Vacuum(ctx, "", w.ref(), delta.VacuumOptions{Retain: new(noTime)})
		return err
	}}
}

func (w *world) convert() op {
	return op{name: "convert", keyed: true, call: func(ctx context.Context, e *engine.Engine) error {
		_, err := e.Convert(ctx, "", w.ref())
		return err
	}}
}

func (w *world) update() op {
	below, move := w.rand.Int64N(10), w.rand.Int64N(2)
	return w.sql(fmt.Sprintf("UPDATE %%s SET v = v + 3, p = xor(p, %d) WHERE v < %d", move, below), func(s state) {
		for id, r := range s {
			if r.v < below {
				s[id] = row{r.p ^ move, r.v + 3}
			}
		}
	})
}

func (w *world) delete() op {
	v := w.rand.Int64N(12)
	return w.sql(fmt.Sprintf("DELETE FROM %%s WHERE v = %d", v), func(s state) {
		maps.DeleteFunc(s, func(_ int64, r row) bool { return r.v == v })
	})
}

func (w *world) sql(text string, apply func(state)) op {
	return op{name: fmt.Sprintf(text, "t"), apply: apply, races: true, call: func(ctx context.Context, e *engine.Engine) error {
		_, err := e.Exec(ctx, engine.Request{SQL: fmt.Sprintf(text, w.from())})
		return err
	}}
}

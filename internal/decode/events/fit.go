package events

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltdb/silt/internal/schema"
)

const maxWarnings = 20

// A fitter is one call of Fit. It works a column at a time, from the top down.
type fitter struct {
	*Rows
	Fitted
	rules    Rules
	room     int      // how many more columns the table may get
	overflow []uint32 // cells
	unwarned int
}

// Fit implements Batch.
func (r *Rows) Fit(rules Rules) (*Fitted, error) {
	if r.err != nil {
		return nil, r.err
	}
	// One call's failure, cells and memory are no concern of the next.
	defer func(cells int, used int64) { r.cells, r.used, r.err = r.cells[:cells], used, nil }(len(r.cells), r.used)

	have := rules.Schema.Fields()
	f := &fitter{Rows: r, rules: rules, room: MaxColumns - Leaves(have...)}
	fields, data := f.fields(nil, have, shape{r.Len(), r.events})
	if len(f.overflow) > 0 {
		fields, data = append(fields, schema.Field(Overflow, arrow.BinaryTypes.String)), append(data, f.overflowColumn())
	}
	if r.err != nil {
		return nil, r.err
	}
	columns := make([]arrow.Array, len(data))
	for i := range data {
		columns[i] = array.MakeFromData(data[i])
	}
	f.Record = array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(r.Len()))
	if f.unwarned > 0 {
		f.Warnings = append(f.Warnings, fmt.Sprintf("and %d more warnings", f.unwarned))
	}
	return &f.Fitted, nil
}

// reserves reports whether an event's top-level field may not go in under its name.
func (r Rules) reserves(name string) bool {
	return slices.ContainsFunc(r.Supplied, func(s string) bool { return schema.Same(s, name) }) || !r.Static && schema.Same(name, Overflow)
}

func (f *fitter) warn(format string, args ...any) {
	if len(f.Warnings) < maxWarnings {
		f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
	} else {
		f.unwarned++
	}
}

func (f *fitter) refuse(cell uint32, format string, args ...any) {
	f.fail(Refuse(f.eventOf(cell), format, args...))
}

// A group is the values that some objects have under one name.
type group struct {
	name        string // as first spelled
	first, last uint32 // cells, null or not
	values      []ref  // those that are not null
	kinds       kinds
}

func (f *fitter) group(at schema.Path, objects []ref) (groups []group) {
	names := f.names
	defer func() {
		for _, g := range groups {
			names[names[f.cells[g.first].name].fold].group = 0
		}
	}()
	// Mostly every object has every field, but the guess must not cost more than the cells did.
	spare := len(f.cells)
	for i, o := range objects {
		for cell, m := range f.members(&f.cells[o.cell]) {
			n := &names[names[m.name].fold]
			if n.group == 0 {
				guess := min(len(objects)-i, spare)
				groups = append(groups, group{name: string(f.nameOf(m.name)), first: cell, values: make([]ref, 0, guess)})
				n.group, spare = len(groups), spare-guess
			}
			g := &groups[n.group-1]
			if g.last > o.cell {
				f.refuseTwins(at, g.last, cell)
				return groups
			}
			if g.last = cell; m.kind != null {
				g.values = append(g.values, ref{o.slot, cell})
				g.kinds |= 1 << m.kind
			}
		}
	}
	return groups
}

func (f *fitter) refuseTwins(at schema.Path, a, b uint32) {
	first, second := f.pathOf(at, a), f.pathOf(at, b)
	if first == second {
		f.refuse(b, "it has field %s twice", first)
	} else {
		f.refuse(b, "fields %s and %s differ only by case; rename one", first, second)
	}
}

func (f *fitter) pathOf(at schema.Path, cell uint32) string {
	return show(at.Child(string(f.nameOf(f.cells[cell].name))))
}

// show writes a path for a message.
func show(p schema.Path) string {
	if len(p) == 1 {
		return fmt.Sprintf("%.200q", p[0])
	}
	return fmt.Sprintf("%.200q", p.String())
}

package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/decode/events"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
	"github.com/siltdb/silt/internal/table/delta"
)

// maxRewrite is the size from which a table's columns keep their types.
const maxRewrite = 64 << 20

// errKeepType means that a column cannot change its type. The batch then goes
// in by the rules for misfits.
var errKeepType = errors.New("the column keeps its type")

type retype struct {
	events.Retype
	ifEmpty bool // the new type does not hold all values of the old
}

// retypeAll changes the types of those columns that allow it, together if it can.
func (w *write) retypeAll(ctx context.Context, changes []retype) error {
	err := w.retype(ctx, changes)
	if half := len(changes) / 2; errors.Is(err, errKeepType) && half > 0 {
		if err := w.retypeAll(ctx, changes[:half]); err != nil {
			return err
		}
		return w.retypeAll(ctx, changes[half:])
	} else if err != nil && !errors.Is(err, errKeepType) {
		return err
	}
	for _, r := range changes {
		w.tried = append(w.tried, r.Path.Key())
	}
	return nil
}

// retype is one commit that rewrites every file.
func (w *write) retype(ctx context.Context, changes []retype) error {
	// A table that is too large already is spared the flush.
	snap, err := w.target.Snapshot(ctx, table.ReadOptions{})
	if err != nil {
		return err
	}
	if err := w.mayRetype(snap, changes); err != nil {
		return err
	}
	if err := w.flush(ctx, false); err != nil {
		return err
	}
	if snap, err = w.target.Snapshot(ctx, table.ReadOptions{Pin: true}); err != nil {
		return err
	}
	defer snap.Release()
	if err := w.mayRetype(snap, changes); err != nil {
		return err
	}
	release, err := snap.Fetch(ctx, snap.Files...)
	if err != nil {
		return err
	}
	defer release()
	if err := w.flushes.Acquire(ctx, w.flushMemory()); err != nil {
		return err
	}
	defer w.flushes.Release(w.flushMemory())

	def := snap.Definition
	fields := def.Schema.Fields()
	for _, r := range changes {
		fields = retypeFields(fields, r.Path, r.To)
	}
	def.Schema = arrow.NewSchema(fields, nil)
	out, err := w.newStager(ctx, w.target, &def)
	if err != nil {
		return err
	}
	defer out.Close()
	var rows int64
	for _, f := range snap.Files {
		err := readFile(ctx, w.fsys, f, func(rec arrow.RecordBatch) error {
			rec, err := convert(rec, &snap.Definition, def.Schema)
			if err != nil {
				return err
			}
			return out.add(ctx, rec)
		})
		if err != nil {
			return err
		}
		rows += f.Rows
	}
	if err := out.finish(ctx); err != nil {
		return err
	}
	if out.Rows() != rows {
		return errKeepType
	}
	err = out.Commit(ctx, table.Change{Op: delta.OpRetype, Base: snap.Version, Remove: snap.Files})
	if errors.Is(err, delta.ErrConstraint) || errors.Is(err, table.ErrUnsupported) {
		return errKeepType // Such as an append-only table.
	}
	return err
}

func (w *write) mayRetype(snap *table.Snapshot, changes []retype) error {
	var size int64
	for _, f := range snap.Files {
		size += f.Size
	}
	if size > 0 {
		w.filled.Store(true)
	}
	w.large.Store(size >= maxRewrite && w.target.InBucket()) // Or each misfit would wait for a look at it.
	if size >= maxRewrite || size > 0 && slices.ContainsFunc(changes, func(r retype) bool { return r.ifEmpty }) {
		return errKeepType
	}
	return nil
}

func retypeFields(fields []arrow.Field, path schema.Path, to arrow.DataType) []arrow.Field {
	if i := schema.Index(fields, path[0]); i >= 0 {
		fields[i].Type = retypeInside(fields[i].Type, path[1:], to)
	}
	return fields
}

func retypeInside(t arrow.DataType, path schema.Path, to arrow.DataType) arrow.DataType {
	if len(path) == 0 {
		return to
	}
	switch t := t.(type) {
	case *arrow.StructType:
		return arrow.StructOf(retypeFields(t.Fields(), path, to)...)
	case *arrow.MapType:
		item := t.ItemField()
		item.Type = retypeInside(item.Type, path, to)
		return arrow.MapOfFields(t.KeyField(), item)
	case *arrow.ListType:
		elem := t.ElemField()
		elem.Type = retypeInside(elem.Type, path, to)
		return arrow.ListOfField(elem)
	}
	return t
}

// readFile calls each for a file's rows, a few at a time.
func readFile(ctx context.Context, fsys storage.FS, f *table.File, each func(arrow.RecordBatch) error) error {
	in, err := storage.Open(fsys, f.Path)
	if err != nil {
		return err
	}
	defer in.Close()
	unreadable := func() error { return cmp.Or(ctx.Err(), errKeepType) }
	parquet, err := file.NewParquetReader(in)
	if err != nil {
		return unreadable()
	}
	columns, err := pqarrow.NewFileReader(parquet, pqarrow.ArrowReadProperties{BatchSize: 8192}, memory.DefaultAllocator)
	if err != nil {
		return unreadable()
	}
	records, err := columns.GetRecordReader(ctx, nil, nil)
	if err != nil {
		return unreadable()
	}
	for records.Next() {
		rec := records.RecordBatch()
		rec.Retain() // Or the reader would take its buffers back.
		if err := each(rec); err != nil {
			return err
		}
	}
	if records.Err() != nil {
		return unreadable()
	}
	return nil
}

// convert gives rows of the old table the new types.
func convert(rec arrow.RecordBatch, old *table.Definition, to *arrow.Schema) (arrow.RecordBatch, error) {
	// Other writers leave partition columns out, and store times in other ways.
	lacks := func(name string) bool { return schema.Index(rec.Schema().Fields(), name) < 0 }
	if slices.ContainsFunc(old.PartitionBy, lacks) {
		return nil, errKeepType
	}
	rec, err := batch.Fit(rec, old.Schema)
	if err != nil {
		return nil, errKeepType
	}
	columns := make([]arrow.Array, rec.NumCols())
	for i, column := range rec.Columns() {
		data, ok := cast(column.Data(), to.Field(i).Type)
		if !ok {
			return nil, errKeepType
		}
		columns[i] = array.MakeFromData(data)
	}
	return array.NewRecordBatch(to, columns, rec.NumRows()), nil
}

// cast reports whether every value stayed exact.
func cast(data arrow.ArrayData, to arrow.DataType) (_ arrow.ArrayData, ok bool) {
	from := data.DataType()
	if arrow.TypeEqual(from, to) {
		return data, true
	}
	if nested, isNested := to.(arrow.NestedType); isNested && from.ID() == to.ID() {
		children := make([]arrow.ArrayData, nested.NumFields())
		for i, f := range nested.Fields() {
			if children[i], ok = cast(data.Children()[i], f.Type); !ok {
				return nil, false
			}
		}
		return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), data.Offset()), true
	}
	values, out := array.MakeFromData(data), array.NewBuilder(memory.DefaultAllocator, to)
	ints, isInt := values.(*array.Int64)
	for i := range values.Len() {
		switch {
		case values.IsNull(i):
			out.AppendNull()
		case to.ID() == arrow.STRING && (isInt || from.ID() == arrow.BOOL):
			out.(*array.StringBuilder).Append(values.ValueStr(i))
		case to.ID() == arrow.FLOAT64 && isInt:
			f, exact := events.ExactFloat(ints.Value(i))
			if !exact {
				return nil, false
			}
			out.(*array.Float64Builder).Append(f)
		default:
			return nil, false
		}
	}
	return out.NewArray().Data(), true
}

package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/siltdb/silt/internal/footer"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
)

// A parquetFile is an input or a staged file, open for reading.
type parquetFile struct {
	file   storage.File
	reader *pqarrow.FileReader
}

// openParquet opens a file whose footer is known to be sound. Only a staged file
// may be read in parallel: on damaged pages the library can panic, and in its own
// goroutines nobody could recover.
func openParquet(fsys storage.FS, path string, parallel bool) (_ *parquetFile, err error) {
	f, err := storage.Open(fsys, path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	props := parquet.NewReaderProperties(memory.DefaultAllocator)
	props.BufferedStreamEnabled = true // A row group may be larger than memory.
	r, err := file.NewParquetReader(f, file.WithReadProps(props))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", footer.ErrInvalid, err)
	}
	// Without the writer's Arrow schema, one Parquet type always gives one Arrow type.
	meta := r.MetaData()
	meta.FileMetaData.KeyValueMetadata = nil
	var rowBytes int64
	for _, g := range meta.RowGroups {
		rowBytes = max(rowBytes, g.TotalByteSize/max(1, g.NumRows), 8*int64(len(g.Columns)))
	}
	reader, err := pqarrow.NewFileReader(r,
		pqarrow.ArrowReadProperties{Parallel: parallel, BatchSize: batchRows(rowBytes)}, memory.DefaultAllocator)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", footer.ErrInvalid, err)
	}
	return &parquetFile{f, reader}, nil
}

func (f *parquetFile) close() { f.file.Close() }

// records yields batches of the given leaves, or of all for nil. Each is good
// after the next is read.
func (f *parquetFile) records(ctx context.Context, leaves []int) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		var batches pqarrow.RecordReader
		read := func() (rec arrow.RecordBatch, err error) {
			defer func() {
				if r := recover(); r != nil {
					err = fmt.Errorf("%v", r)
				}
			}()
			if batches == nil {
				if batches, err = f.reader.GetRecordReader(ctx, leaves, nil); err != nil {
					return nil, err
				}
			}
			if rec, err = batches.Read(); err == nil {
				rec.Retain()
			}
			return rec, err
		}
		for {
			rec, err := read()
			switch {
			case ctx.Err() != nil:
				err = ctx.Err()
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				err = fmt.Errorf("%w: %w", footer.ErrInvalid, err)
			}
			if !yield(rec, err) || err != nil {
				return
			}
		}
	}
}

// surveyParquet takes a file's types from its footer.
func (j *job) surveyParquet(s *source) error {
	f, err := footer.ReadFile(j.fsys, s.path)
	var typed *footer.Typed
	if err == nil {
		s.rows, s.parquet = f.Rows, s.path
		typed, err = f.Tree.Typed()
	}
	if err == nil {
		err = schema.CheckNames(typed.Arrow.Fields())
	}
	if err == nil {
		err = j.declareFields(j.root, typed.Arrow.Fields())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (j *job) declareFields(parent *column, fields []arrow.Field) error {
	for _, f := range fields {
		c, err := j.field(parent, f.Name)
		if err != nil {
			return err
		}
		if err := j.declare(c, f.Type); err != nil {
			return err
		}
	}
	return nil
}

// declare unites a file's type for a column with what is known of it.
func (j *job) declare(c *column, t arrow.DataType) error {
	if t.ID() == arrow.NULL {
		return nil
	}
	clash := func(have string) error {
		return fmt.Errorf("%w: column %q is %s here, and %s before; --type converts single values",
			schema.ErrTypeChanged, c.path.String(), schema.TypeName(t), have)
	}
	nested, isMap := nesting(t), t.ID() == arrow.MAP
	switch {
	case c.want != nil && (nested != nesting(c.want) || isMap != (c.key != nil)):
		return clash(schema.TypeName(c.want))
	case c.want == nil && c.kinds != 0 && (nested != c.kinds&kindNested || isMap != (c.key != nil)):
		return clash("of another shape")
	}
	c.kinds |= nested
	switch t := t.(type) {
	case *arrow.StructType:
		return j.declareFields(c, t.Fields())
	case *arrow.MapType:
		if c.key == nil {
			c.key, c.elem = j.newColumn(c, "key", nil, false), j.newColumn(c, "value", nil, false)
		}
		return errors.Join(j.declare(c.key, t.KeyType()), j.declare(c.elem, t.ItemType()))
	case *arrow.ListType:
		return j.declare(j.element(c), t.Elem())
	}
	c.kinds |= kindText
	wider := widen(c.declared, siltType(t))
	if wider == nil && c.want == nil {
		return clash(schema.TypeName(c.declared))
	}
	c.declared = wider
	return nil
}

// siltType returns the type in which Silt keeps values of type t, and nil for
// the type of nulls.
func siltType(t arrow.DataType) arrow.DataType {
	switch t.ID() {
	case arrow.NULL:
		return nil
	case arrow.INT8, arrow.INT16, arrow.UINT8, arrow.UINT16:
		return arrow.PrimitiveTypes.Int32
	case arrow.UINT32:
		return arrow.PrimitiveTypes.Int64
	case arrow.FLOAT16:
		return arrow.PrimitiveTypes.Float32
	case arrow.FIXED_SIZE_BINARY:
		return arrow.BinaryTypes.Binary
	case arrow.TIMESTAMP:
		return schema.Timestamp
	case arrow.TIME32, arrow.TIME64, arrow.DECIMAL256, arrow.EXTENSION: // The last are UUIDs and JSON.
		return arrow.BinaryTypes.String
	}
	return t
}

// widen returns a type for the values of both a, which may be nil, and b; or nil.
// A value that it fails to hold is refused when it is converted.
func widen(a, b arrow.DataType) arrow.DataType {
	switch {
	case a == nil || arrow.TypeEqual(a, b):
		return b
	case isTemporal(a) && isTemporal(b):
		return schema.Timestamp
	case !isNumeric(a) || !isNumeric(b):
		return nil
	case arrow.IsFloating(a.ID()) || arrow.IsFloating(b.ID()):
		return arrow.PrimitiveTypes.Float64
	case arrow.IsSignedInteger(a.ID()) && arrow.IsSignedInteger(b.ID()):
		return arrow.PrimitiveTypes.Int64
	}
	wide := &arrow.Decimal128Type{Precision: decimalDigits}
	for _, t := range []arrow.DataType{a, b} {
		if d, ok := t.(*arrow.Decimal128Type); ok {
			wide.Scale = max(wide.Scale, d.Scale)
		}
	}
	return wide
}

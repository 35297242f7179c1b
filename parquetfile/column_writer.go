package parquetfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/siltdb/silt/internal/column"
	"github.com/siltdb/silt/internal/storage"
)

// Value is a Go type for a column's values. It must hold every value of the
// column's Type. An integer also serves for a Date, Time, Timestamp or Decimal,
// as the stored count, and a []byte for anything that is stored as bytes.
type Value interface {
	~bool | ~int8 | ~int16 | ~int32 | ~int64 | ~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uint |
		~float32 | ~float64 | ~string | ~[]byte | time.Time
}

// WriteColumns is [Write] for the row groups that write adds. If write returns an
// error, nothing changes.
func WriteColumns(path string, s *Schema, write func(*ColumnWriter) error, opts ...Option) error {
	return writeFile(storage.Disk, path, func(w io.Writer) error { return writeColumns(w, s, write, opts) })
}

// AppendColumns is [Append] for the row groups that write adds. Their paths and
// levels are those of s, which must have the file's columns.
func AppendColumns(path string, s *Schema, write func(*ColumnWriter) error, opts ...Option) error {
	return appendFile(storage.Disk, path, func(w io.Writer, old *File) error {
		return writeColumns(w, s, write, append(slices.Clip(opts), AppendTo(old)))
	})
}

func writeColumns(w io.Writer, s *Schema, write func(*ColumnWriter) error, opts []Option) error {
	out, err := NewColumnWriter(w, s, opts...)
	if err != nil {
		return err
	}
	if err := write(out); err != nil {
		_ = out.out.fail(err)
		_ = out.Close()
		return err
	}
	return out.Close()
}

// A ColumnWriter writes a file a row group at a time, and each row group a column
// at a time. It is for one goroutine, which must call Close. After an error every
// call returns that error, and the file gets no footer.
type ColumnWriter struct {
	out    *output
	schema *Schema
	routes []route // by the caller's leaf
	open   *RowGroup
}

// NewColumnWriter starts a file on w.
func NewColumnWriter(w io.Writer, s *Schema, opts ...Option) (*ColumnWriter, error) {
	if s == nil || len(s.leaves) == 0 {
		return nil, fieldError(nil, errors.New("it has no fields"))
	}
	out, err := newOutput(s, appendingColumns, opts)
	if err != nil {
		return nil, err
	}
	if err := out.start(w); err != nil {
		return nil, err
	}
	return &ColumnWriter{out: out, schema: s, routes: out.link.routes(nil, nil)}, nil
}

// RowGroup opens a row group, after closing the last if it is still open. The
// caller decides its size, and it is held in memory until it is closed.
func (w *ColumnWriter) RowGroup() *RowGroup {
	_ = w.closeGroup()
	w.open = &RowGroup{w}
	return w.open
}

// Close closes the open row group and finishes the file. It neither syncs nor
// closes what it was written to.
func (w *ColumnWriter) Close() error {
	_ = w.closeGroup()
	return w.out.close()
}

func (w *ColumnWriter) closeGroup() error {
	if w.open != nil && w.out.err == nil {
		_ = w.out.fail(w.out.schema.checkGroup(w.out.group))
		_ = w.out.flush()
	}
	w.open = nil
	return w.out.err
}

// A RowGroup takes its columns through [WriteColumn].
type RowGroup struct{ w *ColumnWriter }

// Close adds the row group to the file, unless it has no rows. It fails with
// ErrLevels unless all columns describe the same rows.
func (g *RowGroup) Close() error {
	if g.w.open != g {
		return cmp.Or(g.w.out.err, ErrClosed)
	}
	return g.w.closeGroup()
}

// WriteColumn adds values to the column at path, which is read as by
// [Schema.Field]. values holds only those that are not null. Columns may come in
// any order, and each in any number of pieces. It keeps no reference to its slices.
func WriteColumn[V Value](g *RowGroup, path string, values []V, levels Levels) error {
	w := g.w
	if w.open != g || w.out.err != nil {
		return w.out.fail(ErrClosed)
	}
	return w.out.fail(writeColumn(w, path, values, levels))
}

func writeColumn[V Value](w *ColumnWriter, path string, values []V, levels Levels) error {
	ours, err := w.schema.leaf(path)
	if err != nil {
		return err
	}
	route := w.routes[ours.first]
	c, err := codecOf(reflect.TypeFor[V](), ours.form, route.file)
	if err != nil {
		return err
	}
	entries, err := levels.check(ours, len(values))
	if err != nil {
		return err
	}
	v := w.out.group[route.file.first]
	route.putLevels(v, levels, entries)
	if c.plain {
		v.Data = append(v.Data, column.Cast[byte](values)...)
		return nil
	}
	for i := range values {
		if err := c.put(v, unsafe.Pointer(&values[i])); err != nil {
			return fmt.Errorf("value %d: %w", i, valueError(route.file, err))
		}
	}
	return nil
}

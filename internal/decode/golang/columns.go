// Package golang reads rows from Go slices, and never changes them.
package golang

import (
	"errors"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/schema"
)

// Errors of this package.
var (
	ErrColumnCount = errors.New("wrong number of columns")
	ErrRowCount    = errors.New("columns differ in length")
	ErrGoType      = errors.New("wrong Go type")
	ErrValue       = errors.New("invalid value")
)

// Schema reads pairs of a name and a type.
func Schema(fields [][2]string) (*arrow.Schema, error) {
	if len(fields) == 0 {
		return nil, fmt.Errorf("%w: the table has no Fields", ErrColumnCount)
	}
	parsed := make([]arrow.Field, len(fields))
	for i, f := range fields {
		if f[0] == "" || !utf8.ValidString(f[0]) {
			return nil, fmt.Errorf("%w %q in Fields; expected a name in UTF-8", schema.ErrUnknownColumn, f[0])
		}
		t, err := schema.ParseType(f[1])
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f[0], err)
		}
		parsed[i] = schema.Field(f[0], t)
	}
	return arrow.NewSchema(parsed, nil), schema.Check(parsed)
}

// A reader converts some rows of one column.
type reader func(batch.Rows) (arrow.Array, error)

type source struct {
	schema  *arrow.Schema
	rows    int
	readers []reader
}

func (s *source) Schema() *arrow.Schema                              { return s.schema }
func (s *source) Len() int                                           { return s.rows }
func (s *source) Column(i int, rows batch.Rows) (arrow.Array, error) { return s.readers[i](rows) }

// Columns checks that data has a slice for each field of s, under the names in
// columns. A struct may come as a slice for each of its fields instead. The
// values are checked as they are read.
func Columns(s *arrow.Schema, columns []string, data []any) (batch.Source, error) {
	if len(data) < len(columns) {
		return nil, fmt.Errorf("%w: data has %d entries for %d columns; expected one for %q too", ErrColumnCount, len(data), len(columns), columns[len(data)])
	} else if len(data) > len(columns) {
		return nil, fmt.Errorf("%w: data has %d entries; expected %d, for columns %q", ErrColumnCount, len(data), len(columns), columns)
	}
	entries, err := byPath(s, columns, data)
	if err != nil {
		return nil, err
	}
	src := &source{schema: s}
	if src.readers, err = entries.readers(nil, s.Fields()); err != nil {
		return nil, err
	}
	src.rows = reflect.ValueOf(data[0]).Len()
	for i, entry := range data {
		if n := reflect.ValueOf(entry).Len(); n != src.rows {
			return nil, fmt.Errorf("%w: column %q has %d values; expected %d, as %q has", ErrRowCount, columns[i], n, src.rows, columns[0])
		}
	}
	return src, nil
}

// entries are data's, by schema.Path.Key. A struct given by its fields has split.
type entries map[string]any

type split struct{}

func byPath(s *arrow.Schema, columns []string, data []any) (entries, error) {
	e := entries{}
	for i, name := range columns {
		c, err := schema.Find(s, name)
		if err != nil && len(columns) != s.NumFields() {
			err = fmt.Errorf("%w: %d for the table's %d Fields: %w", ErrColumnCount, len(columns), s.NumFields(), err)
		}
		if err != nil {
			return nil, err
		}
		for depth := 1; depth <= len(c.Path); depth++ {
			entry, key := any(split{}), c.Path[:depth].Key()
			if depth == len(c.Path) {
				entry = data[i]
			}
			if old, taken := e[key]; taken && (!isSplit(old) || !isSplit(entry)) {
				return nil, fmt.Errorf("%w: %q; expected each field once", schema.ErrDuplicate, c.Path[:depth].String())
			}
			e[key] = entry
		}
	}
	return e, nil
}

func isSplit(entry any) bool {
	_, ok := entry.(split)
	return ok
}

func (e entries) readers(at schema.Path, fields []arrow.Field) ([]reader, error) {
	readers := make([]reader, len(fields))
	for i, f := range fields {
		path := at.Child(f.Name)
		var err error
		switch entry, ok := e[path.Key()]; {
		case !ok:
			err = fmt.Errorf("%w: columns lacks %q; expected each of the table's Fields once", ErrColumnCount, path.String())
		case isSplit(entry):
			readers[i], err = e.structReader(path, f.Type.(*arrow.StructType))
		default:
			readers[i], err = sliceReader(path, f.Type, entry)
		}
		if err != nil {
			return nil, err
		}
	}
	return readers, nil
}

func (e entries) structReader(path schema.Path, t *arrow.StructType) (reader, error) {
	readers, err := e.readers(path, t.Fields())
	return func(rows batch.Rows) (arrow.Array, error) {
		children := make([]arrow.Array, len(readers))
		for i, read := range readers {
			var err error
			if children[i], err = read(rows); err != nil {
				return nil, err
			}
		}
		return array.NewStructArrayWithFields(children, t.Fields())
	}, err
}

// Structs reads a slice of structs, which must have just the fields of s.
func Structs(s *arrow.Schema, rows any) (batch.Source, error) {
	slice := reflect.ValueOf(rows)
	members, err := matchMembers(nil, slice.Type().Elem(), s.Fields())
	if err != nil {
		return nil, err
	}
	src := &source{schema: s, rows: slice.Len()}
	for i, m := range members {
		src.readers = append(src.readers, reflectReader(schema.Path{s.Field(i).Name}, s.Field(i).Type, m.append, func(row int) reflect.Value {
			return slice.Index(row).FieldByIndex(m.index)
		}))
	}
	return src, nil
}

package golang

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/column"
	"github.com/siltdb/silt/internal/schema"
)

// sliceReader reads one entry of data. The commonest kinds go without reflection.
func sliceReader(path schema.Path, t arrow.DataType, entry any) (reader, error) {
	slice := reflect.ValueOf(entry)
	var add appender
	err := errMismatch
	if slice.Kind() == reflect.Slice {
		add, err = newAppender(path, t, slice.Type().Elem(), tag{})
	}
	if errors.Is(err, errMismatch) {
		err = fmt.Errorf("%w: column %q is %s, and its entry is %T; expected %s", ErrGoType, path.String(), schema.TypeName(t), entry, goTypes(t, "[]"))
	}
	if err != nil {
		return nil, err
	}
	switch values := entry.(type) {
	case []int32:
		return numbers(t, values), nil
	case []int64:
		return numbers(t, values), nil
	case []uint64:
		return numbers(t, values), nil
	case []float32:
		return numbers(t, values), nil
	case []float64:
		return numbers(t, values), nil
	case []time.Time:
		if t.ID() == arrow.TIMESTAMP {
			return timestamps(path, values), nil
		}
	case []string:
		if t.ID() == arrow.STRING {
			return texts(path, values), nil
		}
	}
	return reflectReader(path, t, add, slice.Index), nil
}

func reflectReader(path schema.Path, t arrow.DataType, add appender, value func(row int) reflect.Value) reader {
	return func(rows batch.Rows) (arrow.Array, error) {
		b := array.NewBuilder(memory.DefaultAllocator, t)
		b.Reserve(rows.Len())
		for i := range rows.Len() {
			if err := add(b, value(rows.At(i))); err != nil {
				return nil, badValue(path, rows.At(i), err)
			}
		}
		return b.NewArray(), nil
	}
}

func badValue(path schema.Path, row int, err error) error {
	return fmt.Errorf("%w: column %q, row %d: %w", ErrValue, path.String(), row, err)
}

func numbers[T arrow.NumericType](t arrow.DataType, values []T) reader {
	return func(rows batch.Rows) (arrow.Array, error) { return batch.Wrap(t, pick(values, rows)), nil }
}

// pick copies only if the rows are not as they lie.
func pick[T any](values []T, rows batch.Rows) []T {
	if rows.Index == nil {
		return values[rows.Start:rows.End]
	}
	picked := make([]T, rows.Len())
	for i, row := range rows.Index[rows.Start:rows.End] {
		picked[i] = values[row]
	}
	return picked
}

func timestamps(path schema.Path, values []time.Time) reader {
	return func(rows batch.Rows) (arrow.Array, error) {
		picked := make([]int64, rows.Len())
		for i := range picked {
			var err error
			if picked[i], err = microseconds(values[rows.At(i)]); err != nil {
				return nil, badValue(path, rows.At(i), err)
			}
		}
		return batch.Wrap(schema.Timestamp, picked), nil
	}
}

func texts(path schema.Path, values []string) reader {
	return func(rows batch.Rows) (arrow.Array, error) {
		picked := pick(values, rows)
		offsets, size := make([]int32, len(picked)+1), 0
		for i, value := range picked {
			size += len(value)
			offsets[i+1] = int32(size)
		}
		if size > math.MaxInt32 {
			return nil, badValue(path, rows.At(0), column.ErrTooLarge)
		}
		// One pass over the whole is far quicker than one for each value. It only
		// misses a character that is split between two.
		data, whole := make([]byte, size), true
		for i, value := range picked {
			copy(data[offsets[i]:], value)
			whole = whole && (value == "" || utf8.RuneStart(value[0]))
		}
		if !whole || !utf8.Valid(data) {
			for i, value := range picked {
				if err := checkText(value); err != nil {
					return nil, badValue(path, rows.At(i), err)
				}
			}
		}
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(offsets)), memory.NewBufferBytes(data)}
		return array.NewStringData(array.NewData(arrow.BinaryTypes.String, rows.Len(), buffers, nil, 0, 0)), nil
	}
}

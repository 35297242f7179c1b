package batch

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltdb/silt/internal/schema"
)

// Fit gives a record the schema to, matching fields by name at any depth. Fields
// that it lacks become null, and UInt64 becomes Decimal(20,0) if to says so. Any
// other change of type, and a field that to lacks, is an error.
func Fit(rec arrow.RecordBatch, to *arrow.Schema) (arrow.RecordBatch, error) {
	if rec.Schema() == to {
		return rec, nil
	}
	have := make([]arrow.ArrayData, rec.NumCols())
	for i, c := range rec.Columns() {
		have[i] = c.Data()
	}
	fitted, err := fitFields(nil, rec.Schema().Fields(), have, to.Fields(), int(rec.NumRows()))
	if err != nil {
		return nil, err
	}
	columns := make([]arrow.Array, len(fitted))
	for i, data := range fitted {
		columns[i] = array.MakeFromData(data)
	}
	return array.NewRecordBatch(to, columns, rec.NumRows()), nil
}

func fitFields(at schema.Path, from []arrow.Field, have []arrow.ArrayData, to []arrow.Field, rows int) ([]arrow.ArrayData, error) {
	fitted := make([]arrow.ArrayData, len(to))
	for i, f := range from {
		j := i
		if i >= len(to) || to[i].Name != f.Name {
			j = schema.Index(to, f.Name)
		}
		var err error
		switch {
		case j < 0 && f.Type.ID() == arrow.NULL:
		case j < 0:
			err = fmt.Errorf("%w %q; expected one of %s", schema.ErrUnknownColumn, at.Child(f.Name).String(), schema.Names(to))
		case fitted[j] != nil:
			err = fmt.Errorf("%w: %q", schema.ErrDuplicate, at.Child(f.Name).String())
		default:
			fitted[j], err = fit(at.Child(f.Name), have[i], to[j].Type)
		}
		if err != nil {
			return nil, err
		}
	}
	for j := range fitted {
		if fitted[j] == nil {
			fitted[j] = nulls(to[j].Type, rows)
		}
	}
	return fitted, nil
}

func fit(at schema.Path, data arrow.ArrayData, to arrow.DataType) (arrow.ArrayData, error) {
	from := data.DataType()
	var children []arrow.ArrayData
	var err error
	switch {
	case from.ID() == arrow.NULL:
		return nulls(to, data.Len()), nil
	case from.ID() == arrow.UINT64 && arrow.TypeEqual(to, &arrow.Decimal128Type{Precision: 20}):
		return widenUnsigned(array.NewUint64Data(data), to), nil
	case from.ID() == arrow.STRUCT && to.ID() == arrow.STRUCT:
		children, err = fitFields(at, from.(*arrow.StructType).Fields(), data.Children(), to.(*arrow.StructType).Fields(), data.Offset()+data.Len())
	case from.ID() == to.ID() && (to.ID() == arrow.LIST || to.ID() == arrow.MAP):
		children = make([]arrow.ArrayData, 1)
		children[0], err = fit(at, data.Children()[0], to.(arrow.ListLikeType).Elem())
	case !arrow.TypeEqual(from, to):
		err = fmt.Errorf("%w: column %q is %s in the table, not %s", schema.ErrTypeChanged, at.String(), schema.TypeName(to), schema.TypeName(from))
	}
	if err != nil {
		return nil, err
	}
	return array.NewData(to, data.Len(), data.Buffers(), children, data.NullN(), data.Offset()), nil
}

func nulls(t arrow.DataType, n int) arrow.ArrayData {
	b := array.NewBuilder(memory.DefaultAllocator, t)
	b.AppendNulls(n)
	return b.NewArray().Data()
}

func widenUnsigned(values *array.Uint64, to arrow.DataType) arrow.ArrayData {
	b := array.NewDecimal128Builder(memory.DefaultAllocator, to.(*arrow.Decimal128Type))
	b.Reserve(values.Len())
	for i, n := range values.Uint64Values() {
		if values.IsNull(i) {
			b.AppendNull()
		} else {
			b.UnsafeAppend(decimal128.FromU64(n))
		}
	}
	return b.NewArray().Data()
}

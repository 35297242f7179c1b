package files

import (
	"fmt"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/siltdb/silt/internal/schema"
)

// A misfit is a value that its column's type cannot hold.
type misfit struct {
	index  int // in the array that was being converted
	column *column
	text   string
	remedy error
}

func (m *misfit) errorAt(at place, t arrow.DataType) error {
	return fmt.Errorf("%s: %w: column %q is %s, which cannot hold %s exactly; %w",
		at.source.where(at.row), ErrMisfit, m.column.path.String(), schema.TypeName(t), quote(m.text), m.remedy)
}

// convert returns the values of in, which is no slice of a longer array, in the
// column's type.
func (c *column) convert(in arrow.Array, s *source) (arrow.Array, *misfit) {
	if in.DataType().ID() == arrow.NULL || in.NullN() == in.Len() {
		return c.nulls(in.Len()), nil
	}
	if nesting(in.DataType()) != nesting(c.settled) {
		i := 0
		for in.IsNull(i) {
			i++
		}
		return nil, &misfit{i, c, in.ValueStr(i), errValue}
	}
	switch in := in.(type) {
	case *array.Struct:
		var children []arrow.Array
		for _, f := range c.kept() {
			child, bad := f.convertFrom(in.DataType().(*arrow.StructType).Fields(), in.Field, in.Len(), s)
			if bad != nil {
				return nil, bad
			}
			children = append(children, child)
		}
		return rebuild(in, c.settled, children...), nil
	case *array.Map:
		keys, bad := c.key.convert(in.Keys(), s)
		if bad != nil {
			return nil, bad.inList(in.Offsets())
		}
		items, bad := c.elem.convert(in.Items(), s)
		if bad != nil {
			return nil, bad.inList(in.Offsets())
		}
		return rebuild(in, c.settled, rebuild(in.ListValues(), c.settled.(*arrow.MapType).Elem(), keys, items)), nil
	case *array.List:
		elems, bad := c.elem.convert(in.ListValues(), s)
		if bad != nil {
			return nil, bad.inList(in.Offsets())
		}
		return rebuild(in, c.settled, elems), nil
	}
	return c.convertLeaf(in, s)
}

// convertFrom converts the column's own among some fields, or gives nulls.
func (c *column) convertFrom(fields []arrow.Field, values func(int) arrow.Array, rows int, s *source) (arrow.Array, *misfit) {
	if i := schema.Index(fields, c.spelling(s)); i >= 0 {
		return c.convert(values(i), s)
	}
	if text, ok := s.constants[c]; ok {
		b := array.NewStringBuilder(memory.DefaultAllocator)
		b.AppendValues(slices.Repeat([]string{text}, rows), nil)
		return c.convert(b.NewArray(), s)
	}
	return c.nulls(rows), nil
}

func (c *column) nulls(n int) arrow.Array {
	b := array.NewBuilder(memory.DefaultAllocator, c.settled)
	b.AppendNulls(n)
	return b.NewArray()
}

// inList turns the index of an element into that of its list.
func (m *misfit) inList(offsets []int32) *misfit {
	m.index = sort.Search(len(offsets), func(i int) bool { return int(offsets[i]) > m.index }) - 1
	return m
}

// rebuild returns an array with the buffers of in, and another type and children.
func rebuild(in arrow.Array, t arrow.DataType, children ...arrow.Array) arrow.Array {
	var data []arrow.ArrayData
	for _, child := range children {
		data = append(data, child.Data())
	}
	return array.MakeFromData(array.NewData(t, in.Len(), in.Data().Buffers(), data, in.NullN(), in.Data().Offset()))
}

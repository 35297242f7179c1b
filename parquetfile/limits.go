package parquetfile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/siltdb/silt/internal/column"
	"github.com/siltdb/silt/internal/footer"
)

// A limit is something that the Arrow schema in a footer promises of a field, and
// that Parquet's own cannot say. One row group that breaks it makes pyarrow refuse
// the whole file, or polars read nulls.
type limit struct {
	field *node
	check func(first *column.Vector) error // is given the field's first leaf
}

func (f *File) limits() []limit {
	hint := footer.ShapeOf(f.footer).Hint()
	if hint == nil {
		return nil
	}
	return appendLimits(nil, f.schema.root, arrow.Field{Type: arrow.StructOf(hint.Fields()...)})
}

func appendLimits(limits []limit, n *node, f arrow.Field) []limit {
	switch t := f.Type.(type) {
	case arrow.ExtensionType:
		return appendLimits(limits, n, arrow.Field{Type: t.StorageType()})
	case *arrow.MapType:
		f.Type = t.Elem()
	case *arrow.FixedSizeListType:
		if n.Type == List {
			limits = append(limits, limit{n, fixedLength(n, int(t.Len()))})
		}
	case *arrow.DictionaryType:
		if members, ok := f.Metadata.GetValue("_PL_ENUM_VALUES2"); ok {
			limits = append(limits, limit{n, enum(members)})
		} else {
			limits = append(limits, limit{n, categories(t)})
		}
	}
	if t, ok := f.Type.(arrow.NestedType); ok && t.NumFields() == len(n.children) {
		for i, child := range t.Fields() {
			limits = appendLimits(limits, n.children[i], child)
		}
	}
	return limits
}

func fixedLength(list *node, want int) func(*column.Vector) error {
	return func(v *column.Vector) error {
		for i, r := range v.Rep {
			if r >= list.rep || v.Def[i] < list.def {
				continue
			}
			length := 0
			if v.Def[i] > list.def {
				length = listLength(v.Rep[i:], list.rep)
			}
			if length != want {
				return fmt.Errorf("a list has %d elements, and the file's Arrow schema fixes them at %d", length, want)
			}
		}
		return nil
	}
}

func categories(t *arrow.DictionaryType) func(*column.Vector) error {
	return func(v *column.Vector) error {
		if err := v.CheckCategories(t); err != nil {
			return fmt.Errorf("%w; set a smaller RowGroupRows", err)
		}
		return nil
	}
}

// enum is for a polars Enum. Its members come as "3;red5;green", by their bytes.
func enum(text string) func(*column.Vector) error {
	members := map[string]bool{}
	for text != "" {
		digits, rest, _ := strings.Cut(text, ";")
		n, err := strconv.Atoi(digits)
		if err != nil || n < 0 || n > len(rest) {
			break
		}
		members[rest[:n]], text = true, rest[n:]
	}
	return func(v *column.Vector) error {
		for i := range v.Len() {
			if !members[string(v.Value(i))] {
				return fmt.Errorf("%.40q is not in the enum that the file's Arrow schema lists", v.Value(i))
			}
		}
		return nil
	}
}

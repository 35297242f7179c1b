package parquetfile

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/siltdb/silt/internal/column"
)

// A limit is something that the Arrow schema in a footer promises of a field, and
// that Parquet's own cannot say. One row group that breaks it makes pyarrow refuse
// the whole file, or polars read nulls.
type limit struct {
	field *node
	check func(first *column.Vector) error // is given the field's first leaf
}

func (f *File) limits() []limit {
	text, _ := f.footer.Value("ARROW:schema")
	r, err := ipc.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return nil
	}
	return appendLimits(nil, f.schema.root, arrow.Field{Type: arrow.StructOf(r.Schema().Fields()...)})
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
		} else if bits := t.IndexType.(arrow.FixedWidthDataType).BitWidth(); bits < 32 {
			if arrow.IsSignedInteger(t.IndexType.ID()) {
				bits--
			}
			limits = append(limits, limit{n, categories(1 << bits)})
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

// categories is for a dictionary with narrow indices, as pandas writes.
func categories(most int) func(*column.Vector) error {
	return func(v *column.Vector) error {
		seen := map[string]bool{}
		for i := range v.Len() {
			if !seen[string(v.Value(i))] {
				seen[string(v.Value(i))] = true
			}
			if len(seen) > most {
				return fmt.Errorf("the file's Arrow schema allows %d distinct values in a row group; set a smaller RowGroupRows", most)
			}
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

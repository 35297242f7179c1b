package parquetfile

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/siltdb/silt/internal/column"
)

// A fixedList is a list whose length the Arrow schema in a footer fixes, as it
// does for embeddings. Parquet has no such type, but one list of another length
// makes pyarrow and polars refuse the whole file.
type fixedList struct {
	list   *node
	length int
}

func (f *File) fixedLists() []fixedList {
	text, _ := f.footer.Value("ARROW:schema")
	r, err := ipc.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return nil
	}
	return appendFixedLists(nil, f.schema.root, arrow.StructOf(r.Schema().Fields()...))
}

func appendFixedLists(lists []fixedList, n *node, t arrow.DataType) []fixedList {
	switch u := t.(type) {
	case arrow.ExtensionType:
		return appendFixedLists(lists, n, u.StorageType())
	case *arrow.MapType:
		t = u.Elem()
	case *arrow.FixedSizeListType:
		if n.Type == List {
			lists = append(lists, fixedList{n, int(u.Len())})
		}
	}
	if t, ok := t.(arrow.NestedType); ok && t.NumFields() == len(n.children) {
		for i, f := range t.Fields() {
			lists = appendFixedLists(lists, n.children[i], f.Type)
		}
	}
	return lists
}

func (f fixedList) check(group []*column.Vector) error {
	n := f.list
	v := group[n.first]
	for i, r := range v.Rep {
		if r >= n.rep || v.Def[i] < n.def {
			continue
		}
		length := 0
		if v.Def[i] > n.def {
			length = listLength(v.Rep[i:], n.rep)
		}
		if length != f.length {
			return valueError(n, fmt.Errorf("a list has %d elements, and the file's Arrow schema fixes them at %d", length, f.length))
		}
	}
	return nil
}

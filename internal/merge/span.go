package merge

import (
	"bytes"
	"context"
	"slices"

	"github.com/parquet-go/parquet-go/format"

	"github.com/siltdb/silt/internal/column"
	"github.com/siltdb/silt/internal/footer"
	"github.com/siltdb/silt/internal/schema"
	"github.com/siltdb/silt/internal/storage"
	"github.com/siltdb/silt/internal/table"
)

// A span is where a file lies in an order.
type span struct {
	sorted bool
	// No key in a sorted file is below low or above high.
	low, high []byte
}

// keyFor returns an order as leaves of a schema, or nil if none is left. A column
// that the schema lacks is null in every row, or comes from the directory.
func keyFor(tree *footer.Tree, order schema.Order) (*column.Key, error) {
	var sorting []format.SortingColumn
	for _, key := range order {
		if leaf := tree.Find(key.Column); leaf != nil {
			sorting = append(sorting, format.SortingColumn{ColumnIdx: int32(leaf.Leaf), Descending: key.Descending})
		}
	}
	if len(sorting) == 0 {
		return nil, nil
	}
	return column.NewKey(tree, sorting)
}

// locate finds an input's span under a key over the schema wide. Other writers
// declare orders that their rows do not have, so their key columns are read.
func locate(ctx context.Context, fsys storage.FS, in *input, wide *footer.Tree, key *column.Key) (err error) {
	in.span = span{sorted: true}
	if key == nil || in.rows == 0 {
		return nil
	}
	if in.first != nil && !key.LeadsWithFloat() && in.promises(wide, key) {
		leaf := wide.Leaves[key.Sorting[0].ColumnIdx]
		in.low, in.high = key.Prefix(leaf, in.first), key.Prefix(leaf, in.last)
		if in.low != nil && in.high != nil {
			if len(key.Sorting) > 1 {
				in.high = append(in.high, 0xFF) // Above whatever the other columns hold.
			}
			return nil
		}
	}
	in.span, err = scan(ctx, fsys, in, wide, key)
	return blame(in, err)
}

// promises reports whether Silt wrote the file in the key's order.
func (in *input) promises(wide *footer.Tree, key *column.Key) bool {
	declared := in.declared
	for i, c := range key.Sorting {
		path := wide.Leaves[c.ColumnIdx].Path
		if i > 0 && in.shape.Tree.Lookup(path) == nil {
			continue
		}
		if len(declared) == 0 || declared[0] != (schema.SortKey{Column: path.String(), Descending: c.Descending}) {
			return false
		}
		declared = declared[1:]
	}
	return in.trusted
}

func scan(ctx context.Context, fsys storage.FS, in *input, wide *footer.Tree, key *column.Key) (span, error) {
	file, err := open(fsys, in.File)
	if err != nil {
		return span{}, err
	}
	defer file.Close()
	var s span
	keys := newKeyReader(file, in, wide, key)
	defer keys.close()
	for keys.left > 0 && ctx.Err() == nil {
		if err := keys.next(); err != nil {
			return span{}, err
		}
		if !keys.Sorted() || bytes.Compare(s.high, keys.At(0)) > 0 {
			return span{}, nil
		}
		if s.high = append(s.high[:0], keys.At(keys.Len()-1)...); s.low == nil {
			s.low = slices.Clone(keys.At(0))
		}
	}
	s.sorted = true
	return s, ctx.Err()
}

// IsSorted reads a file's key columns, and reports whether its rows have an order.
func IsSorted(ctx context.Context, fsys storage.FS, file *table.File, f *footer.Footer, order schema.Order) (bool, error) {
	key, err := keyFor(f.Tree, order)
	if err != nil || key == nil {
		return true, err
	}
	s, err := scan(ctx, fsys, &input{File: file, shape: &footer.Shape{Tree: f.Tree}, rows: f.Rows}, f.Tree, key)
	return s.sorted, err
}
